"""Average models that were trained from the same one (Wortsman et al. 2022), and fit their confidence.

python -m recipes.finish OUTPUT MODEL... [--fit FIVE WIDE GRAPHICS] [--name-bonus X] ...

A model that is named twice counts twice.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from captioner.datasets import read_dataset
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.objects import ObjectNames
from captioner.model.checkpoint import Checkpoint, Tensors, load_checkpoint, save_checkpoint
from captioner.model.config import Style
from captioner.runtime.onnx_runtime import OnnxEncoder
from captioner.training.confidence import fit_agreement, fit_scenes, fit_screen
from captioner.training.non_photos import EMPTY_KINDS
from recipes.features import summaries_of

TABLE, READS_THE_TABLE = "names.scorer.bias", "names.vector_input"
STYLE = ("name_bonus", "min_confidence", "length_penalty", "repeat_penalty")


def averaged(models: list[Checkpoint]) -> Checkpoint:
    """The others may lack the first one's last words, and have another table of names."""
    first = models[0]
    if any(one.vocabulary.words != first.vocabulary.words[: len(one.vocabulary)] for one in models):
        raise SystemExit("the first model's words must start with each other one's")

    def like_first(model: Checkpoint, name: str) -> np.ndarray:
        tensor, own = first.weights[name].astype(np.float32), model.weights[name]
        same_table = np.array_equal(model.weights[TABLE], first.weights[TABLE])
        if same_table or not name.startswith(READS_THE_TABLE):
            tensor[: len(own)] = own
        return tensor

    trained = {
        name: np.mean([like_first(model, name) for model in models], 0).astype(np.float16)
        for name, tensor in first.weights.items()
        if tensor.dtype == np.float16
    }
    trained_on = np.unique(np.hstack([one.trained_on for one in models]))
    return replace(first, weights=first.weights | trained, trained_on=trained_on)


def fitted_confidence(model: Checkpoint, five: Path, wide: Path, graphics: Path) -> Tensors:
    """Screenshots and pages are not screened out, since these models have learned to describe them."""
    coco, others = read_dataset(five).split("train"), read_dataset(wide).split("train")[::2]
    summaries = summaries_of([example.path for example in others], model.encoder)
    # An everyday scene shows one of COCO's things; birds are too various to count.
    # Within one data set, or the map would learn to tell the two apart by their compression.
    objects = ObjectNames()
    mentions = (objects.mentions(tokenize(example.captions[0])) for example in others)
    everyday = np.array([any(one.category != "bird" for one in found) for found in mentions])
    drawn = summaries_of([example.path for example in read_dataset(graphics).split("train")], model.encoder)
    described = np.concatenate([summaries[::3], drawn])
    return (
        fit_agreement(summaries_of([one.path for one in coco], model.encoder), [one.captions for one in coco])
        | fit_scenes(summaries[everyday], summaries[~everyday])
        | fit_screen(described, OnnxEncoder(model.encoder), model.encoder.config.size, EMPTY_KINDS)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--fit", type=Path, nargs=3)
    for name in STYLE:
        parser.add_argument(f"--{name.replace('_', '-')}", type=float, default=getattr(Style(), name))
    arguments = parser.parse_args()
    model = averaged([load_checkpoint(name) for name in arguments.models])
    style = replace(model.style, **{name: getattr(arguments, name) for name in STYLE})
    confidence = fitted_confidence(model, *arguments.fit) if arguments.fit else model.confidence
    save_checkpoint(replace(model, style=style, confidence=confidence), arguments.output)
