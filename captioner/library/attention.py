"""A folder of attention pictures that mirrors the folder of photos."""

import io
import re
import zlib
from pathlib import Path

from captioner.figures import figure
from captioner.images import open_photo
from captioner.io.files import write_atomically
from captioner.overlay import PANEL_SIDE, word_panels
from captioner.results import Caption


class AttentionPictures:
    def __init__(self, folder: Path, format: str = "jpg") -> None:
        self._folder, self._format = folder, format

    def path(self, name: str, mark: str = "") -> Path:
        name = re.sub(r"^([A-Za-z]):/", r"\1/", name)  # a photo on another drive is named in full
        parts = f"{name}{mark}.attention.{self._format}".split("/")
        inside = ["__" if part == ".." else part for part in parts]
        return self._folder.joinpath(*inside)

    def write(self, name: str, photo: str, caption: Caption) -> None:
        """Replaces this photo's earlier picture, but never that of another photo with the same name."""
        checksum = _checksum(photo)
        path = self.path(name)
        if path.exists() and checksum.encode() not in path.read_bytes():  # each format holds it as a comment
            path = self.path(name, f".{checksum}")
        content = self._drawn(photo, caption, checksum)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)

    def _drawn(self, photo: str, caption: Caption, comment: str) -> bytes:
        if self._format != "jpg":
            return figure(photo, caption, self._format, comment=comment)
        content = io.BytesIO()
        word_panels(open_photo(photo, PANEL_SIDE), caption).save(content, "JPEG", quality=88, comment=comment)
        return content.getvalue()


def _checksum(photo: str) -> str:
    value = 0
    with Path(photo).open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"
