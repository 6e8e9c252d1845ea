"""Photos that visitors have sent: how large they may be, and how long they stay."""

import os
from dataclasses import dataclass
from pathlib import Path

from captioner.errors import PhotoError

MAX_UPLOAD_MEGABYTES = 100
MAX_UPLOAD_BYTES = MAX_UPLOAD_MEGABYTES * 1_000_000
MAX_BATCH = 500
KEEP_SECONDS = 600


@dataclass(frozen=True)
class Upload:
    name: str
    """What the visitor calls the file. Messages use this, never the path."""
    path: Path


def is_inside(folder: Path, path: object) -> bool:
    return isinstance(path, str) and "\0" not in path and Path(os.path.realpath(path)).is_relative_to(folder)


def claim(folder: Path, file: dict[str, str]) -> Upload:
    """The upload that a browser or a client refers to. Using it puts off its deletion."""
    path = Path(file["path"])
    name = str(file.get("orig_name") or path.name)
    if not (is_inside(folder, file["path"]) and path.is_file()):
        raise PhotoError(
            name, f"uploads are deleted after {KEEP_SECONDS // 60} idle minutes; choose it again"
        )
    os.utime(path)
    return Upload(name, path)
