"""The default runtime: ONNX Runtime on the CPU, with no PyTorch."""

import ctypes
import os
from pathlib import Path
from typing import Any
from weakref import WeakSet

import numpy as np

from captioner.decoding.search import Arrays, Opening
from captioner.io.parallel import core_count
from captioner.model.checkpoint import Checkpoint, StoredEncoder
from captioner.model.names import Ranking
from captioner.runtime.sessions import open_session, prepared, session_options

ENCODER_THREADS = 4

_with_threads: "WeakSet[OnnxEncoder]" = WeakSet()


class OnnxEncoder:
    """A lone call gets help from idle cores. For many photos, call it from a thread for each core."""

    def __init__(self, stored: StoredEncoder, threads: int | None = None) -> None:
        self._path = prepared("encoder", stored.digest, lambda: _build_encoder(stored))
        # Integer sums are the same however they are shared out, and float ones are not.
        is_integer = stored.calibration or stored.config.int8_rows
        self._threads = min(threads or core_count(), ENCODER_THREADS) if is_integer else 1
        self._one_at_a_time = not stored.calibration
        self._session: Any = None
        self._open()

    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        self._open()
        # A lone photo's floats stay in the core's cache, and are summed in one order whatever the batch.
        parts = pixels[:, None] if self._one_at_a_time else [pixels]
        cells, summaries = zip(*(self._session.run(None, {"pixels": part}) for part in parts), strict=True)
        return np.concatenate(cells), np.concatenate(summaries)

    def _open(self) -> None:
        if self._session is None:
            self._session = open_session(self._path, session_options(self._threads))
            if self._threads > 1:
                _with_threads.add(self)

    def abandon_session(self) -> None:
        """A fork copies no threads. Freeing the session, even at exit, would wait for them for ever."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session = None


def _after_fork() -> None:
    while _with_threads:
        _with_threads.pop().abandon_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class OnnxDecoder:
    def __init__(self, start: Path | bytes, step: Path | bytes) -> None:
        self._start, self._step = (open_session(path, session_options(threads=1)) for path in (start, step))
        self._start_groups = [output.name.partition("_")[0] for output in self._start.get_outputs()]
        self._start_inputs = [given.name for given in self._start.get_inputs()]
        self._step_inputs = [given.name for given in self._step.get_inputs()]

    def start(self, cells: np.ndarray, summary: np.ndarray) -> Opening:
        # One photo at a time: means and LSTMs over the grid sum in an order that depends on the batch's size.
        each = [
            self._start.run(None, dict(zip(self._start_inputs, photo, strict=True)))
            for photo in zip(cells[:, None], summary[:, None], strict=True)
        ]
        outputs = list(zip(self._start_groups, map(np.concatenate, zip(*each, strict=True)), strict=True))
        memory, state, ranking = (
            tuple(output for group, output in outputs if group == wanted) for wanted in Opening._fields
        )
        return Opening(memory, state, Ranking(*ranking) if ranking else Ranking.empty(len(summary)))

    def forward(
        self, tokens: np.ndarray, memory: Arrays, state: Arrays
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        inputs = dict(zip(self._step_inputs, (tokens, *memory, *state), strict=True))
        logits, attention, *following = self._step.run(None, inputs)
        return logits, attention, tuple(following)


def open_decoder(checkpoint: Checkpoint) -> OnnxDecoder:
    return OnnxDecoder(
        prepared("start", checkpoint.digest, lambda: _build_decoder(checkpoint.start_graph, checkpoint)),
        prepared("step", checkpoint.digest, lambda: _build_decoder(checkpoint.step_graph, checkpoint)),
    )


# These import onnx, which a start with a warm cache should not wait for.
def _build_encoder(stored: StoredEncoder) -> bytes:
    from captioner.runtime.graphs import with_weights, with_whole_planes
    from captioner.runtime.quantization import quantize_encoder, quantize_rows

    model = with_weights(with_whole_planes(stored.graph, stored.config.size), dict(stored.all_weights()))
    if stored.config.int8_rows:
        return quantize_rows(model)
    return quantize_encoder(model, stored.calibration) if stored.calibration else model.SerializeToString()


def _build_decoder(graph: bytes, checkpoint: Checkpoint) -> bytes:
    from captioner.runtime.graphs import with_weights
    from captioner.runtime.quantization import quantize_rows

    weights = {f"decoder.{name}": tensor for name, tensor in checkpoint.weights.items()}
    return quantize_rows(with_weights(graph, weights))
