"""Delimited text as people save it: any separator, with or without a header."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from captioner.datasets.columns import find_columns, is_header
from captioner.errors import CaptionerError

Record = dict[str, object]

_SEPARATORS = ",\t;|"
_HEADER_WITHIN_LINES = 30
_HEADER_CHARACTERS = 2000
_REMEDY = "use the columns file_name and caption"
_SUFFIX = r"\.[A-Za-z]\w{1,3}(?:#\d+)?"
_HEADERLESS = re.compile(
    rf'(?:[^\t]+{_SUFFIX}(?=\t)|"[^"]+{_SUFFIX}"|[^\t,;|]+{_SUFFIX}) *([\t,;|])|\S+#\d+( )'
)
_FORMULA_GUARD = re.compile(r"^'(?='*\s*[=+\-@]|'*[\t\r\n])")
# One row of Flickr30k's results.csv has lost the bar between its number and its caption.
_FUSED_NUMBER = re.compile(r"\s*(\d+)\s{2,}(.*)")


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " ", strict=True))
    except csv.Error:
        return line.rstrip("\n").split(separator)


def _trimmed(cells: list[str]) -> list[str]:
    """Without the empty cells that spreadsheets leave at the end of a row."""
    end = len(cells)
    while end and not cells[end - 1].strip():
        end -= 1
    return cells[:end]


def _layout(path: Path, lines: list[str]) -> tuple[int, str, tuple[str, ...] | None]:
    """The index of the first line of data, the separator, and the header's titles if it has one."""
    opening = [line[:_HEADER_CHARACTERS] for line in lines[:_HEADER_WITHIN_LINES]]
    for index, line in enumerate(opening):
        for separator in _SEPARATORS:
            if is_header(titles := tuple(_trimmed(_cells(line, separator)))):
                return index + 1, separator, titles
    for index, line in enumerate(opening):
        if match := _HEADERLESS.match(line):
            separator = match[1] or match[2]
            # A wider header that we do not know leaves open which column holds the captions.
            if not match[1] or all(len(_trimmed(_cells(above, separator))) < 3 for above in opening[:index]):
                return index, separator, None
            break
    raise CaptionerError(f"{path}: found no photos and captions; {_REMEDY}")


def _rows(
    path: Path, lines: list[str], start: int, separator: str, quoted: bool
) -> list[tuple[int, list[str]]]:
    """Each row with its line number. Only in a `quoted` file may a cell run over several lines."""
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    rows, number = [], start + 1
    try:
        if quoted:
            for cells in reader:
                rows.append((number, cells))
                number = start + reader.line_num + 1
            return rows
    except csv.Error as error:
        if separator in ",;":
            raise CaptionerError(f"{path}, line {number}: {error}; check its quotation marks") from error
    return [(number, _cells(line, separator)) for number, line in enumerate(lines[start:], start + 1)]


def read_table(path: Path, text: str) -> Iterator[tuple[str, Record]]:
    """Each row's place in the file and its cells by title."""
    lines = [line + "\n" for line in text.split("\n")]
    start, separator, header = _layout(path, lines)
    titles = header or ("file_name", "caption")
    width, captions = len(titles), find_columns(titles)["caption"]
    # Flickr's files quote nothing, so there a caption's own quotation mark must not swallow later lines.
    flickr30k = "comment_number" in titles
    quoted = separator in ",;" or not (header is None or flickr30k)
    keys = [title + " " * position for position, title in enumerate(titles)]  # a title may be repeated
    for number, row in _rows(path, lines, start, separator, quoted):
        cells = _trimmed(row)
        if not cells or tuple(cells) == titles:
            continue
        if flickr30k and len(cells) == width - 1 and (fused := _FUSED_NUMBER.fullmatch(cells[-1])):
            cells[-1:] = fused.groups()
        elif len(cells) > width and captions == [width - 1]:  # a last caption's separators, left unquoted
            if not header and separator != " " and (separator in "\t|" or cells[1].isdigit()):
                raise CaptionerError(f"{path}, line {number}: more than a name and a caption; {_REMEDY}")
            cells[width - 1 :] = [f"{separator} ".join(cells[width - 1 :])]
        elif len(cells) > width or len(row) <= captions[0]:
            raise CaptionerError(f"{path}, line {number}: expected {width} cells, found {len(cells)}")
        cells += [""] * (width - len(cells))
        if not header:
            cells[1] = cells[1].removeprefix(
                "(unsure) "
            )  # our text format's mark, which is no part of the caption
        yield f"line {number}", {k: _FORMULA_GUARD.sub("", c) for k, c in zip(keys, cells, strict=True)}
