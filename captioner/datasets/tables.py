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
_HEADERLESS = re.compile(r'\s*"?[^\t,;|]+\.[A-Za-z]\w{1,3}(?:#\d+)?"? *([\t,;|])|\S+#\d+( )')
_FORMULA_GUARD = re.compile(r"^'(?='*\s*[=+\-@]|'*[\t\r\n])")
# One row of Flickr30k's results.csv has lost the bar between its number and its caption.
_FUSED_NUMBER = re.compile(r"\s*(\d+)\s{2,}(.*)")


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=separator != " ", strict=True))
    except csv.Error:
        return line.rstrip("\n").split(separator)


def find_layout(lines: list[str]) -> tuple[int, str, tuple[str, ...]] | None:
    """The index of the first line of data, the separator and the column titles; None for other text."""
    opening = lines[:_HEADER_WITHIN_LINES]
    for index, line in enumerate(opening):
        for separator in _SEPARATORS:
            if is_header(titles := tuple(_cells(line, separator))):
                return index + 1, separator, titles
    for index, line in enumerate(opening):
        if match := _HEADERLESS.match(line):
            return index, match[1] or match[2], ("file_name", "caption")
    return None


def _rows(path: Path, lines: list[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    if separator not in ",;":
        # Flickr's files quote nothing, so there a caption's own quotation mark must not swallow later lines.
        for number, line in enumerate(lines[start:], start + 1):
            yield number, _cells(line, separator)
        return
    reader = csv.reader(lines[start:], delimiter=separator, skipinitialspace=True, strict=True)
    number = start + 1
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num + 1
    except csv.Error as error:
        raise CaptionerError(f"{path}, line {number}: {error}; check its quotation marks") from error


def read_table(path: Path, text: str) -> Iterator[tuple[str, Record]]:
    """Each row's place in the file and its cells by title."""
    lines = [line + "\n" for line in text.split("\n")]
    layout = find_layout(lines)
    if layout is None:
        raise CaptionerError(f"{path}: found no photos and captions; use the columns file_name and caption")
    start, separator, titles = layout
    while not titles[-1].strip():
        titles = titles[:-1]
    width = len(titles)
    ends_in_caption = find_columns(titles)["caption"] == [width - 1]
    glue = f"{separator} " if separator in ",;" else separator
    keys = [title + " " * position for position, title in enumerate(titles)]  # a title may be repeated
    for number, cells in _rows(path, lines, start, separator):
        given = len(cells)
        while cells and not cells[-1].strip():
            cells.pop()
        if not cells or tuple(cells) == titles:
            continue
        if given == width - 1 and ends_in_caption and (fused := _FUSED_NUMBER.fullmatch(cells[-1])):
            cells[-1:] = fused.groups()
        elif len(cells) > width and ends_in_caption:
            cells[width - 1 :] = [glue.join(cells[width - 1 :])]
        elif len(cells) > width or given <= find_columns(titles)["caption"][0]:
            raise CaptionerError(f"{path}, line {number}: expected {width} cells, found {len(cells)}")
        cells += [""] * (width - len(cells))
        yield f"line {number}", {k: _FORMULA_GUARD.sub("", c) for k, c in zip(keys, cells, strict=True)}
