"""Turning an encoder's name or folder into its stored form: graph, own weights and int8 calibration."""

import json
import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import timm
import torch
from timm.models import VisionTransformer

from captioner.errors import CaptionerError, PhotoError, UsageError
from captioner.images import load_pixels
from captioner.io.parallel import core_count
from captioner.model.checkpoint import StoredEncoder, bundled_on, pretrained_weights
from captioner.model.config import EncoderConfig
from captioner.model.hub import WEIGHTS, hub_file, sha256_of
from captioner.model.pretrained import SIGLIP, find_pretrained
from captioner.networks.encoder import Encoder
from captioner.runtime import Encode
from captioner.runtime.graphs import with_weights
from captioner.runtime.onnx_runtime import OnnxEncoder
from captioner.runtime.quantization import calibrate, quantize_encoder, quantize_rows
from captioner.runtime.sessions import open_session, session_options
from captioner.runtime.torch_runtime import TorchEncoder, load_encoder
from captioner.training.export import export_encoder

SIZE = 224
CALIBRATION_PHOTOS = 48
MIN_INT8_COSINE = 0.93

log = logging.getLogger(__name__)


def choose_encoder(name: str, paths: Sequence[Path], before_pooling: bool = False) -> StoredEncoder:
    # The bundled calibration saves redoing it, and lets every run on this encoder share one feature cache.
    if (pinned := find_pretrained(name)) and (bundled := bundled_on(pinned.repository)):
        return bundled.encoder
    return calibrated(describe_encoder(name, before_pooling), paths)


def fast_encoder(encoder: StoredEncoder, device: torch.device) -> Encode:
    """On a CPU, the very encoder that captions photos later, for one worker on each core."""
    return OnnxEncoder(encoder) if device.type == "cpu" else TorchEncoder(load_encoder(encoder), device)


def tunable_encoder(stored: StoredEncoder, stages: int | None) -> Encoder:
    """The encoder with its last stages unfrozen, or with None all of it.

    It stays in eval mode, to keep BatchNorm's statistics.
    """
    encoder = load_encoder(stored).requires_grad_(False)
    last_frozen = -1
    if stages is not None:
        ends = [stage["module"] for stage in encoder.network.feature_info]
        if stages >= len(ends):
            raise UsageError(
                f"fine_tune_stages must be at most {len(ends) - 1} for {stored.config.architecture}; "
                "fine_tune_encoder = true trains all of it"
            )
        names = [name for name, _ in encoder.network.named_modules()]
        last_frozen = max(
            place for place, name in enumerate(names) if f"{name}.".startswith(f"{ends[-stages - 1]}.")
        )
    classifier = encoder.network.get_classifier()
    for module in list(encoder.network.modules())[last_frozen + 1 :]:
        for parameter in module.parameters(recurse=False):
            parameter.requires_grad_(module is not classifier)
    return encoder


def with_tuning(stored: StoredEncoder, tuned: Encoder, paths: Sequence[Path]) -> StoredEncoder:
    changed = {
        name: value.detach().cpu().numpy() for name, value in tuned.named_parameters() if value.requires_grad
    }
    return calibrated(replace(stored, weights=stored.weights | changed), paths)


def describe_encoder(name: str, before_pooling: bool = False) -> StoredEncoder:
    """`name` is a timm model, SigLIP, `torchvision/` and one of its ResNets, or a folder in timm's layout."""
    repository = revision = None
    merges: tuple[int, ...] = ()
    sha256 = ""
    if Path(name).is_dir():
        architecture, preprocessing = _folder_settings(Path(name, "config.json"))
        weights_file = Path(name, WEIGHTS)
    else:
        pinned = find_pretrained(name)
        architecture, preprocessing = _timm_settings(pinned.architecture if pinned else name)
        repository = preprocessing["hf_hub_id"]
        if pinned:
            repository, revision, merges = pinned.repository, pinned.revision, pinned.merges
        weights_file = hub_file(repository, revision)
        sha256 = "" if pinned else sha256_of(weights_file)
        if weights_file.parent.parent.name == "snapshots":  # pin what "main" means today
            revision = weights_file.parent.name

    size = preprocessing["input_size"][-1] if preprocessing.get("fixed_input_size") else SIZE
    mean, deviation = tuple(preprocessing["mean"]), tuple(preprocessing["std"])
    encoder = Encoder(architecture, mean, deviation, merges, before_pooling)
    pretrained = pretrained_weights(weights_file)
    _check_fit(encoder, pretrained, weights_file)
    with torch.no_grad():
        cells, summary = encoder(torch.zeros(1, size, size, 3, dtype=torch.uint8))
    side = math.isqrt(cells.shape[1])
    if side**2 != cells.shape[1]:
        raise UsageError(f"the encoder {name} gives no square grid of features; choose a CNN or a plain ViT")
    config = EncoderConfig(
        architecture=architecture,
        repository=repository,
        revision=revision,
        size=size,
        mean=mean,
        deviation=deviation,
        rows=side,
        columns=side,
        channels=cells.shape[2],
        summary_width=summary.shape[1],
        merges=merges,
        int8_rows=isinstance(encoder.network, VisionTransformer),
        sha256=sha256,
        before_pooling=encoder.before_pooling,
    )
    if encoder.before_pooling:  # nine tenths of a VGG's weights come after that
        pretrained = {name: pretrained[name] for name in encoder.state_dict() if name in pretrained}
    return StoredEncoder(config, export_encoder(encoder, size), {} if repository else pretrained, {})


def calibrated(encoder: StoredEncoder, paths: Sequence[Path]) -> StoredEncoder:
    """`encoder` set to run in int8, unless that changes these photos' features too much."""
    loaded = []
    for path in paths[:: len(paths) // CALIBRATION_PHOTOS + 1]:
        with suppress(PhotoError):  # reported when its features are taken
            loaded.append(load_pixels(path, encoder.config.size))
    in_floats = replace(encoder, config=replace(encoder.config, int8_rows=False), calibration={})
    if not loaded:
        return in_floats
    photos, options = np.stack(loaded), session_options(core_count())
    model = with_weights(encoder.graph, dict(encoder.all_weights()))
    # Rounding changes which tokens merge, which moves single cells far and costs nothing.
    checked = ["summary" if encoder.config.merges else "cells"], {"pixels": photos[:8]}
    exact = open_session(model.SerializeToString(), options).run(*checked)[0]
    if encoder.config.int8_rows:
        graph = quantize_rows(model)
    else:
        encoder = replace(encoder, calibration=calibrate(model, photos, core_count()))
        graph = quantize_encoder(model, encoder.calibration)
    rounded = open_session(graph, options).run(*checked)[0]
    cosine = (exact * rounded).sum() / (np.linalg.norm(exact) * np.linalg.norm(rounded))
    if cosine >= MIN_INT8_COSINE:
        return encoder
    log.info("This encoder will run in float32: int8 moved its features to cosine %.2f.", cosine)
    return in_floats


def _timm_settings(name: str) -> tuple[str, dict]:
    # timm publishes torchvision's ResNet weights on the hub, under the tag "tv".
    tagged = re.sub(r"^torchvision/(\w+)$", r"\1.tv_in1k", name).removeprefix("timm/")
    try:
        settings = timm.get_pretrained_cfg(tagged)
    except RuntimeError:
        settings = None
    if settings is None or not settings.hf_hub_id:
        raise UsageError(
            f"unknown encoder {name!r}: give a pretrained timm model such as resnet18.a1_in1k, "
            f"{SIGLIP.repository}, "
            "a torchvision ResNet such as torchvision/resnet50, or a folder"
        )
    return tagged, settings.to_dict()


def _folder_settings(path: Path) -> tuple[str, dict]:
    try:
        stored = json.loads(path.read_bytes())
        architecture = stored["architecture"]
        return architecture, _timm_settings(architecture)[1] | stored.get("pretrained_cfg", {})
    except (OSError, ValueError, KeyError) as error:
        raise CaptionerError(f"{path} does not describe a timm model ({error})") from error


def _check_fit(encoder: Encoder, weights: dict[str, np.ndarray], path: Path) -> None:
    classifier = encoder.network.pretrained_cfg.get("classifier") or ()
    unused = tuple(f"network.{name}" for name in np.atleast_1d(classifier))
    for name, tensor in encoder.state_dict().items():
        needed = tensor.is_floating_point() and not name.startswith(unused)
        if needed and (name not in weights or weights[name].shape != tensor.shape):
            raise CaptionerError(
                f"{path} does not fit its architecture: {name} is missing or has another shape"
            )
