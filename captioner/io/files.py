"""Writing files so that an interruption never leaves half of one, and where our cache lives."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from captioner.errors import CaptionerError


def cache_folder() -> Path:
    return Path(os.environ.get("CAPTIONER_CACHE") or user_cache_path("captioner"))


def changed_at(status: os.stat_result) -> int:
    """In nanoseconds. Copying or renaming a file keeps its time of modification, but not the other time."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


def require_room(folder: Path, needed: int, purpose: str) -> None:
    """For a folder in the cache."""
    if needed > (free := shutil.disk_usage(folder).free):
        raise CaptionerError(
            f"{purpose} needs {needed / 1e9:.2f} GB in {folder.parent}, which has {free / 1e9:.2f} GB; "
            "make room, or set CAPTIONER_CACHE to a larger disk"
        )


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which takes the place of `path` once the block has finished."""
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
