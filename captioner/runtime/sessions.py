"""ONNX Runtime sessions, and the cache of graphs that have been prepared for them."""

import logging
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
import onnxruntime

from captioner.errors import CaptionerError, DamagedGraphError
from captioner.files import cache_folder, write_atomically

# Raise this when preparing the same model would give another graph.
PREPARATION = 2

log = logging.getLogger(__name__)


def session_options(threads: int) -> onnxruntime.SessionOptions:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # faults reach us as exceptions
    if int8_saturates():
        options.add_session_config_entry("session.x64quantprecision", "1")  # exact, at half the speed
    return options


@cache
def int8_saturates() -> bool:
    """Whether this CPU's uint8 x int8 products overflow, as they do on x86 without VNNI."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    probe = open_session(prepared("probe", "int8", _build_probe, announce=False), options)
    largest = {"left": np.full((8, 64), 255, np.uint8), "right": np.full((64, 64), 127, np.int8)}
    return bool((probe.run(None, largest)[0] != 64 * 255 * 127).any())


def _build_probe() -> bytes:
    import onnx.parser

    return onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 20]> probe (uint8[8, 64] left, int8[64, 64] right) '
        "=> (int32[8, 64] product) { product = MatMulInteger(left, right) }"
    ).SerializeToString()


def open_session(graph: Path | bytes, options: onnxruntime.SessionOptions) -> onnxruntime.InferenceSession:
    return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])


def prepared(name: str, digest: str, build: Callable[[], bytes], announce: bool = True) -> Path:
    """The cached file that `build` makes. Its checksum is in its name, so damage is seen and mended."""
    folder = cache_folder() / "graphs"
    stem = f"{name}-{digest}-{PREPARATION}-{onnxruntime.__version__}"
    if path := _intact(folder, stem):
        return path

    from filelock import FileLock

    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / f"{name}.lock"):
        if path := _intact(folder, stem):  # another process built it while we waited
            return path
        if announce:
            log.info("Preparing %s.onnx for this machine. This happens once.", name)
        try:
            graph = build()
        except (CaptionerError, OSError, MemoryError):
            raise
        except Exception as error:  # protobuf's and ONNX Runtime's errors share no base class
            cause = " ".join(str(error).split())[:160]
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
