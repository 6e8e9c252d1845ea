"""From a model's name, or its pickle, to the model."""

import os
from functools import lru_cache, partial
from importlib.util import find_spec
from pathlib import Path

from captioner.errors import CaptionerError, DamagedGraphError, UsageError, how_to_install
from captioner.inference.hub_model import HubCaptioner
from captioner.inference.model import Captioner
from captioner.model.checkpoint import BUNDLED, load_checkpoint
from captioner.model.snapshots import find_snapshot, is_hub_name
from captioner.runtime import open_runtime

UNPICKLED_MODELS_KEPT = 4


def load(
    model: str | os.PathLike[str] | None = None, device: str = "cpu", *, threads: int | None = None
) -> Captioner:
    """Open a bundled model ("transformer", the default, "large" or "lstm"), a folder, or "hf:OWNER/NAME".

    "cpu" runs on ONNX Runtime. "cuda", "mps" and "torch" (the CPU in float32) need PyTorch.
    `threads` is how many cores the model keeps busy; by default, all that the process may use.
    """
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise UsageError(f"threads must be a whole number from 1 up, not {threads!r}")
    name = BUNDLED[0] if model is None else model
    if is_hub_name(name):
        source, loaded = _hub_model(str(name), device, threads)
    else:
        source, loaded = _own_model(name, device, threads)
    loaded.load_again = partial(_load_again, source, loaded.digest, device, threads)
    return loaded


def _own_model(name: str | os.PathLike[str], device: str, threads: int | None) -> tuple[str, Captioner]:
    """With the name that gives it again from any working directory."""
    checkpoint = load_checkpoint(name)
    try:
        runtime = open_runtime(checkpoint, device, threads)
    except DamagedGraphError as error:
        raise CaptionerError(f"{name}: {error}") from error
    source = os.fspath(name if name in BUNDLED else Path(name).resolve())
    return source, Captioner(os.fspath(name), checkpoint, *runtime, threads=threads)


def _hub_model(name: str, device: str, threads: int | None) -> tuple[str, Captioner]:
    if not all(map(find_spec, ("torch", "timm", "transformers"))):
        raise UsageError(f"{name} needs transformers. {how_to_install('hub')}")
    snapshot = find_snapshot(name)
    return snapshot.source, HubCaptioner(name, snapshot, device, threads)


@lru_cache(UNPICKLED_MODELS_KEPT)  # a pool of processes is sent the model again with every task
def _load_again(source: str, digest: str, device: str, threads: int | None, name: str) -> Captioner:
    model = load(source, device, threads=threads)
    if model.digest != digest:
        raise CaptionerError(f"{name} is not the model that was pickled: its files have changed since")
    model.name = name
    return model
