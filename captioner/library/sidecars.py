"""A caption in a file of its own beside the photo."""

import logging
import os
from collections import Counter
from contextlib import suppress
from pathlib import Path

from captioner.errors import PhotoError
from captioner.io.files import write_atomically
from captioner.io.folders import is_ignored, is_photo, split_suffix
from captioner.library import xmp
from captioner.library.formats import encode, one_line

log = logging.getLogger(__name__)

_BLANK = b" \t\r\n\xef\xbb\xbf"


class TextSidecars:
    """`photo.txt` or `photo.caption`: one line, as kohya and taggui read it."""

    def __init__(self, suffix: str, overwrite: bool) -> None:
        self._suffix, self._overwrite = suffix, overwrite
        self._shared_by_folder: dict[str, set[str]] = {}

    def path(self, photo: str) -> str:
        """`a.jpg.txt` where another photo, even one outside this run or shard, could claim `a.txt`."""
        folder, _, name = photo.rpartition(os.sep)
        if folder not in self._shared_by_folder:
            self._shared_by_folder[folder] = _shared_stems(folder or os.sep)
        stem = split_suffix(name)[0]
        shared = stem.casefold() in self._shared_by_folder[folder]
        return f"{folder}{os.sep}{name if shared else stem}{self._suffix}"

    def has_caption(self, photo: str) -> bool:
        try:
            return bool(_read(self.path(photo), 4096).strip(_BLANK))
        except OSError:
            return False  # writing meets the same fault, and reports it

    def write(self, photo: str, text: str) -> None:
        path = self.path(photo)
        if path == photo:
            raise PhotoError(photo, "its sidecar would have the photo's own name")
        # Asked again, because someone may have written a caption since the run began.
        if self._overwrite or not _read(path, 4096).strip(_BLANK):
            _write(Path(path), encode(f"{one_line(text)}\n"))
            if path != split_suffix(photo)[0] + self._suffix:
                log.warning("%s: named in full, as another photo has the same stem", one_line(path))


class XmpSidecars:
    """`photo.jpg.xmp`, as Immich, digiKam and darktable name it."""

    def __init__(self, overwrite: bool) -> None:
        self._overwrite = overwrite

    def path(self, photo: str) -> str:
        return f"{photo}.xmp"

    def has_caption(self, photo: str) -> bool:
        try:
            return xmp.has_description(_read(self.path(photo), xmp.MAX_BYTES + 1))
        except (OSError, ValueError):
            return False  # writing meets the same fault, and reports it

    def write(self, photo: str, text: str) -> None:
        path = self.path(photo)
        content = _read(path, xmp.MAX_BYTES + 1)
        try:
            if self._overwrite or not xmp.has_description(content):
                _write(Path(path), xmp.with_caption(content, one_line(text), self._overwrite))
        except ValueError as error:
            raise PhotoError(path, f"left as it is, as it cannot be read as XMP: {error}") from error


Sidecars = TextSidecars | XmpSidecars


def open_sidecars(kind: str, overwrite: bool) -> Sidecars:
    return XmpSidecars(overwrite) if kind == "xmp" else TextSidecars(f".{kind}", overwrite)


def _shared_stems(folder: str) -> set[str]:
    """Letter case is ignored, as it is by the disks of Windows and macOS."""
    photos = []
    with suppress(OSError), os.scandir(folder) as entries:  # a folder may allow no listing
        photos = [
            entry.name.casefold() for entry in entries if not is_ignored(entry.name) and is_photo(entry)
        ]
    claims = Counter(claim for name in photos for claim in {name, split_suffix(name)[0]})
    return {claim for claim, count in claims.items() if count > 1}


def _read(path: str, limit: int) -> bytes:
    try:
        size = os.stat(path).st_size  # noqa: PTH116
    except FileNotFoundError:
        return b""
    if not size:  # a pipe's size is 0 too, and opening one would wait for ever
        return b""
    with open(path, "rb") as file:  # noqa: PTH123
        return file.read(min(size, limit))


def _write(path: Path, content: bytes) -> None:
    """A file that is already there keeps its permissions and, where we may give it away, its owner."""
    old = path.stat() if path.exists() else None
    if old and not os.access(path, os.W_OK):
        raise PhotoError(str(path), "left as it is, as it is read-only")
    write_atomically(path, content)
    if old:
        with suppress(OSError, AttributeError):  # FAT has neither, and Windows has no chown
            path.chmod(old.st_mode)
            os.chown(path, old.st_uid, old.st_gid)
