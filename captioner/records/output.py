"""Where records go: a stream, or a file that people edit too and that survives any interruption."""

import io
import os
import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TextIO

from captioner.errors import CaptionerError, UsageError
from captioner.images import PHOTO_SUFFIXES
from captioner.io.files import changed_at, replacing
from captioner.io.paths import split_suffix
from captioner.records.formats import Format, Row
from captioner.records.record import Record
from captioner.records.text import LineError, encode, is_text

SYNC_SECONDS = 5
_BYTE_ORDER_MARK = "\ufeff"
_LINE_ENDS = "\r\n"


class Stream:
    """Such as stdout. It remembers nothing, so every photo is new to it."""

    def __init__(self, layout: Format, file: TextIO) -> None:
        self.layout, self._file = layout, file
        self._started = False

    def write(self, record: Record) -> None:
        self._put(f"{self.layout.placed(self.layout.line(record), first=not self._started)}\n")

    def finish(self) -> None:
        self._put(self.layout.tail)

    def _put(self, text: str) -> None:
        self._file.write(encode(text if self._started else self.layout.head + text).decode())
        self._file.flush()
        self._started = True


def open_stream(layout: Format, path: Path | None, held: ExitStack) -> Stream | None:
    """stdout without a path. None for a regular file, or for one that is yet to be made."""
    if path is None:
        return Stream(layout, sys.stdout)
    if path.exists() and not path.is_file():  # a pipe or a device
        return Stream(layout, held.enter_context(path.open("w", encoding="utf-8", newline="")))
    return None


@contextmanager
def locked(output: Path) -> Iterator[None]:
    """Refuses a second run on the same file."""
    from filelock import FileLock, Timeout  # slow to import, and captioning one photo does not need it

    path = output.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = path.with_name(f".{path.name}.lock")
    with ExitStack() as held:
        try:
            held.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise CaptionerError(
                f"{output}: another run is writing to it; give each run or shard its own --output"
            ) from None
        except OSError as error:
            raise unwritable(output, error) from error
        held.callback(_remove, lock)
        yield


class OutputFile:
    """A context manager. The file is not touched until there is something to write.

    A new line is added at once. A changed one waits for `flush`, which replaces the whole file in one step.
    """

    def __init__(self, layout: Format, path: Path) -> None:
        self.layout, self.path = layout, path.resolve()
        self.records: dict[str, Record] = {}
        """By the format's key. Of several for one photo, the last."""
        self.repeats: dict[str, list[tuple[str, Record]]] = {}
        """The others, with their lines."""
        self.changed_at = 0
        """When the file was last saved before this run, in nanoseconds."""
        self.doubtful_end = ""
        """A last line without its end, or all from the first faulty line on. See `drop_end` and `check`."""
        self.was_widened = False
        """This run has added the column for keywords, so no cell in it has been emptied by a person."""
        self._shown = path
        self._lines: list[str] = []
        self._rows: dict[str, Row] = {}
        self._mark = ""
        self._fault: LineError | None = None
        self._doubtful_from = 0
        self._written: dict[str, str] = {}  # lines that are newer than `_rows`
        self._changes: dict[str, tuple[str, str | None]] = {}  # a line in the file, and its successor
        self._size = 0  # in bytes, of `_lines`
        self._end = 0  # in bytes, of the last line that is not the tail
        self._stamp: tuple[int, int, int] | None = None
        self._whole = self._ended = self._empty = True
        self._synced = time.monotonic()
        self._held = ExitStack()

    def __enter__(self) -> "OutputFile":
        with ExitStack() as held:
            held.enter_context(locked(self._shown))
            self._read()
            self.changed_at = self._stamp[2] if self._stamp else 0
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._held.close()

    @property
    def is_faulty(self) -> bool:
        return self._fault is not None

    def is_waiting(self, key: str) -> bool:
        """Whether the photo's line is yet to be flushed."""
        return key in self._changes

    def drop_end(self) -> None:
        """Forget `doubtful_end`, which the next write then covers."""
        self._size -= _byte_count(self._lines[self._doubtful_from :])
        self._parse(self._lines[: self._doubtful_from])
        self._whole = False

    def check(self, names: Iterable[str] = ()) -> None:
        """Refuse a file that is faulty or someone else's. `names` are photos that it may hold."""
        cause: object = self._fault
        if (
            not cause
            and self.records
            and not any(split_suffix(key)[1] in PHOTO_SUFFIXES for key in self.records)
        ):
            cause = (
                None if any(self.layout.key(name) in self.records for name in names) else "it names no photo"
            )
        if cause:
            raise UsageError(
                f"{self._shown}: cannot be added to as captioner's {self.layout.name} output ({cause});"
                " it was left as it is, so mend it or choose another --output"
            )

    def widen(self) -> None:
        """Make room for keywords, in a file that `check` has passed."""
        if self._lines and (lines := self.layout.widened(self._lines)):
            self._replace([self._mark, *lines])
            self.was_widened = True

    def line(self, key: str) -> str:
        return self._written[key] if key in self._written else self._line(self._rows[key])

    def put(self, key: str, line: str, record: Record) -> None:
        """Add the photo's line, or have it replace all that the photo has."""
        if key in self.records or key in self._changes:
            self._change(key, line)
        else:
            self._follow_edits()
            if key in self.records:
                return  # someone has just typed it
            self._append(f"{self.layout.placed(line, first=self._empty)}\n")
            self._empty = False
        self.records[key], self._written[key] = record, line

    def remove(self, key: str) -> None:
        self._change(key, None)
        del self.records[key]

    def flush(self) -> None:
        """A line that someone has edited since it was read stays as they left it."""
        if not self._changes:
            return
        changes, self._changes = self._changes, {}
        self._follow_edits(always=True)
        changes = {key: each for key, each in changes.items() if key in self._rows and self._is(key, each[0])}
        pieces, position, first = [self._mark], 0, True
        for row in self.layout.read(self._lines):
            (start, end, record), line = row, self._line(row)
            pieces += self._lines[position:start]
            position, key, ending = end, str(record.name), self._ending(end)
            new = changes[key][1] if key in changes else line
            if new is not None and (key not in changes or row == self._rows[key]):
                pieces.append(self.layout.placed(new, first) + ending)
                first = False
        self._replace([*pieces, *self._lines[position:]])

    def _replace(self, pieces: list[str]) -> None:
        with self._reporting(), replacing(self.path) as partial, partial.open("wb") as file:
            file.write(encode("".join(pieces)))
            file.flush()
            os.fsync(file.fileno())
            shutil.copymode(self.path, partial)
        self._read()

    def finish(self) -> None:
        self.flush()
        if self._written or not self._whole:
            self._follow_edits()
            self._append("", sync=True)

    def _line(self, row: Row) -> str:
        return "".join(self._lines[row[0] : row[1]]).rstrip(_LINE_ENDS)

    def _ending(self, end: int) -> str:
        last = self._lines[end - 1]
        return last[len(last.rstrip(_LINE_ENDS)) :] or "\n"

    def _is(self, key: str, line: str) -> bool:
        return self.layout.placed(self.line(key), True) == self.layout.placed(line, True)

    def _change(self, key: str, line: str | None) -> None:
        self._changes[key] = (self._changes[key][0] if key in self._changes else self.line(key), line)

    def _follow_edits(self, always: bool = False) -> None:
        """A long run leaves time to open the file, correct it and save it."""
        if always or self._stamp != _stamp(self.path):
            known = list(self.records)
            self._read()
            self.check(known)

    def _append(self, text: str, sync: bool = False) -> None:
        """The tail follows every line and is written over by the next, so the file is always whole."""
        content = encode(("" if self._ended else "\n") + text if self._end else self.layout.head + text)
        with self._reporting():
            try:
                self._write_at_end(content, sync or time.monotonic() > self._synced + SYNC_SECONDS)
            except OSError:
                self._whole = False
                with suppress(OSError):  # taking back half a line needs no room
                    self._write_at_end(b"", sync=False)
                raise
        self._end += len(content)
        self._stamp, self._ended, self._whole = _stamp(self.path), True, True

    def _write_at_end(self, content: bytes, sync: bool) -> None:
        self.path.touch()
        with self.path.open("r+b") as file:
            if not self._whole:
                file.truncate(self._end)
            file.seek(self._end)
            file.write(content + encode(self.layout.tail if self._end or content else ""))
            if sync:
                file.flush()
                os.fsync(file.fileno())
                self._synced = time.monotonic()

    def _read(self) -> None:
        self._stamp = _stamp(self.path)
        content = self.path.read_bytes() if self._stamp else b""
        kept = content.rstrip(b"\0")  # a power cut can leave zeros where the last writes were
        if encode(self.layout.head)[:-1].startswith(kept):
            kept = b""
        text = kept.decode(errors="surrogateescape")
        self._mark, self._size = _BYTE_ORDER_MARK if text.startswith(_BYTE_ORDER_MARK) else "", len(kept)
        self._parse(list(io.StringIO(text.removeprefix(_BYTE_ORDER_MARK), newline="")))
        self._whole = self._whole and kept == content

    def _parse(self, lines: list[str]) -> None:
        rows: dict[str, Row] = {}
        self._lines, self._rows, self._written, self.repeats, self._fault = lines, rows, {}, {}, None
        self._doubtful_from = len(lines)
        try:
            for row in self.layout.read(lines) if lines else ():
                key = row[2].name or ""
                if key in rows:
                    self.repeats.setdefault(key, []).append((self._line(rows[key]), rows[key][2]))
                rows[key] = row
        except LineError as error:
            self._fault, self._doubtful_from = error, error.index
        if not is_text("".join(lines[: self._doubtful_from])):
            self._doubtful_from = next(index for index, line in enumerate(lines) if not is_text(line))
            self._fault = LineError(self._doubtful_from, "not UTF-8")
        elif not self._fault and lines and not lines[-1].endswith(tuple(_LINE_ENDS)):
            self._doubtful_from -= 1
        # A record of several lines is doubtful from its first.
        self._doubtful_from = min(
            [self._doubtful_from, *(s for s, e, _ in rows.values() if e > self._doubtful_from)]
        )
        self.doubtful_end = "".join(lines[self._doubtful_from :])
        self.records = {key: row[2] for key, row in rows.items()}
        body = len(lines)
        while body and lines[body - 1].strip() in ("", self.layout.tail.strip()):
            body -= 1
        self._end = self._size - _byte_count(lines[body:]) if body else 0
        self._ended, self._empty = not body or lines[body - 1].endswith(tuple(_LINE_ENDS)), not rows
        self._whole = bool(body) and self._ended and "".join(lines[body:]) == self.layout.tail

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise unwritable(self._shown, error) from error


def unwritable(path: str | Path, error: OSError) -> CaptionerError:
    return CaptionerError(
        f"{path}: {error.strerror}; once that is put right, the same command finishes the job"
    )


def _byte_count(lines: list[str]) -> int:
    return len("".join(lines).encode(errors="surrogateescape"))


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_ino, status.st_size, changed_at(status)


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file; there, filelock does it on release
        lock.unlink()
