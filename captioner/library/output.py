"""Where records go: a stream, or a file that is added to and survives any interruption."""

import logging
import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import BinaryIO

from captioner.errors import CaptionerError, UsageError
from captioner.images import PHOTO_SUFFIXES
from captioner.io.files import replacing
from captioner.io.folders import split_suffix
from captioner.library.formats import Format, Record, encode
from captioner.results import Caption

log = logging.getLogger(__name__)

MAX_LINE_BYTES = 2**20
SYNC_SECONDS = 5


class Output:
    """A stream, such as stdout. It remembers nothing, so every photo is new to it."""

    def __init__(self, layout: Format, file: BinaryIO) -> None:
        self.layout = layout
        self.records: dict[str, Record] = {}
        """What earlier runs wrote, by the format's key."""
        self._file = file
        self._started = False
        self._empty = True

    def write(self, name: str, caption: Caption) -> None:
        self._put(self.layout.placed(self.layout.line(name, caption), first=self._empty))
        self._empty = False

    def finish(self) -> None:
        self._put(self.layout.tail)

    def _put(self, text: str) -> None:
        self._file.write(encode(text if self._started else self.layout.head + text))
        self._file.flush()
        self._started = True


class OutputFile(Output):
    """A context manager. The file is not touched until there is something to write."""

    def __init__(self, layout: Format, path: Path, names: Sequence[str]) -> None:
        """`names` are this run's photos, by which a line that was cut is known as ours."""
        self.layout, self.records = layout, {}
        self.path = path.resolve()
        self._shown = path
        self._names = names
        self._held = ExitStack()
        self._opened = False
        self._writing = False  # stays set after a write that failed, and may have left half a line
        self._end = 0  # of the last whole line that is not the tail
        self._unended = False
        self._whole = False
        self._replaced: set[str] = set()
        self._synced = time.monotonic()

    def __enter__(self) -> "OutputFile":
        from filelock import FileLock, Timeout  # slow to import, and captioning one photo does not need it

        self.path.parent.mkdir(parents=True, exist_ok=True)
        lock = self.path.with_name(f".{self.path.name}.lock")
        with ExitStack() as held:
            try:
                held.enter_context(FileLock(lock, timeout=0))
            except Timeout:
                raise CaptionerError(
                    f"{self._shown}: another run is writing to it; give each run or shard its own --output"
                ) from None
            except OSError as error:
                raise unwritable(self._shown, error) from error
            held.callback(_remove, lock)
            if self.path.exists():
                self._read()
            self._started, self._empty = self._end > 0, not self.records
            self._held = held.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        with self._held:
            if self._opened:
                with suppress(OSError):  # closing repeats a failed write, which has been reported
                    self._file.close()
                if self._replaced and not self._writing:
                    self._drop_replaced()

    def write(self, name: str, caption: Caption) -> None:
        super().write(name, caption)
        if (key := self.layout.key(name)) in self.records:
            self._replaced.add(key)
        if time.monotonic() > self._synced + SYNC_SECONDS:
            self._sync()

    def finish(self) -> None:
        if self._opened or not self._whole:
            self._put("")
            self._sync()

    def _put(self, text: str) -> None:
        """The tail follows every line and is written over by the next, so the file is always whole."""
        self._writing = True
        try:
            if not self._opened:
                self.path.touch()
                self._file, self._opened = self.path.open("r+b"), True
                self._file.truncate(self._end)
            content = encode(("" if self._started else self.layout.head) + "\n" * self._unended + text)
            self._file.seek(self._end)
            self._file.write(content + encode(self.layout.tail))
            self._file.flush()
        except OSError as error:
            raise unwritable(self._shown, error) from error
        self._end += len(content)
        self._started, self._unended, self._writing = True, False, False

    def _sync(self) -> None:
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def _lines(self) -> Iterator[bytes]:
        with self.path.open("rb") as file:
            while line := file.readline(MAX_LINE_BYTES):
                while self.layout.is_open(line) and (more := file.readline(MAX_LINE_BYTES - len(line))):
                    line += more
                yield line

    def _read(self) -> None:
        position, number, repeated = 0, 1, 0
        tail = encode(self.layout.tail).strip()
        for line in self._lines():
            ended = line.endswith(b"\n") and not self.layout.is_open(line)
            content = line.rstrip(b"\r\n\0")  # a power cut can leave zeros where the last writes were
            try:
                if len(line) >= MAX_LINE_BYTES:
                    raise ValueError("the line is too long")
                text = content.decode().removeprefix("\ufeff")
                record = self.layout.parse(text, ended) if text.strip() else None
            except (ValueError, RecursionError) as error:
                if not ended and len(line) < MAX_LINE_BYTES and self._was_cut(line.rstrip(b"\0")):
                    self._whole = False
                    break
                cause = "not UTF-8" if isinstance(error, UnicodeError) else getattr(error, "msg", error)
                raise self._not_ours(f"line {number}: {cause}") from error
            if record:
                repeated += record.key in self.records
                self.records[record.key] = record
            if text.strip() and content != tail:
                self._end, self._unended = position + len(line if ended else content), not ended
            if text.strip() or not ended:
                self._whole = ended and (not tail or content == tail)
            position, number = position + len(line), number + line.count(b"\n")
        if self.records and not self._names_photos():
            raise self._not_ours("it names no photo")
        if repeated:
            log.warning(
                "%s: %d records repeat a file name; --overwrite leaves one each", self._shown, repeated
            )

    def _names_photos(self) -> bool:
        return any(split_suffix(key)[1] in PHOTO_SUFFIXES for key in self.records) or any(
            self.layout.key(name) in self.records for name in self._names
        )

    def _not_ours(self, cause: str) -> UsageError:
        return UsageError(
            f"{self._shown}: cannot be added to as captioner's {self.layout.name} output ({cause});"
            " it was left as it is, so mend it or choose another --output"
        )

    def _was_cut(self, line: bytes) -> bool:
        """Whether an unfinished last line is the start of one of ours, and so may be thrown away."""
        if not self._end and self.layout.head:
            return encode(self.layout.head).startswith(line)
        if not self.layout.could_be_cut(line.decode(errors="ignore")):
            return False
        if self.records and b"\n" not in line:
            return True
        openings = (
            encode(self.layout.placed(self.layout.opening(name), first=not self.records))[:-1]
            for name in self._names
        )
        # A line end can be part of a name, but not of what follows it.
        return any(
            opening.startswith(line) or (line.startswith(opening) and b"\n" not in line[len(opening) :])
            for opening in openings
        )

    def _drop_replaced(self) -> None:
        """An old record goes only once its successor is on the disk, so no interruption loses both."""
        reader = type(self.layout)(self.layout.n_best)
        lines = [line.decode().removesuffix("\n") for line in self._lines()]
        texts = [line.rstrip("\r").removeprefix("\ufeff") for line in lines]
        records = [reader.parse(text, ended=True) if text.strip() else None for text in texts]
        newest = {record.key: index for index, record in enumerate(records) if record}
        with replacing(self.path) as partial, partial.open("wb") as file:
            first = True
            for index, (line, record) in enumerate(zip(lines, records, strict=True)):
                if record is None:
                    file.write(encode(f"{line}\n"))
                elif record.key not in self._replaced or newest[record.key] == index:
                    file.write(encode(self.layout.placed(line, first)))
                    first = False
            file.flush()
            os.fsync(file.fileno())
            shutil.copymode(self.path, partial)


def unwritable(path: str | Path, error: OSError) -> CaptionerError:
    return CaptionerError(
        f"{path}: {error.strerror}; once that is put right, the same command finishes the job"
    )


def _remove(lock: Path) -> None:
    with suppress(OSError):  # Windows cannot remove an open file; there, filelock does it on release
        lock.unlink()
