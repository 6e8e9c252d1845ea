"""What the catalogue knows a file and its picture by."""

import os

from captioner.errors import PhotoError
from captioner.images import picture_digest


def stamp(path: str) -> int:
    """Changes when the file does, or when another takes its name. 0 if there is none."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return 0
    return hash((status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def identify(path: str) -> str | None:
    """None if the file cannot be read as a picture."""
    try:
        return picture_digest(path)[:16].hex()
    except PhotoError:
        return None
