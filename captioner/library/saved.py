"""Where text that the model did not write goes, before anything takes its place."""

import json
import os
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from captioner.library.counts import Counts
from captioner.records.text import encode, one_line

FILE_NAME = ".captioner-replaced.jsonl"
"""Hidden, so that no data loader takes it for captions."""


def saved_line(photo: str, file: str, text: str, keywords: Sequence[str] | None = None) -> bytes:
    time = datetime.now().astimezone().isoformat(timespec="seconds")
    fields = {
        "time": time,
        "photo": photo,
        "file": file,
        "text": text,
        **({"keywords": keywords} if keywords else {}),
    }
    return encode(f"{one_line(json.dumps(fields, ensure_ascii=False))}\n")


class SavedTexts:
    def __init__(self, folder: Path, counts: Counts) -> None:
        self.path, self._counts = folder / FILE_NAME, counts
        self._saved: set[tuple[str, str]] = set()

    def add(self, photo: str, file: str, text: str) -> None:
        """It is on the disk when this returns."""
        if (photo, text) in self._saved:
            return
        try:
            self._append(saved_line(photo, file, text))
        except OSError as error:
            raise OSError(
                error.errno, f"its text cannot be saved in {self.path}: {error.strerror}"
            ) from error
        self._saved.add((photo, text))
        self._counts.saved, self._counts.saved_in = len(self._saved), self.path

    def _append(self, line: bytes) -> None:
        with self.path.open("a+b") as saved:
            saved.seek(max(saved.tell() - 1, 0))
            after_cut = saved.read(1) not in (b"", b"\n")  # as a full disk leaves it
            saved.write((b"\n" if after_cut else b"") + line)
            saved.flush()
            os.fsync(saved.fileno())
