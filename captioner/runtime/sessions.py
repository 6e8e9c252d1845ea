"""ONNX Runtime sessions, and the cache of graphs that have been prepared for them."""

import logging
import re
import zlib
from collections.abc import Callable
from pathlib import Path

import onnxruntime

from captioner.errors import CaptionerError, DamagedGraphError
from captioner.io.files import cache_folder, write_atomically

# Raise this when preparing the same model would give another graph.
PREPARATION = 4

log = logging.getLogger(__name__)


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # other workers need the cores
    options.log_severity_level = 4  # faults reach us as exceptions
    return options


def open_session(graph: Path | bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def prepared(name: str, digest: str, build: Callable[[], bytes]) -> Path:
    """The cached file that `build` makes. Its checksum is in its name, so damage is seen and mended."""
    folder = cache_folder() / "graphs"
    stem = f"{name}-{digest}-{PREPARATION}-{onnxruntime.__version__}"
    if path := _intact(folder, stem):
        return path

    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "preparing.lock"):
        if path := _intact(folder, stem):  # another process built it while we waited
            return path
        for partial in folder.glob(".*.partial"):  # left by a process that was killed
            partial.unlink()
        log.info("Preparing %s.onnx for this machine. This happens once.", name)
        try:
            graph = build()
        except (CaptionerError, OSError, MemoryError):
            raise
        except Exception as error:  # protobuf's and ONNX Runtime's errors share no base class
            cause = " ".join(str(error).split())[:160]
            if re.search("bad_alloc|allocate memory|no space left", str(error), re.IGNORECASE):
                raise CaptionerError(f"there is too little memory or disk to prepare {name}.onnx") from error
            raise DamagedGraphError(
                f"{name}.onnx is damaged or does not fit its weights ({cause}); restore the folder"
            ) from error
        path = folder / f"{stem}-{zlib.crc32(graph):08x}.onnx"
        write_atomically(path, graph)
    return path


def _intact(folder: Path, stem: str) -> Path | None:
    for path in folder.glob(f"{stem}-*.onnx"):
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
        if path.stem == f"{stem}-{checksum:08x}":
            return path
    return None
