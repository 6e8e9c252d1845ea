"""Photos that visitors have sent: how large they may be, and how long they stay."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from captioner.errors import PhotoError

MAX_UPLOAD_MEGABYTES = 100
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES * 1_000_000
MAX_BATCH = 2000
GROUP = 8
"""Photos of a batch in one request."""
KEEP_SECONDS = 600


class UploadGoneError(PhotoError):
    """It was deleted with age, or was sent before a restart. The page then sends it again."""


def is_inside(folder: Path, path: object) -> bool:
    return isinstance(path, str) and "\0" not in path and Path(os.path.realpath(path)).is_relative_to(folder)


@contextmanager
def claimed(folder: Path, path: str, name: str) -> Iterator[Path]:
    """An upload, whose deletion is put off. Errors call it `name`, as the visitor does, and hide its path."""
    if not (is_inside(folder, path) and Path(path).is_file()):
        raise UploadGoneError(
            name, f"uploads are deleted after {KEEP_SECONDS // 60} idle minutes; send it again"
        )
    os.utime(path)
    try:
        yield Path(path)
    except PhotoError as error:
        raise PhotoError(name, error.cause) from error
