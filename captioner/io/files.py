"""Writing files so that an interruption never leaves half of one, and where our cache lives."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("CAPTIONER_CACHE") or user_cache_path("captioner"))


def changed_at(status: os.stat_result) -> int:
    """In nanoseconds. Copying or renaming a file keeps its time of modification, but not the other time."""
    return max(status.st_mtime_ns, status.st_ctime_ns)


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
