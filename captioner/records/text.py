"""Text on its way into and out of files."""

import json
import re
from pathlib import Path

from captioner.errors import CaptionerError

MAX_FILE_BYTES = 2**30
MAX_CAPTION_CHARACTERS = 10_000

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
_NOT_TEXT = re.compile("[\ud800-\udfff]")


class LineError(ValueError):
    """A fault in a file whose name is not known here, for a caller to add it."""

    def __init__(self, index: int, cause: object) -> None:
        super().__init__(f"line {index + 1}: {cause}")
        self.index = index


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CaptionerError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 30} GB")
    # File names may hold any bytes. Captions may not, which `checked_caption` sees to.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise CaptionerError(f"{path}: not UTF-8 text; give an annotation file that is saved as UTF-8")
    return text


def is_text(text: str) -> bool:
    """False if it holds a byte that was not UTF-8."""
    return text.isascii() or not _NOT_TEXT.search(text)


def single_spaced(text: str) -> str:
    """The form in which texts are compared, since each format keeps white space in its own way."""
    return " ".join(text.split())


def checked_caption(caption: object) -> str:
    """With single spaces. ValueError if it cannot be a caption."""
    if not isinstance(caption, str):
        raise ValueError(f"a caption must be text, not {json.dumps(caption):.40}")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise ValueError(f"a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    if not is_text(caption):
        raise ValueError("not UTF-8 text; save the file as UTF-8")
    return single_spaced(caption)


def encode(text: str) -> bytes:
    r"""UTF-8. A file name's stray byte becomes \udcXX, which in JSON is also the escape that restores it."""
    return text.encode(errors="backslashreplace")


def one_line(text: str) -> str:
    if text.isprintable():
        return text
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", encode(text).decode())


def guarded(cell: str) -> str:
    """So that a spreadsheet does not run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unguarded(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
