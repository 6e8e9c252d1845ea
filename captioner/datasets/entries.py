"""One annotation or results file, whatever its format, as a list of entries."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from captioner.datasets.columns import find_columns, split_named
from captioner.datasets.tables import read_table
from captioner.errors import CaptionerError

MAX_FILE_BYTES = 2**30
MAX_CAPTION_CHARACTERS = 10_000

_CAPTION_NUMBER = re.compile(r"#\d+$")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our csv spells a name that is not UTF-8
_NOT_TEXT = re.compile("[\ud800-\udfff]")


class Entry(NamedTuple):
    """A photo, by name or id or both, and some of its captions."""

    name: str | None
    id: int | str | None
    captions: tuple[str, ...]
    split: str | None = None


def read_text(path: Path) -> str:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise CaptionerError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 30} GB")
    # File names may hold any bytes. Captions may not, which `checked_caption` sees to.
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise CaptionerError(f"{path}: not UTF-8 text; give an annotation file that is saved as UTF-8")
    return text


def parse_json(path: Path, text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line = first_line + error.lineno - 1
        raise CaptionerError(f"{path}, line {line}: not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise CaptionerError(f"{path}: not usable JSON ({error})") from error


def checked_caption(caption: object, where: str) -> str:
    if not isinstance(caption, str):
        raise CaptionerError(f"{where}: a caption must be text, not {json.dumps(caption):.40}")
    if len(caption) > MAX_CAPTION_CHARACTERS:
        raise CaptionerError(f"{where}: a caption is over the limit of {MAX_CAPTION_CHARACTERS:,} characters")
    if not caption.isascii() and _NOT_TEXT.search(caption):
        raise CaptionerError(f"{where}: not UTF-8 text; save the file as UTF-8")
    return " ".join(caption.split())


def _plain_name(name: str) -> str:
    name = _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), name.strip())
    return _CAPTION_NUMBER.sub("", name).replace("\\", "/").removeprefix("./")


def _entry(record: object, where: str) -> Entry:
    if not isinstance(record, dict):
        raise CaptionerError(f"{where}: expected a photo and its caption, not {json.dumps(record):.40}")
    values = list(record.values())
    columns = find_columns(tuple(record))
    name, photo_id, split = (values[columns[r][0]] if r in columns else None for r in ("name", "id", "split"))
    if "caption" not in columns:
        raise CaptionerError(f"{where}: has no caption or text field")
    if name in (None, "") and photo_id in (None, ""):
        raise CaptionerError(f"{where}: has no file_name or image_id")
    if not isinstance(name, str | None) or "\0" in (name or ""):
        raise CaptionerError(f"{where}: a file name must be text, not {json.dumps(name):.40}")
    if isinstance(photo_id, bool) or not isinstance(photo_id, int | str | None):
        raise CaptionerError(
            f"{where}: image_id {json.dumps(photo_id):.40} has the wrong type; use an integer or a string"
        )
    if split and not split_named(str(split)):
        raise CaptionerError(f"{where}: the split {split!r:.40} is not train, val or test")
    cells = [values[position] for position in columns["caption"]]
    captions = [caption for cell in cells for caption in (cell if isinstance(cell, list) else [cell])]
    return Entry(
        _plain_name(name) if name else None,
        None if photo_id == "" else photo_id,
        tuple(checked_caption(caption, where) for caption in captions),
        split_named(str(split)),
    )


def _coco_records(document: dict[str, Any]) -> Iterator[tuple[str, object]]:
    names: dict[object, object] = {}
    for image in document.get("images", ()):
        if names.setdefault(image["id"], image.get("file_name")) != image.get("file_name"):
            raise ValueError(f"the image id {image['id']!r} is repeated")
    for number, annotation in enumerate(document["annotations"], 1):
        photo_id = annotation["image_id"]
        if names and photo_id not in names:
            raise ValueError(f"annotation {number} has the image_id {photo_id!r}, which no image has")
        record = {"file_name": names.get(photo_id), "image_id": photo_id, "caption": annotation["caption"]}
        yield f"annotation {number}", record


def _karpathy_records(document: dict[str, Any]) -> Iterator[tuple[str, object]]:
    for number, image in enumerate(document["images"], 1):
        record = {
            "file_name": image["filename"],
            "image_id": image.get("cocoid", image.get("imgid")),
            "caption": [
                sentence.get("raw") or " ".join(sentence["tokens"]) for sentence in image["sentences"]
            ],
            "split": image.get("split"),
        }
        yield f"image {number}", record


def _json_records(path: Path, text: str) -> Iterator[tuple[str, object]]:
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*\{.*\} *\n\s*\{", text[:50_000]):
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield f"line {number}", parse_json(path, line, number)
        return
    document = parse_json(path, text)
    try:
        if isinstance(document, list):
            yield from ((f"record {number}", record) for number, record in enumerate(document, 1))
        elif "annotations" in document:
            yield from _coco_records(document)
        elif "images" in document:
            yield from _karpathy_records(document)
        else:
            yield from ((f"key {k!r:.60}", {"file_name": k, "caption": v}) for k, v in document.items())
    except KeyError as error:
        raise CaptionerError(f"{path}: not a file of captions; a record has no {error}") from error
    except (TypeError, AttributeError, ValueError) as error:
        raise CaptionerError(f"{path}: not COCO's or Karpathy's layout of captions ({error})") from error


def _typed(cell: str) -> int | str:
    """A table has no types, so plain digits in its id column are a number."""
    return int(cell) if re.fullmatch(r"(0|[1-9]\d{0,17}) *", cell) else cell.strip()


def read_entries(path: Path) -> list[Entry]:
    text = read_text(path)
    if not text.strip():
        raise CaptionerError(f"{path}: the file is empty")
    if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
        return [_entry(record, f"{path}, {place}") for place, record in _json_records(path, text)]
    entries = [_entry(record, f"{path}, {place}") for place, record in read_table(path, text)]
    return [entry._replace(id=_typed(str(entry.id))) if entry.id else entry for entry in entries]
