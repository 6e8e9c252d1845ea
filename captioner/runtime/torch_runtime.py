"""The PyTorch runtime: for GPUs, for training, and as the float32 reference."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from captioner.decoding.search import Arrays, Opening
from captioner.errors import UsageError
from captioner.model.checkpoint import Checkpoint, StoredEncoder
from captioner.model.names import Ranking
from captioner.networks import build_decoder, load_weights
from captioner.networks.decoder import Decoder, Started
from captioner.networks.encoder import Encoder

_device_lock = threading.RLock()


@contextmanager
def _in_turn() -> Iterator[None]:
    """Threads share a model, and MPS can abort when two use it at once. Its queue is the whole process's."""
    with _device_lock, torch.no_grad():
        yield


@_in_turn()
def find_device(name: str) -> torch.device:
    """`torch` is PyTorch on the CPU."""
    try:
        device = torch.device("cpu" if name == "torch" else name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        raise UsageError(f"the device {name!r} is not available to PyTorch here; use cpu") from error
    return device


def load_encoder(stored: StoredEncoder) -> Encoder:
    config = stored.config
    encoder = Encoder(
        config.architecture, config.mean, config.deviation, config.merges, config.before_pooling
    )
    load_weights(encoder, stored.all_weights(), strict=False)  # the classifier may be absent
    return encoder


def load_decoder(checkpoint: Checkpoint) -> Decoder:
    sizes = len(checkpoint.vocabulary), len(checkpoint.names)
    decoder = build_decoder(checkpoint.decoder, checkpoint.encoder.config, *sizes)
    load_weights(decoder, checkpoint.weights)
    return decoder.eval()


class TorchEncoder:
    @_in_turn()
    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        self._encoder, self._device = encoder.to(device), device

    @_in_turn()
    def __call__(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cells, summary = self._encoder(torch.tensor(pixels, device=self._device))
        return _array(cells), _array(summary)


class _OnDevice:
    """Memory or state that search can index like an array, without its leaving the device."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    @_in_turn()
    def __getitem__(self, index: np.ndarray | tuple[np.ndarray, ...]) -> "_OnDevice":
        axes = index if isinstance(index, tuple) else (index,)
        return _OnDevice(self.tensor[tuple(torch.tensor(axis, device=self.tensor.device) for axis in axes)])


class TorchDecoder:
    @_in_turn()
    def __init__(self, decoder: Decoder, device: torch.device) -> None:
        self._decoder, self._device = decoder.to(device), device

    @_in_turn()
    def start(self, cells: np.ndarray, summary: np.ndarray) -> Opening:
        return as_opening(self._decoder.start(self._tensor(cells), self._tensor(summary)))

    @_in_turn()
    def forward(
        self, tokens: np.ndarray, memory: Arrays, state: Arrays
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        held = (tuple(part.tensor for part in parts) for parts in (memory, state))
        logits, attention, following = self._decoder(self._tensor(tokens), *held)
        return _array(logits), _array(attention), tuple(map(_OnDevice, following))

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self._device)


def as_opening(started: Started) -> Opening:
    memory, state = (tuple(_OnDevice(part.detach()) for part in parts) for parts in started[:2])
    ranking = [part.cpu().numpy() for part in started.ranking]
    return Opening(memory, state, Ranking(*ranking) if ranking else Ranking.empty(len(started.memory[0])))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().cpu().numpy()
