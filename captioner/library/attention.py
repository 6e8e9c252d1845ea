"""A folder of attention pictures that mirrors the folder of photos."""

import io
import re
import zlib
from pathlib import Path

from PIL import Image

from captioner.images import open_photo
from captioner.io.files import write_atomically
from captioner.overlay import OVERLAY_SUFFIX, PANEL_SIDE, word_panels
from captioner.results import Caption


class AttentionPictures:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def path(self, name: str, mark: str = "") -> Path:
        name = re.sub(r"^([A-Za-z]):/", r"\1/", name)  # a photo on another drive is named in full
        inside = ["__" if part == ".." else part for part in f"{name}{mark}{OVERLAY_SUFFIX}".split("/")]
        return self._folder.joinpath(*inside)

    def write(self, name: str, photo: str, caption: Caption) -> None:
        """Replaces this photo's earlier picture, but never that of another photo with the same name."""
        checksum = _checksum(photo)
        path = self.path(name)
        if path.exists() and _drawn_from(path) != checksum:
            path = self.path(name, f".{checksum}")
        content = io.BytesIO()
        word_panels(open_photo(photo, PANEL_SIDE), caption).save(
            content, "JPEG", quality=88, comment=checksum
        )
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())


def _checksum(photo: str) -> str:
    value = 0
    with Path(photo).open("rb") as file:
        while block := file.read(2**20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"


def _drawn_from(picture: Path) -> str | None:
    try:
        with Image.open(picture, formats=["JPEG"]) as image:
            return image.info.get("comment", b"").decode(errors="replace")
    except OSError:
        return None
