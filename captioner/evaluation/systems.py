"""A system is whatever wrote the captions being scored: a model, or a results file."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from tqdm import tqdm

from captioner.datasets import Example
from captioner.decoding.options import Options
from captioner.errors import PhotoError
from captioner.results import Caption

if TYPE_CHECKING:
    from captioner.inference import Captioner

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class System:
    name: str
    texts: Mapping[Example, str]
    captions: Mapping[Example, Caption] = field(default_factory=dict)
    """With attention and context vectors, which only a model gives."""
    settings: str = "results"
    """Its part of the signature."""
    trained_on: frozenset[int] = frozenset()

    @property
    def has_context(self) -> bool:
        return any(np.size(caption.context) > 1 for caption in self.captions.values())


def run_model(model: "Captioner", examples: Sequence[Example], options: Options, device: str) -> System:
    """Caption the photos that are there. One that cannot be read is named and left out."""
    paths = {example: example.path for example in examples if example.path}
    outcomes = tqdm(model.try_many(paths.values(), options), total=len(paths), unit="photo", disable=None)
    captions = {}
    for example, outcome in zip(paths, outcomes, strict=True):
        if isinstance(outcome, PhotoError):
            log.error("%s", outcome)
        else:
            captions[example] = outcome
    usual = asdict(Options())
    search = [
        f"{key}={value!r}" for key, value in asdict(options).items() if key == "beam" or value != usual[key]
    ]
    settings = ",".join([model.digest, device, *search])
    texts = {example: caption.text for example, caption in captions.items()}
    return System(model.name, texts, captions, settings, model.trained_on)
