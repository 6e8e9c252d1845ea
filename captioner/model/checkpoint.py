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

from captioner.errors import CaptionerError, UsageError
from captioner.io.files import write_atomically
from captioner.model.config import DecoderConfig, EncoderConfig, Style
from captioner.model.hub import hub_file
from captioner.model.names import Names
from captioner.model.pretrained import CLIP, SIGLIP, read_pretrained
from captioner.model.snapshots import is_hub_name
from captioner.model.vocabulary import SPECIAL, Vocabulary

FORMAT = 2
BUNDLED = ("transformer", "large", "lstm")
CONFIG, VOCABULARY, NAMES, WEIGHTS = "config.json", "vocab.json", "names.json", "weights.safetensors"
GRAPHS = ("encoder.onnx", "start.onnx", "step.onnx")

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
        # Settings that are off are left out, so that adding one does not change a stored model's digest.
        settings = {
            name: value for name, value in asdict(self.config).items() if value not in (False, "", (), [])
        }
        return digest_of(json.dumps(settings).encode(), self.graph, self.weights, self.calibration)

    def all_weights(self) -> Tensors:
        """Every weight, by its name in `networks.encoder.Encoder`. Downloads them on first use."""
        config = self.config
        if config.repository is None:
            return self.weights
        file = hub_file(config.repository, config.revision, sha256=config.sha256)
        return pretrained_weights(file) | self.weights


@dataclass(frozen=True, eq=False)
class Checkpoint:
    encoder: StoredEncoder
    decoder: DecoderConfig
    style: Style
    vocabulary: Vocabulary
    names: Names
    start_graph: bytes
    step_graph: bytes
    weights: Tensors
    """The decoder's."""
    confidence: Tensors
    trained_on: np.ndarray
    """The training photos' fingerprints."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.encoder.digest.encode(), self.start_graph, self.step_graph, self.weights)

    @property
    def checksum(self) -> str:
        """Covers every tensor. `digest` is needed at each start anyway, so this adds next to nothing."""
        return digest_of(self.digest.encode(), self.confidence, {"trained_on": self.trained_on})


def pretrained_weights(path: Path) -> Tensors:
    return _read(path, read_pretrained, "delete it and get it again")


def model_folder(model: str | os.PathLike[str]) -> Path:
    """Where a bundled name or a path leads."""
    if model in BUNDLED:
        package = Path(__file__).parents[1]
        # A wheel holds the models inside the package, and a checkout beside it.
        return (package if (package / "checkpoints").is_dir() else package.parent) / "checkpoints" / model
    if is_hub_name(model):
        raise UsageError(
            f"{model} can caption and be scored, but not be trained or built on: its networks are not"
            f" captioner's. Give {', '.join(BUNDLED)} or a folder that `captioner train` wrote"
        )
    if not (Path(model) / CONFIG).is_file():
        cause = f"it has no {CONFIG}" if Path(model).is_dir() else "there is no such folder"
        raise CaptionerError(f"{model} is not a model: {cause}. Give {', '.join(BUNDLED)} or a folder")
    return Path(model)


def bundled_on(repository: str | None) -> Checkpoint | None:
    """The best bundled model whose encoder is from this repository."""
    name = {CLIP.repository: "transformer", SIGLIP.repository: "large"}.get(repository or "")
    return load_checkpoint(name) if name else None


def save_checkpoint(checkpoint: Checkpoint, folder: Path) -> None:
    """All that training changes is in one file, so saving again over the same run is atomic."""
    groups = {
        "decoder": checkpoint.weights,
        "encoder": checkpoint.encoder.weights,
        "calibration": checkpoint.encoder.calibration,
        "trust": checkpoint.confidence,
        "data": {"trained_on": checkpoint.trained_on},
    }
    tensors = {f"{group}/{name}": tensor for group, named in groups.items() for name, tensor in named.items()}
    config = {"encoder": asdict(checkpoint.encoder.config), "decoder": asdict(checkpoint.decoder)} | asdict(
        checkpoint.style
    )
    graphs = checkpoint.encoder.graph, checkpoint.start_graph, checkpoint.step_graph
    files = dict(zip(GRAPHS, graphs, strict=True))
    files[VOCABULARY] = json.dumps(checkpoint.vocabulary.words, indent=0).encode()
    files[NAMES] = checkpoint.names.to_json().encode()
    checksums = {name: digest_of(content) for name, content in files.items()} | {WEIGHTS: checkpoint.checksum}
    files[WEIGHTS] = safetensors.numpy.save(tensors, {"checksums": json.dumps(checksums)})
    # Last, because this file is what makes the folder a model.
    files[CONFIG] = json.dumps({"format": FORMAT, **config}, indent=2).encode()
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(folder / name, content)


def load_checkpoint(model: str | os.PathLike[str]) -> Checkpoint:
    """Format 1 is the same but that it has no names, no checksums and no choice of grammar."""
    folder = model_folder(model)
    encoder_config, decoder_config, style = _read(folder / CONFIG, _config)
    groups, checksums = _read(folder / WEIGHTS, _weights)

    def checked(name: str, parse: Callable[[bytes], Parsed]) -> Parsed:
        return _read(folder / name, lambda path: parse(_verified(path.read_bytes(), checksums.get(name))))

    encoder, start, step = (checked(name, bytes) for name in GRAPHS)
    checkpoint = Checkpoint(
        encoder=StoredEncoder(encoder_config, encoder, groups["encoder"], groups["calibration"]),
        decoder=decoder_config,
        style=style,
        vocabulary=checked(VOCABULARY, lambda content: _vocabulary(content, groups["decoder"])),
        names=checked(NAMES, Names.from_json) if checksums else Names(),
        start_graph=start,
        step_graph=step,
        weights=groups["decoder"],
        confidence=groups["trust"],
        trained_on=groups["data"]["trained_on"],
    )
    if checksums and checksums[WEIGHTS] != checkpoint.checksum:
        raise CaptionerError(
            f"{folder / WEIGHTS} is damaged, or is not for the encoder in {CONFIG}: its checksum is wrong; "
            "restore it from a copy"
        )
    return checkpoint


def _verified(content: bytes, checksum: str | None) -> bytes:
    if checksum and digest_of(content) != checksum:
        raise ValueError(f"its checksum is not the one in {WEIGHTS}")
    return content


def _read(path: Path, parse: Callable[[Path], Parsed], remedy: str = "restore it from a copy") -> Parsed:
    try:
        return parse(path)
    except OSError as error:
        raise CaptionerError(f"{path} cannot be read ({error.strerror or 'missing'}); {remedy}") from error
    except (ValueError, LookupError, TypeError, AttributeError, safetensors.SafetensorError) as error:
        raise CaptionerError(f"{path} is damaged ({type(error).__name__}: {error}); {remedy}") from error


def _config(path: Path) -> tuple[EncoderConfig, DecoderConfig, Style]:
    stored = json.loads(path.read_bytes())
    if stored["format"] > FORMAT:
        raise CaptionerError(
            f"{path} has format {stored['format']}, and this release reads {FORMAT}; upgrade captioner"
        )
    numbers = ("name_bonus", "min_confidence", "length_penalty", "repeat_penalty")
    optional = {name: float(stored[name]) for name in numbers if name in stored}
    style = Style(int(stored["max_length"]), stored.get("grammar", "strict"), **optional)
    return EncoderConfig(**stored["encoder"]), DecoderConfig(**stored["decoder"]), style


def _weights(path: Path) -> tuple[dict[str, Tensors], dict[str, str]]:
    """The tensors in their groups, and each file's checksum."""
    groups: dict[str, Tensors] = {name: {} for name in ("decoder", "encoder", "calibration", "trust", "data")}
    for key, tensor in safetensors.numpy.load_file(path).items():
        group, name = key.split("/", 1)
        groups[group][name] = tensor
    if "embedding.weight" not in groups["decoder"] or "trained_on" not in groups["data"]:
        raise ValueError("tensors are missing")
    with safetensors.safe_open(path, "numpy") as file:
        return groups, json.loads((file.metadata() or {}).get("checksums", "{}"))


def _vocabulary(content: bytes, weights: Tensors) -> Vocabulary:
    vocabulary = Vocabulary(json.loads(content))
    expected = len(weights["embedding.weight"])
    if len(vocabulary) != expected or tuple(vocabulary.words[: len(SPECIAL)]) != SPECIAL:
        raise ValueError(f"these {len(vocabulary)} words are not the {expected} that the weights are for")
    return vocabulary
