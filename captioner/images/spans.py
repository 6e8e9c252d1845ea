"""A stretch of a file, read as a file of its own or in blocks."""

import io
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, Any

moving_callers_file = threading.RLock()
"""Several threads may be handed one file."""


class _Window(io.RawIOBase):
    def __init__(self, file: IO[bytes], start: int, length: int, lock: AbstractContextManager[Any]) -> None:
        self._file, self._start, self._length, self._position = file, start, length, 0
        self._lock = lock

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._length)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with self._lock:
            position = self._file.tell()
            self._file.seek(self._start + self._position)
            content = self._file.read(max(min(len(buffer), self._length - self._position), 0))
            self._file.seek(position)
        buffer[: len(content)] = content
        self._position += len(content)
        return len(content)


def window(file: IO[bytes], start: int, length: int, is_callers: bool = False) -> IO[bytes]:
    """Reading it leaves `file` where it was."""
    return io.BufferedReader(
        _Window(file, start, length, moving_callers_file if is_callers else nullcontext())
    )


def length_of(file: IO[bytes]) -> int:
    position = file.tell()
    file.seek(0, io.SEEK_END)
    length = file.tell()
    file.seek(position)
    return length


def read_at(file: IO[bytes], start: int, length: int) -> bytes:
    """A damaged table may state any length, so no more is asked for than is there."""
    file.seek(start)
    return file.read(max(min(length, length_of(file) - start), 0))


def blocks(file: IO[bytes], start: int, length: int) -> Iterator[bytes]:
    file.seek(start)
    while length > 0 and (block := file.read(min(length, 2**20))):
        length -= len(block)
        yield block
