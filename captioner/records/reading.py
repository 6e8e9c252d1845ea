"""One annotation or results file, whoever wrote it and whatever its format, as a list of records."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from captioner.errors import CaptionerError
from captioner.records.columns import domain_named, find_columns, is_unsure, split_named
from captioner.records.documents import Placed, json_document, json_lines, parse_json
from captioner.records.record import Record
from captioner.records.tables import Table, listed
from captioner.records.text import LineError, checked_caption, read_text

_CAPTION_NUMBER = re.compile(r"#\d+$")
_ESCAPED_BYTE = re.compile(r"\\u(dc[89a-f][0-9a-f])")  # how our csv spells a name that is not UTF-8


def read_records(path: Path) -> list[Record]:
    return list(each_record(path))


def each_record(path: Path) -> Iterator[Record]:
    """For a caller that need not hold them all."""
    with naming(path):
        text = read_text(path)
        if not text or text.isspace():
            raise CaptionerError(f"{path}: the file is empty")
        if path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\[\s*)?\{\s*"', text):
            yield from _records(path, _json(path, text))
        else:
            table = Table([f"{line}\n" for line in text.split("\n")])
            for record in _records(path, _by_line(table.fields())):
                yield record._replace(id=_typed(str(record.id))) if record.id else record


def read_json(path: Path) -> Any:
    with naming(path):
        return parse_json(read_text(path))


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Puts the file's name to a fault in its content."""
    try:
        yield
    except MemoryError:
        raise CaptionerError(f"{path}: too little memory to read it; free some, or split the file") from None
    except ValueError as error:
        raise CaptionerError(f"{path}{',' if isinstance(error, LineError) else ':'} {error}") from error


def _json(path: Path, text: str) -> Placed:
    if path.suffix.lower() in (".jsonl", ".ndjson") or re.match(r"\s*\{.*\} *\n\s*\{", text[:50_000]):
        return _by_line(json_lines(text.split("\n")))
    return json_document(text)


def _by_line(indexed: Iterator[tuple[int, object]]) -> Placed:
    return ((f"line {index + 1}", fields) for index, fields in indexed)


def _records(path: Path, placed: Placed) -> Iterator[Record]:
    for place, fields in placed:
        try:
            yield _record(fields)
        except ValueError as error:
            raise CaptionerError(f"{path}, {place}: {error}") from error


def _record(fields: object) -> Record:
    if not isinstance(fields, dict):
        raise ValueError(f"expected a photo and its caption, not {json.dumps(fields):.40}")
    values = list(fields.values())
    columns = find_columns(tuple(fields))
    name, photo_id, split = (values[columns[r][0]] if r in columns else None for r in ("name", "id", "split"))
    if "caption" not in columns:
        raise ValueError("has no caption or text field")
    if name in (None, "") and photo_id in (None, ""):
        raise ValueError("has no file_name or image_id")
    if not isinstance(name, str | None) or "\0" in (name or ""):
        raise ValueError(f"a file name must be text, not {json.dumps(name):.40}")
    if isinstance(photo_id, bool) or not isinstance(photo_id, int | str | None):
        raise ValueError(
            f"image_id {json.dumps(photo_id):.40} has the wrong type; use an integer or a string"
        )
    if split and not split_named(str(split)):
        raise ValueError(f"the split {split!r:.40} is not train, val or test")
    unfit = "rejected" in columns and is_unsure(values[columns["rejected"][0]])
    texts = [] if unfit else [each for position in columns["caption"] for each in listed(values[position])]
    return Record(
        _plain_name(name) if name else None,
        None if photo_id == "" else photo_id,
        tuple(map(checked_caption, texts)),
        split_named(str(split)),
        "unsure" in columns and is_unsure(values[columns["unsure"][0]]),
        domain=domain_named(fields["domain"]) if fields.get("domain") else None,
        is_copied="confidence" in columns and values[columns["confidence"][0]] in (None, ""),
    )


def _plain_name(name: str) -> str:
    name = _ESCAPED_BYTE.sub(lambda match: chr(int(match[1], 16)), name.strip())
    return _CAPTION_NUMBER.sub("", name).replace("\\", "/").removeprefix("./")


def _typed(cell: str) -> int | str:
    """A table has no types, so plain digits in its id column are a number."""
    return int(cell) if re.fullmatch(r"(0|[1-9]\d{0,17}) *", cell) else cell.strip()
