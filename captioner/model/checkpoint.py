"""A model is a folder: settings, words, trained tensors, and ONNX graphs that hold no weights."""

import hashlib
import json
import os
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from captioner.errors import CaptionerError
from captioner.io.files import write_atomically
from captioner.model.config import DecoderConfig, EncoderConfig, ModelConfig
from captioner.model.hub import hub_file
from captioner.model.vocabulary import SPECIAL, Vocabulary

FORMAT = 1
BUNDLED = ("transformer", "lstm")
CONFIG, VOCABULARY, WEIGHTS = "config.json", "vocab.json", "weights.safetensors"

Tensors = dict[str, np.ndarray]
Parsed = TypeVar("Parsed")


def digest_of(*parts: bytes | Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, bytes):
            digest.update(part)
            continue
        for name in sorted(part):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(part[name]).data)
    return digest.hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class StoredEncoder:
    config: EncoderConfig
    graph: bytes
    weights: Tensors
    """Only those that the hub does not have: fine-tuned stages, or all of a local encoder."""
    calibration: Tensors
    """Activation statistics for the int8 build. Empty where int8 was not accurate enough."""

    @cached_property
    def digest(self) -> str:
        settings = json.dumps(asdict(self.config)).encode()
        return digest_of(settings, self.graph, self.weights, self.calibration)

    def all_weights(self) -> Tensors:
        """Every weight, by its name in `models.encoder.Encoder`. Downloads them on first use."""
        if self.config.repository is None:
            return self.weights
        return pretrained_weights(hub_file(self.config.repository, self.config.revision)) | self.weights


@dataclass(frozen=True, eq=False)
class Checkpoint:
    encoder: StoredEncoder
    decoder: DecoderConfig
    max_length: int
    vocabulary: Vocabulary
    start_graph: bytes
    step_graph: bytes
    weights: Tensors
    """The decoder's."""
    trust: Tensors
    """See `confidence`."""
    trained_on: np.ndarray
    """The training photos' fingerprints."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.encoder.digest.encode(), self.start_graph, self.step_graph, self.weights)


def pretrained_weights(path: Path) -> Tensors:
    tensors = _read(path, safetensors.numpy.load_file, "delete it and get it again")
    return {f"network.{name}": tensor for name, tensor in tensors.items()}


def model_folder(model: str | os.PathLike[str]) -> Path:
    """Where a bundled name or a path leads."""
    if model in BUNDLED:
        package = Path(__file__).parents[1]
        # A wheel holds the models inside the package, and a checkout beside it.
        return (package if (package / "checkpoints").is_dir() else package.parent) / "checkpoints" / model
    if not (Path(model) / CONFIG).is_file():
        cause = f"it has no {CONFIG}" if Path(model).is_dir() else "there is no such folder"
        raise CaptionerError(f"{model} is not a model: {cause}. Give a model folder, {' or '.join(BUNDLED)}")
    return Path(model)


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """All that training changes is in one file, so saving again over the same run is atomic."""
    groups = {
        "decoder": checkpoint.weights,
        "encoder": checkpoint.encoder.weights,
        "calibration": checkpoint.encoder.calibration,
        "trust": checkpoint.trust,
        "data": {"trained_on": checkpoint.trained_on},
    }
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    config = ModelConfig(checkpoint.encoder.config, checkpoint.decoder, checkpoint.max_length)
    files = {
        "encoder.onnx": checkpoint.encoder.graph,
        "start.onnx": checkpoint.start_graph,
        "step.onnx": checkpoint.step_graph,
        VOCABULARY: json.dumps(checkpoint.vocabulary.words, indent=0).encode(),
        WEIGHTS: safetensors.numpy.save(tensors),
        # Last, because this file is what makes the folder a model.
        CONFIG: json.dumps({"format": FORMAT, **asdict(config)}, indent=2).encode(),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)


def load_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    folder = model_folder(model)
    config = _read(folder / CONFIG, _config)
    groups = _read(folder / WEIGHTS, _groups)
    vocabulary = _read(folder / VOCABULARY, lambda path: _vocabulary(path, groups["decoder"]))
    encoder, start, step = (
        _read(folder / f"{name}.onnx", Path.read_bytes) for name in ("encoder", "start", "step")
    )
    return Checkpoint(
        encoder=StoredEncoder(config.encoder, encoder, groups["encoder"], groups["calibration"]),
        decoder=config.decoder,
        max_length=config.max_length,
        vocabulary=vocabulary,
        start_graph=start,
        step_graph=step,
        weights=groups["decoder"],
        trust=groups["trust"],
        trained_on=groups["data"]["trained_on"],
    )


def _read(path: Path, parse: Callable[[Path], Parsed], remedy: str = "restore it from a copy") -> Parsed:
    try:
        return parse(path)
    except OSError as error:
        raise CaptionerError(f"{path} cannot be read ({error.strerror or 'missing'}); {remedy}") from error
    except (ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise CaptionerError(f"{path} is damaged ({type(error).__name__}: {error}); {remedy}") from error


def _config(path: Path) -> ModelConfig:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:
        raise CaptionerError(
            f"{path} has format {stored['format']}, and this release reads {FORMAT}; upgrade captioner"
        )
    encoder, decoder = EncoderConfig(**stored["encoder"]), DecoderConfig(**stored["decoder"])
    return ModelConfig(encoder, decoder, int(stored["max_length"]))


def _groups(path: Path) -> dict[str, Tensors]:
    groups: dict[str, Tensors] = {name: {} for name in ("decoder", "encoder", "calibration", "trust", "data")}
    for key, tensor in safetensors.numpy.load_file(path).items():
        group, name = key.split("/", 1)
        groups[group][name] = tensor
    if "embedding.weight" not in groups["decoder"] or "trained_on" not in groups["data"]:
        raise ValueError("tensors are missing")
    return groups


def _vocabulary(path: Path, weights: Tensors) -> Vocabulary:
    vocabulary = Vocabulary(json.loads(path.read_bytes()))
    expected = len(weights["embedding.weight"])
    if len(vocabulary) != expected or tuple(vocabulary.words[: len(SPECIAL)]) != SPECIAL:
        raise ValueError(f"these {len(vocabulary)} words are not the {expected} that the weights are for")
    return vocabulary
