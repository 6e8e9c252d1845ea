"""A caption in a file of its own beside the photo."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from captioner.errors import PhotoError
from captioner.io.files import changed_at, write_atomically
from captioner.records import copies, subjects, xmp
from captioner.records.embedded import Embedded, is_boilerplate
from captioner.records.keywords import Keywords
from captioner.records.packets import MAX_BYTES, Packet
from captioner.records.template import Shape
from captioner.records.text import encode, one_line

TEXT_KINDS = ("txt", "caption")
KINDS = (*TEXT_KINDS, "xmp")

Save = Callable[[str], None]
"""Is given each text before it is replaced."""


class Writing(NamedTuple):
    by_machine: bool
    overwrite: bool = False
    other_picture: bool = False
    """The file has been about a picture that had this name before."""
    keywords: Keywords | None = None
    """To take the place of those that we added before. None leaves them."""
    shape: Shape | None = None
    """For a text sidecar, in place of the caption alone."""


class Sidecar:
    """One file as it is now, which need not exist. Raises PhotoError or OSError if it cannot be read."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.content, self.text, self.changed_at, self.exists = b"", "", 0, False
        with suppress(FileNotFoundError):
            status = os.stat(path)  # noqa: PTH116
            self.changed_at, self.exists = changed_at(status), True
            if status.st_size > MAX_BYTES:
                raise PhotoError(path, f"left as it is, as it is larger than {MAX_BYTES // 2**20} MB")
            if status.st_size:  # a pipe's size is 0 too, and opening one would wait for ever
                with open(path, "rb") as file:  # noqa: PTH123
                    self.content = file.read()

    def replace(self, content: bytes) -> None:
        """Or remove, if there is no content. The file keeps its permissions and, where it may, its owner."""
        path = Path(self.path)
        old = path.stat() if path.exists() else None
        if old and not os.access(path, os.W_OK):
            raise PhotoError(self.path, "left as it is, as it is read-only")
        if not content:
            path.unlink(missing_ok=True)
            return
        write_atomically(path, content)
        if old:
            with suppress(OSError, AttributeError):  # FAT has neither, and Windows has no chown
                path.chmod(old.st_mode)
                os.chown(path, old.st_uid, old.st_gid)


class TextSidecar(Sidecar):
    """`photo.txt` or `photo.caption`. We write one line, as kohya and taggui read it."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self.text = self.content.decode("utf-8-sig", "surrogateescape").strip()

    def write(self, text: str, save: Save) -> None:
        """Without text, the file goes."""
        if self.text:
            save(self.text)
        self.replace(encode(f"{one_line(text)}\n") if text else b"")


class XmpSidecar(Sidecar):
    """`photo.jpg.xmp`, as Immich, digiKam and darktable name it, or Lightroom's `photo.xmp`."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        try:
            self.packet = Packet(self.content)
        except ValueError as error:
            raise self._unreadable(error) from error
        self.text = xmp.caption(self.packet)

    def write(
        self, text: str | None, save: Save, photo: Embedded, writing: Writing, inherited: Packet | None = None
    ) -> str:
        """Returns the caption that it then has. None leaves that as it is, or as the photo has it.

        With an empty text, our fields go, and so does the file if it held nothing else of its own.
        `inherited` has the keywords that photo managers find elsewhere.
        """
        packet, source = self.packet, copies.source_of(self.packet)
        renewing = copies.may_renew(packet, photo.packet, writing.other_picture)
        displaced: list[str] = []
        try:
            if renewing:
                packet = copies.renewed(packet, Packet(b"") if text == "" else photo.packet)
                source = xmp.digest(photo.packet.content)
            if text is not None:
                packet, displaced = xmp.with_caption(
                    packet,
                    text,
                    by_machine=writing.by_machine,
                    replace_all=writing.overwrite or writing.other_picture,
                    image_description=photo.has_image_description,
                )
            if writing.keywords is not None:
                packet = subjects.with_keywords(packet, writing.keywords, inherited)
            content = copies.sealed(packet, source) if source else packet.content
        except ValueError as error:
            raise self._unreadable(error) from error
        for old in displaced:
            if not is_boilerplate(old) or old in map(self.packet.text, xmp.TEXT_FIELDS):
                save(old)
        self.replace(content if packet.names() else b"")
        return xmp.caption(packet)

    def _unreadable(self, error: ValueError) -> PhotoError:
        return PhotoError(self.path, f"left as it is, as it cannot be read as XMP: {error}")


def open_sidecar(path: str) -> TextSidecar | XmpSidecar:
    return XmpSidecar(path) if path.lower().endswith(".xmp") else TextSidecar(path)
