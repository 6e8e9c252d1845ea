"""Our own files of records: text, jsonl, csv and COCO's JSON.

Every format has one line for each photo, so that a file can be added to, and mended after a cut.
"""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from captioner.records.columns import is_unsure
from captioner.records.documents import json_lines, parse_json
from captioner.records.keywords import LABEL, Keywords, is_labelled, joined, separated
from captioner.records.names import coco_id, name_hash
from captioner.records.record import UNSURE_MARK, Record
from captioner.records.tables import Table, trimmed
from captioner.records.text import LineError, encode, guarded, one_line, unguarded
from captioner.results import record_fields

Row = tuple[int, int, Record]
"""The lines that a record spans, as in a slice, and the record."""


class Format:
    """Writes and reads the lines of one file. A line is given and returned without its line end."""

    name = "text"
    head = ""
    tail = ""

    def __init__(self, n_best: int = 1, keywords: bool = False) -> None:
        self.n_best, self.keywords = n_best, keywords

    def key(self, name: str) -> str:
        """The name as it reads back."""
        return name

    def line(self, record: Record) -> str:
        raise NotImplementedError

    def opening(self, name: str) -> str:
        """How the photo's line starts, whatever its caption."""
        raise NotImplementedError

    def placed(self, line: str, first: bool) -> str:
        """The line as it stands in the file."""
        return line

    def read(self, lines: Sequence[str]) -> Iterator[Row]:
        """From lines that keep their ends. Raises LineError at the first that is not ours."""
        raise NotImplementedError

    def renamed(self, line: str, name: str) -> str:
        raise NotImplementedError

    def revised(self, line: str, record: Record) -> str:
        """The record's line, with the old one's keywords and whatever a person has added to it."""
        raise NotImplementedError

    def with_keywords(self, line: str, keywords: Keywords) -> str:
        raise NotImplementedError

    def widened(self, lines: Sequence[str]) -> list[str] | None:
        """For `read`'s lines, the same with room for keywords, if they need that and have none."""
        return None

    def notes(self, line: str) -> dict[str, Any]:
        """What a person has added to the line, and its keywords, by column."""
        return {}

    def breaks_off(self, line: str) -> bool:
        """Whether this has the shape of a line of ours whose end is missing."""
        return False


class Text(Format):
    def key(self, name: str) -> str:
        return one_line(name)

    def opening(self, name: str) -> str:
        return f"{self.key(name)}\t"

    def line(self, record: Record) -> str:
        return self.opening(str(record.name)) + "\t".join(_cells_of(record, self.keywords))

    def read(self, lines: Sequence[str]) -> Iterator[Row]:
        for index, line in enumerate(lines):
            name, tab, texts = line.partition("\t")
            if tab and name:
                text = texts.partition("\t")[0].strip()
                caption = text.removeprefix(UNSURE_MARK)
                record = Record(name, None, (caption,), None, caption != text)
                cell = self._split(line)[1]
                keywords = separated(cell.partition(":")[2]) if cell else None
                yield index, index + 1, record._replace(keywords=keywords)
            elif line.strip():
                raise LineError(index, "not a file name, a tab and a caption")

    def renamed(self, line: str, name: str) -> str:
        return self.opening(name) + line.partition("\t")[2]

    def revised(self, line: str, record: Record) -> str:
        cells = [*_cells_of(record, keywords=False), *filter(None, [self._split(line)[1]])]
        return self.opening(str(record.name)) + "\t".join(cells)

    def with_keywords(self, line: str, keywords: Keywords) -> str:
        return "\t".join([*self._split(line)[0], _labelled(keywords)])

    def notes(self, line: str) -> dict[str, Any]:
        cells, keywords = self._split(line)
        notes = {f"column {number}": cell for number, cell in enumerate(cells[2:], 3)}
        return {title: cell for title, cell in (notes | {"keywords": keywords}).items() if cell}

    @staticmethod
    def _split(line: str) -> tuple[list[str], str]:
        """The other cells, and the one with the keywords if there is one."""
        cells = line.split("\t")
        index = next((index for index in range(2, len(cells)) if is_labelled(cells[index])), None)
        return cells, "" if index is None else cells.pop(index)


class Alone(Format):
    """One photo's captions, without its name."""

    def line(self, record: Record) -> str:
        return "\n".join(_cells_of(record, self.keywords))


def _cells_of(record: Record, keywords: bool) -> list[str]:
    texts = [(UNSURE_MARK if record.unsure else "") + record.text, *(text for text, _ in record.alternatives)]
    return [*map(one_line, texts), *([_labelled(record.keywords or ())] if keywords else [])]


def _labelled(keywords: Keywords) -> str:
    return one_line(f"{LABEL} {joined(keywords)}".rstrip())


class JsonLines(Format):
    name = "jsonl"
    text_field = "text"
    _identity_fields: tuple[str, ...] = ("file_name",)

    def opening(self, name: str) -> str:
        return f"{_dumped({'file_name': name})[:-1]}, "

    def line(self, record: Record) -> str:
        return _dumped(self._fields(record))

    def read(self, lines: Sequence[str]) -> Iterator[Row]:
        return self._rows(json_lines(lines, json.JSONDecoder().decode))

    def renamed(self, line: str, name: str) -> str:
        return _dumped(_loaded(line) | self._identity(name))

    def revised(self, line: str, record: Record) -> str:
        fields = {key: value for key, value in self._fields(record).items() if key != "keywords"}
        return _dumped(fields | self.notes(line))

    def with_keywords(self, line: str, keywords: Keywords) -> str:
        return _dumped(_loaded(line) | {"keywords": list(keywords)})

    def notes(self, line: str) -> dict[str, Any]:
        ours = {*self._identity_fields, self.text_field, "confidence", "unsure", "alternatives"}
        return {key: value for key, value in _loaded(line).items() if key not in ours}

    def breaks_off(self, line: str) -> bool:
        line = line.lstrip(" ,")
        is_open = not line.endswith("}") or line.count("{") > line.count("}")
        return line.startswith('{"file_name": "') and is_open and "\n" not in line

    def _identity(self, name: str) -> dict[str, Any]:
        return {"file_name": name}

    def _fields(self, record: Record) -> dict[str, Any]:
        return self._identity(str(record.name)) | record_fields(
            text=record.text,
            confidence=record.confidence,
            unsure=record.unsure,
            alternatives=record.alternatives if self.n_best > 1 else None,
            keywords=(record.keywords or ()) if self.keywords else None,
            text_field=self.text_field,
        )

    def _rows(self, values: Iterable[tuple[int, Any]]) -> Iterator[Row]:
        recognised = False  # once a first record has shown the file to be ours, edits are read leniently
        for index, fields in values:
            try:
                name, text = fields["file_name"], fields[self.text_field]
                recognised = recognised or "confidence" in fields
                if not (recognised and isinstance(name, str) and isinstance(text, str)):
                    raise TypeError
                unsure, keywords = is_unsure(fields.get("unsure")), _listed(fields.get("keywords"))
                record = Record(name, fields.get("image_id"), (text,), None, unsure, keywords=keywords)
            except (TypeError, KeyError) as error:
                raise LineError(
                    index, f"not a record with file_name, {self.text_field} and confidence"
                ) from error
            except ValueError as error:
                raise LineError(index, error) from error
            yield index, index + 1, record


def _listed(keywords: object) -> Keywords | None:
    """A person may type them as one text."""
    if isinstance(keywords, list):
        return tuple(filter(None, (str(each).strip() for each in keywords if each is not None)))
    return None if keywords is None else separated(str(keywords))


def _dumped(fields: dict[str, Any]) -> str:
    return one_line(json.dumps(fields, ensure_ascii=False))  # some readers end a line at U+2028 too


def _loaded(line: str) -> dict[str, Any]:
    return dict(parse_json(line.lstrip(" ,")))


class Coco(JsonLines):
    """A COCO results file. Commas lead, so that a finished line never has to change."""

    name = "coco"
    head = "[\n"
    tail = "]\n"
    text_field = "caption"
    _identity_fields = ("file_name", "image_id")

    def __init__(self, n_best: int = 1, keywords: bool = False) -> None:
        super().__init__(n_best, keywords)
        self._names_by_id: dict[int, str] = {}
        self._ids_by_name: dict[str, int] = {}

    def placed(self, line: str, first: bool) -> str:
        return f"{' ' if first else ','}{line.lstrip(' ,')}"

    def read(self, lines: Sequence[str]) -> Iterator[Row]:
        bare = [line.strip().lstrip(" ,") for line in lines]
        filled = [index for index, line in enumerate(bare) if line]
        if filled and bare[filled[0]] != "[":
            raise LineError(filled[0], "not a list of COCO results with one on each line")
        for index in {*filled[:1], *(last for last in filled[-1:] if bare[last] == "]")}:
            bare[index] = ""
        for row in super().read(bare):
            index, _, record = row
            if not isinstance(record.id, int):
                raise LineError(index, "image_id is not an integer")
            self._names_by_id[record.id], self._ids_by_name[str(record.name)] = str(record.name), record.id
            yield row

    def _identity(self, name: str) -> dict[str, Any]:
        number = self._ids_by_name.get(name, coco_id(name))
        if number is None or self._names_by_id.setdefault(number, name) != name:
            number = 2**48 + name_hash(name)  # above any id that a COCO file name can hold
        return {"file_name": name, "image_id": number}


class Csv(Format):
    """Follows the header that it finds, so the file may have been edited and saved in a spreadsheet."""

    name = "csv"

    def __init__(self, n_best: int = 1, keywords: bool = False) -> None:
        super().__init__(n_best, keywords)
        ranked = [f"{title}_{rank}" for rank in range(2, n_best + 1) for title in ("text", "confidence")]
        # `unsure` is last because, unlike a number or a sentence, it shows when it has been cut short.
        self._titles = [
            "file_name",
            "text",
            "confidence",
            *ranked,
            *(["keywords"] if keywords else []),
            "unsure",
        ]
        self._separator = ","
        self.head = f"\ufeff{','.join(self._titles)}\n"  # without the mark, Excel garbles accents

    def key(self, name: str) -> str:
        return name if name.isascii() else encode(name).decode()

    def opening(self, name: str) -> str:
        before: list[str | float] = [""] * self._titles.index("file_name")
        return self._joined([*before, guarded(self.key(name))]) + self._separator

    def line(self, record: Record) -> str:
        line = self.revised("", record)
        return self.with_keywords(line, record.keywords or ()) if self.keywords else line

    def read(self, lines: Sequence[str]) -> Iterator[Row]:
        table = self._table(lines)
        titles, width = self._titles, len(self._titles)
        name, text = titles.index("file_name"), titles.index("text")
        unsure = titles.index("unsure") if "unsure" in titles else None
        keywords = titles.index("keywords") if "keywords" in titles else None
        for start, end, cells in table.rows(trim=False):
            if len(cells) != width:
                if len(trimmed(cells)) > width:  # an unquoted comma would have moved the cells after it
                    raise LineError(start, f"{len(cells)} cells under {width} titles")
                cells += [""] * (width - len(cells))
            try:
                flag = unsure is not None and is_unsure(cells[unsure])
            except ValueError as error:
                raise LineError(start, error) from error
            if cells[name].strip():  # a spreadsheet may have saved a cell with or without its guard
                words = None if keywords is None else separated(unguarded(cells[keywords]))
                caption = unguarded(cells[text])
                yield start, end, Record(unguarded(cells[name]), None, (caption,), None, flag, keywords=words)

    def renamed(self, line: str, name: str) -> str:
        return self._with(line, {"file_name": guarded(self.key(name))})

    def revised(self, line: str, record: Record) -> str:
        cells: dict[str, str | float] = {title: "" for title in self._titles if self._is_ours(title)}
        cells |= {"file_name": guarded(self.key(str(record.name))), "unsure": str(record.unsure).lower()}
        for rank, (text, confidence) in enumerate(
            ((record.text, record.confidence), *record.alternatives), 1
        ):
            suffix = f"_{rank}" if rank > 1 else ""
            cells[f"text{suffix}"] = guarded(self.key(text))
            cells[f"confidence{suffix}"] = "" if confidence is None else confidence
        return self._with(line, cells)

    def with_keywords(self, line: str, keywords: Keywords) -> str:
        return self._with(line, {"keywords": guarded(self.key(joined(keywords)))})

    def widened(self, lines: Sequence[str]) -> list[str] | None:
        if not self.keywords or "keywords" in self._titles:
            return None
        table, widened = self._table(lines), list(lines)
        column = len(self._titles) - (self._titles[-1] == "unsure")
        header = table.start - 1
        for start, end, cells in [(header, header + 1, self._cells(lines[header])), *table.rows(trim=False)]:
            if trimmed(cells):
                cells += [""] * (column - len(cells))
                cells.insert(column, "keywords" if start == header else "")
                line = (
                    self._joined(cells, csv.QUOTE_MINIMAL) if start == header else self._joined(_typed(cells))
                )
                ending = lines[end - 1].removeprefix(lines[end - 1].rstrip("\r\n"))
                widened[start:end] = [line + ending, *[""] * (end - start - 1)]
        return widened

    def notes(self, line: str) -> dict[str, Any]:
        cells = zip(self._titles, self._cells(line), strict=False)
        return {title: cell for title, cell in cells if cell and not self._is_ours(title)}

    def breaks_off(self, line: str) -> bool:
        cell, separator = r'"(?:[^"]|"")*+"', re.escape(self._separator)
        # Inside the caption, or from the confidence up to the last quotation mark.
        rest = rf'"(?:[^"\n]|"")*+|{cell}{separator}(?:[\d.]+{separator}{cell}{separator})*'
        last = rf'(?:{separator}(?:"[^"\n]*)?)?'
        if self._titles[-2:] == ["keywords", "unsure"]:
            last = rf"(?:{separator}{cell})?{last}"
        return bool(re.fullmatch(rf"{cell}{separator}(?:{rest}[\d.]+{last})", line))

    @staticmethod
    def _is_ours(title: str) -> bool:
        return bool(re.fullmatch(r"file_name|unsure|(text|confidence)(_\d+)?", title))

    def _table(self, lines: Sequence[str]) -> Table:
        try:
            table = Table(lines)
        except ValueError as error:
            raise LineError(0, "no header with file_name and text") from error
        titles = [re.sub(r"[ -]", "_", title.strip().lower()) for title in table.header or ()]
        if missing := [title for title in self._titles[:-1] if title not in (*titles, "keywords")]:
            raise LineError(max(table.start - 1, 0), f"the header has no {missing[0]} column")
        # A second column with one of our titles is a person's.
        self._titles = [f"{t} again" if t in titles[:i] else t for i, t in enumerate(titles)]
        self._separator = table.separator
        return table

    def _cells(self, line: str) -> list[str]:
        return next(csv.reader([line], delimiter=self._separator), [])

    def _with(self, line: str, changed: dict[str, str | float]) -> str:
        old = _typed(self._cells(line))
        old += [""] * (len(self._titles) - len(old))
        new = [changed.get(title, cell) for title, cell in zip(self._titles, old, strict=False)]
        return self._joined([*new, *old[len(new) :]])

    def _joined(self, cells: Sequence[str | float], quoting: Literal[0, 2] = csv.QUOTE_NONNUMERIC) -> str:
        row = io.StringIO()
        # Quoted, a name stays one cell in a spreadsheet that expects another separator.
        csv.writer(row, delimiter=self._separator, quoting=quoting).writerow(cells)
        return row.getvalue().removesuffix("\r\n")


def _typed(cells: list[str]) -> list[str | float]:
    """A confidence is written without quotation marks, and stays so."""
    return [float(cell) if re.fullmatch(r"[01]\.(0|\d{0,3}[1-9])", cell) else cell for cell in cells]


FORMATS: dict[str, type[Format]] = {layout.name: layout for layout in (Text, JsonLines, Csv, Coco)}
FORMATS_BY_SUFFIX = {
    "": "text",
    ".txt": "text",
    ".tsv": "text",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".json": "coco",
}


def render(format: str, records: Iterable[Record]) -> bytes:
    """A whole file."""
    records = list(records)
    layout = FORMATS[format](1 + max((len(record.alternatives) for record in records), default=0))
    lines = [
        f"{layout.placed(layout.line(record), first=not index)}\n" for index, record in enumerate(records)
    ]
    return encode(layout.head + "".join(lines) + layout.tail)
