"""Running a model's networks, on ONNX Runtime or PyTorch."""

import os
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from captioner.decoding.search import Decoder
from captioner.errors import UsageError, how_to_install
from captioner.model.checkpoint import Checkpoint

# ONNX Runtime reads this as it is imported, and reports usage to its maker without it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# Bytes (B, size, size, 3) -> cells (B, N, C) and summaries (B, S).
Encode = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


def require_training_extra(purpose: str, modules: tuple[str, ...] = ("torch", "timm")) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(f"{purpose} needs PyTorch and timm. {how_to_install('train')}")


def open_runtime(checkpoint: Checkpoint, device: str, threads: int | None = None) -> tuple[Encode, Decoder]:
    if device == "cpu":
        from captioner.runtime.onnx_runtime import OnnxEncoder, open_decoder

        return OnnxEncoder(checkpoint.encoder, threads), open_decoder(checkpoint)
    require_training_extra(f"the device {device!r}")
    from captioner.runtime import torch_runtime

    found = torch_runtime.find_device(device)
    if threads:
        torch_runtime.torch.set_num_threads(threads)  # PyTorch has one setting for the whole process
    return (
        torch_runtime.TorchEncoder(torch_runtime.load_encoder(checkpoint.encoder), found),
        torch_runtime.TorchDecoder(torch_runtime.load_decoder(checkpoint), found),
    )
