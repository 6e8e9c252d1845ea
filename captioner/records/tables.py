"""Delimited text as people save it: any separator, with or without a header."""

import ast
import csv
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from captioner.records.columns import find_columns, is_header
from captioner.records.keywords import is_labelled
from captioner.records.record import UNSURE_MARK
from captioner.records.text import LineError, unguarded

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 30
_HEADER_CHARACTERS = 2000
_REMEDY = "use the columns file_name and caption"
_SUFFIX = r"\.[A-Za-z]\w{1,3}(?:#\d+)?"
_FLAG_OR_NUMBER = re.compile(r"^[^,;\t|]*[,;\t|]\s*(?:true|false|[-+\d.]+)\s*$", re.IGNORECASE)
_HEADERLESS = re.compile(
    rf'(?:[^\t]+{_SUFFIX}(?=\t)|"[^"]+{_SUFFIX}"|[^\t,;|]+{_SUFFIX}) *([\t,;|])|\S+#\d+( )'
)
# One row of Flickr30k's results.csv has lost the bar between its number and its caption.
_FUSED_NUMBER = re.compile(r"\s*(\d+)\s{2,}(.*)")
_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')"""
# NumPy prints a list without commas, which Python's own parser would run together into one caption.
_LIST = re.compile(rf"\[\s*+(?:{_STRING}\s*+,?\s*+)*+\]|\(\s*+(?:{_STRING}\s*+,\s*+)++(?:{_STRING}\s*+)?\)")
# Also a list of records or of NumPy's strings, a set, a dictionary, and NumPy's, R's and PostgreSQL's arrays.
_LIST_OPENING = re.compile(r"""(?:(?:"?\[|\{|c\(|(?:np\.str_|array)\()\s*+)++[bu]?\\?["']""")


class Table:
    """Raises ValueError if the lines, which keep their ends, hold no photos and captions."""

    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self.start, self.separator, self.header = _layout(lines)
        """The index of the first line of data, and the header's titles if there is one."""

    def rows(self, trim: bool = True) -> Iterator[tuple[int, int, list[str]]]:
        """The lines that each row spans, as in a slice, and its cells. `trim` drops their leading spaces."""
        data = islice(self._lines, self.start, None)
        reader = csv.reader(data, delimiter=self.separator, skipinitialspace=trim, strict=True)
        start = self.start
        try:
            for cells in reader:
                yield start, (start := self.start + reader.line_num), cells
        except csv.Error as error:
            raise LineError(start, f"{error}; check its quotation marks") from error

    def _loose_rows(self) -> list[tuple[int, int, list[str]]]:
        """Flickr's files quote nothing, so a caption's own quotation mark must not swallow later lines."""
        if self.separator in ",;":
            return list(self.rows())
        if self.header and "comment_number" not in self.header:
            with suppress(LineError):
                return list(self.rows())
        numbered = islice(enumerate(self._lines), self.start, None)
        return [(index, index + 1, _cells(line, self.separator)) for index, line in numbered]

    def fields(self) -> Iterator[tuple[int, dict[str, object]]]:
        """The index of each row's first line, and its cells by title."""
        titles, separator = self.header or ("file_name", "caption"), self.separator
        width, captions = len(titles), find_columns(titles)["caption"]
        keys = [title + " " * position for position, title in enumerate(titles)]  # a title may be repeated
        for index, _, row in self._loose_rows():
            cells = trimmed(row)
            if not cells or tuple(cells) == titles:
                continue
            if not self.header and len(cells) > width and is_labelled(cells[-1]):  # our text format
                cells.pop()
            lacks_bar = "comment_number" in titles and len(cells) == width - 1
            if lacks_bar and (fused := _FUSED_NUMBER.fullmatch(cells[-1])):
                cells[-1:] = fused.groups()
            elif len(cells) > width and captions == [width - 1]:  # a last caption's separators, left unquoted
                if not self.header and separator != " " and (separator in "\t|" or cells[1].isdigit()):
                    raise LineError(index, f"more than a name and a caption; {_REMEDY}")
                cells[width - 1 :] = [f"{separator} ".join(cells[width - 1 :])]
            elif len(cells) > width or len(row) <= captions[0]:
                raise LineError(index, f"expected {width} cells, found {len(cells)}")
            cells = [unguarded(cell) for cell in cells] + [""] * (width - len(cells))
            fields: dict[str, object] = dict(zip(keys, cells, strict=True))
            if not self.header and cells[1].startswith(UNSURE_MARK):
                fields |= {keys[1]: cells[1].removeprefix(UNSURE_MARK), "unsure": True}
            yield index, fields


def listed(cell: object) -> list[object]:
    """The captions in a cell, which may be a list as JSON, Python or NumPy prints one."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    text = cell.strip()
    if _LIST.fullmatch(text):
        return [_unquoted(string) for string in re.findall(_STRING, text)]
    if _LIST_OPENING.match(text):
        raise ValueError(f'{text!r:.40} starts like a list but is not one; write it as ["A.", "B."]')
    return [cell]


def _unquoted(string: str) -> object:
    with suppress(ValueError):
        return json.loads(string, strict=False)
    try:
        return ast.literal_eval(string.replace("\n", " "))
    except SyntaxError as error:
        raise ValueError(f"the caption {string:.40} has a wrong backslash escape") from error


def trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " ", strict=True))
    except csv.Error:
        return line.rstrip("\r\n").split(separator)


def _layout(lines: Sequence[str]) -> tuple[int, str, tuple[str, ...] | None]:
    opening = [line[:_HEADER_CHARACTERS] for line in lines[:_HEADER_WITHIN_LINES]]
    for index, line in enumerate(opening):
        for separator in _SEPARATORS:
            if is_header(titles := tuple(trimmed(_cells(line, separator)))):
                return index + 1, separator, titles
    for index, line in enumerate(opening):
        if match := _HEADERLESS.match(line):
            separator = match[1] or match[2]
            if index and all(_FLAG_OR_NUMBER.search(row) for row in opening[index:] if row.strip()):
                break  # under a header that we do not know, such as filename,score
            # A wider header that we do not know leaves open which column holds the captions.
            if not match[1] or all(len(trimmed(_cells(above, separator))) < 3 for above in opening[:index]):
                return index, separator, None
            break
    raise ValueError(f"found no photos and captions; {_REMEDY}")
