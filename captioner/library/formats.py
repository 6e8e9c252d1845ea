"""Results as text, jsonl, csv or COCO's JSON.

Every format has one line for each photo, so that a file can be added to, and mended after a cut.
"""

import csv
import hashlib
import io
import json
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from captioner.results import Caption

UNSURE_MARK = "(unsure) "
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\ufeff]")
_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


class Record(NamedTuple):
    """What resuming needs from a line. `key` is the file name as the format spells it."""

    key: str
    text: str
    unsure: bool


def encode(text: str) -> bytes:
    r"""UTF-8. A file name's stray byte becomes \udcXX, which in JSON is also the escape that restores it."""
    return text.encode(errors="backslashreplace")


def one_line(text: str) -> str:
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", encode(text).decode())


def name_hash(name: str) -> int:
    """48 bits, which a JSON reader in any language holds exactly."""
    return int.from_bytes(hashlib.blake2b(encode(name), digest_size=6).digest())


def _unguarded(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


class Format:
    """Writes and reads the lines of one file. A line is given and returned without its line end."""

    name = "text"
    head = ""
    tail = ""

    def __init__(self, n_best: int = 1) -> None:
        self.n_best = n_best
        # Once a first record has shown the file to be ours, a user's edits are read leniently.
        self._recognised = False

    def key(self, name: str) -> str:
        return name

    def line(self, name: str, caption: Caption) -> str:
        raise NotImplementedError

    def placed(self, line: str, first: bool) -> str:
        """The line as it stands in the file, line end included."""
        return f"{line}\n"

    def is_open(self, start: bytes) -> bool:
        """Whether a line that starts so goes on past a line end."""
        return False

    def parse(self, line: str, ended: bool) -> Record | None:
        """None for a line that holds no photo. ValueError if it is not ours or, unless `ended`, not whole."""
        raise NotImplementedError

    def opening(self, name: str) -> str:
        """How the photo's line starts, whatever its caption."""
        raise NotImplementedError

    def could_be_cut(self, line: str) -> bool:
        """False if a line that `parse` refused is plainly someone else's."""
        return True


class Text(Format):
    def key(self, name: str) -> str:
        return one_line(name)

    def opening(self, name: str) -> str:
        return f"{self.key(name)}\t"

    def line(self, name: str, caption: Caption) -> str:
        texts = "\t".join(one_line(each.text) for each in (caption, *caption.alternatives))
        return self.opening(name) + UNSURE_MARK * caption.unsure + texts

    def parse(self, line: str, ended: bool) -> Record:
        name, *texts = line.split("\t")
        is_sentence = line.endswith(".") or (ended and self._recognised)
        if not is_sentence or "\r" in line or len(texts) < (1 if ended else self.n_best):
            raise ValueError("not a file name, a tab and a sentence")
        self._recognised, text = True, texts[0].strip()
        return Record(name, text.removeprefix(UNSURE_MARK), text.startswith(UNSURE_MARK))

    def could_be_cut(self, line: str) -> bool:
        return not line.partition("\t")[2][:1].islower()


class Alone(Format):
    """One photo's captions, without its name."""

    def line(self, name: str, caption: Caption) -> str:
        return "\n".join(one_line(each.text) for each in (caption, *caption.alternatives))


class JsonLines(Format):
    name = "jsonl"
    text_field = "text"

    def opening(self, name: str) -> str:
        return f'{{"file_name": {json.dumps(name, ensure_ascii=False)}, '

    def fields(self, name: str, caption: Caption) -> dict[str, Any]:
        def scored(each: Caption) -> dict[str, Any]:
            return {self.text_field: each.text, "confidence": round(each.confidence, 4)}

        fields = {"file_name": name, **scored(caption), "unsure": caption.unsure}
        if self.n_best > 1:
            fields["alternatives"] = [scored(each) for each in caption.alternatives]
        return fields

    def line(self, name: str, caption: Caption) -> str:
        # Some readers end a line at U+2028 too.
        return one_line(json.dumps(self.fields(name, caption), ensure_ascii=False))

    def parse(self, line: str, ended: bool) -> Record | None:
        return self._record(json.loads(line))

    def _record(self, fields: Any) -> Record:
        match fields:
            case {"file_name": str(name), self.text_field: str(text)} if (
                self._recognised or "confidence" in fields
            ):
                self._recognised = True
                return Record(name, text, fields.get("unsure") is True)
        raise ValueError(f"not a record with file_name, {self.text_field} and confidence")

    def could_be_cut(self, line: str) -> bool:
        try:
            json.loads(line.lstrip(" ,"))
        except (ValueError, RecursionError):
            return True
        return False


class Coco(JsonLines):
    """A COCO results file. Commas lead, so that a finished line never has to change."""

    name = "coco"
    head = "[\n"
    tail = "]\n"
    text_field = "caption"

    def __init__(self, n_best: int = 1) -> None:
        super().__init__(n_best)
        self._names_by_id: dict[int, str] = {}
        self._ids_by_name: dict[str, int] = {}
        self._bracket_seen = False

    def fields(self, name: str, caption: Caption) -> dict[str, Any]:
        from captioner.datasets import coco_id  # slow to import, and only this format needs it

        number = self._ids_by_name.get(name, coco_id(name.rpartition("/")[2]))
        if number is None or self._names_by_id.setdefault(number, name) != name:
            number = 2**48 + name_hash(name)  # above any id that a COCO file name can hold
        return {"file_name": name, "image_id": number} | super().fields(name, caption)

    def placed(self, line: str, first: bool) -> str:
        return f"{' ' if first else ','}{line.lstrip(' ,')}\n"

    def parse(self, line: str, ended: bool) -> Record | None:
        if line == ("]" if self._bracket_seen else "["):
            self._bracket_seen = True
            return None
        fields = json.loads(line.lstrip(" ,"))
        record = self._record(fields)
        if not self._bracket_seen or not isinstance(number := fields.get("image_id"), int):
            raise ValueError("not a list of COCO results")
        self._names_by_id[number], self._ids_by_name[record.key] = record.key, number
        return record


class Csv(Format):
    """Follows the header that it finds, so the file may have been edited and saved in a spreadsheet."""

    name = "csv"

    def __init__(self, n_best: int = 1) -> None:
        super().__init__(n_best)
        ranked = [f"{title}_{rank}" for rank in range(2, n_best + 1) for title in ("text", "confidence")]
        # `unsure` is last because, unlike a number or a sentence, it shows when it has been cut short.
        self._titles = ["file_name", "text", "confidence", *ranked, "unsure"]
        self._separator = ","
        self._header_seen = False
        self.head = f"\ufeff{','.join(self._titles)}\n"  # without the mark, Excel garbles accents

    def key(self, name: str) -> str:
        text = encode(name).decode()
        return f"'{text}" if _FORMULA.match(text) else text

    def _row(self, cells: list[str | float]) -> str:
        row = io.StringIO()
        # Quoted, a name stays one cell in a spreadsheet that expects another separator.
        csv.writer(row, delimiter=self._separator, quoting=csv.QUOTE_NONNUMERIC).writerow(cells)
        return row.getvalue().removesuffix("\r\n")

    def opening(self, name: str) -> str:
        return self._row([self.key(name)]) + self._separator

    def line(self, name: str, caption: Caption) -> str:
        cells: dict[str, str | float] = {"file_name": self.key(name), "unsure": str(caption.unsure).lower()}
        for rank, each in enumerate((caption, *caption.alternatives), start=1):
            suffix = f"_{rank}" if rank > 1 else ""
            cells |= {f"text{suffix}": self.key(each.text), f"confidence{suffix}": round(each.confidence, 4)}
        return self._row([cells.get(title, "") for title in self._titles])

    def is_open(self, start: bytes) -> bool:
        return start.count(b'"') % 2 == 1

    def parse(self, line: str, ended: bool) -> Record | None:
        if not line.strip(',;\t" '):
            if not ended:
                raise ValueError("an unfinished row")
            return None
        if not self._header_seen:
            self._read_header(line, ended)
            return None
        cells = self._cells(line)
        row = dict(zip(self._titles, cells, strict=False))
        unsure = row.get("unsure", "false").strip().lower()
        if not ended and (len(cells) < len(self._titles) or unsure not in ("true", "false")):
            raise ValueError("an unfinished row")
        if not row.keys() >= {"file_name", "text"} or any(cells[len(self._titles) :]):
            raise ValueError(f"{len(cells)} cells under {len(self._titles)} titles")
        # A spreadsheet may have saved the name with or without its guard.
        return Record(
            self.key(_unguarded(row["file_name"])), _unguarded(row["text"]).strip(), unsure == "true"
        )

    def _cells(self, line: str) -> list[str]:
        try:
            return next(csv.reader([line], delimiter=self._separator, strict=True))
        except csv.Error as error:
            raise ValueError(str(error)) from error

    def _read_header(self, line: str, ended: bool) -> None:
        self._separator = max(",;\t", key=line.count)
        titles = [title.strip().lower() for title in self._cells(line)]
        needed = [title for title in self._titles if title != "unsure" or not ended]
        if missing := [title for title in needed if title not in titles]:
            raise ValueError(f"the header has no {missing[0]} column")
        self._titles, self._header_seen = titles, True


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


def render(format: str, results: Iterable[tuple[str, Caption]]) -> bytes:
    """A whole file of (file name, caption) pairs."""
    results = list(results)
    layout = FORMATS[format](1 + max((len(caption.alternatives) for _, caption in results), default=0))
    lines = [layout.placed(layout.line(*result), first=not index) for index, result in enumerate(results)]
    return encode(layout.head + "".join(lines) + layout.tail)
