"""Running a model's networks, on ONNX Runtime or PyTorch."""

import os
from importlib.util import find_spec
from typing import Protocol

import numpy as np

from captioner.checkpoint import Checkpoint
from captioner.errors import UsageError
from captioner.search import Decoder

# ONNX Runtime reads this as it is imported, and reports usage to its maker without it.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class Runtime(Protocol):
    @property
    def decoder(self) -> Decoder: ...

    def encode(self, pixels: np.ndarray, alone: bool) -> tuple[np.ndarray, np.ndarray]:
        """Bytes (B, size, size, 3) -> cells and summaries. `alone`: no other worker wants the cores."""


def require_training_extra(purpose: str, modules: tuple[str, ...] = ("torch", "timm")) -> None:
    if not all(map(find_spec, modules)):
        raise UsageError(
            f'{purpose} needs PyTorch and timm. In the project\'s folder, run: pip install ".[train]"'
        )


def open_runtime(checkpoint: Checkpoint, device: str) -> Runtime:
    if device == "cpu":
        from captioner.runtime.onnx_runtime import OnnxRuntime

        return OnnxRuntime(checkpoint)
    require_training_extra(f"the device {device!r}")
    from captioner.runtime.torch_runtime import TorchRuntime

    return TorchRuntime(checkpoint, device)
