"""The default runtime: ONNX Runtime on the CPU, with no PyTorch."""

from functools import cached_property
from pathlib import Path
from threading import Lock

import numpy as np
import onnxruntime

from captioner.checkpoint import StoredEncoder
from captioner.runtime.sessions import open_session, prepared, session_options


class OnnxEncoder:
    def __init__(self, stored: StoredEncoder, threads: int) -> None:
        path = prepared("encoder", stored.digest, lambda: _build_encoder(stored))
        self._session = open_session(path, session_options(threads))

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, summary = self._session.run(None, {"pixels": pixels})
        return cells, summary


def _build_encoder(stored: StoredEncoder) -> bytes:
    from captioner.runtime.graphs import with_weights
    from captioner.runtime.quantization import quantize_encoder

    model = with_weights(stored.graph, dict(stored.all_weights()))
    return quantize_encoder(model, stored.calibration) if stored.calibration else model.SerializeToString()
