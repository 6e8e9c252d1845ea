"""Where text that the model did not write goes, before anything takes its place."""

import json
import os
from datetime import datetime
from pathlib import Path

from captioner.library.counts import Counts
from captioner.records.text import encode, one_line

FILE_NAME = ".captioner-replaced.jsonl"
"""Hidden, so that no data loader takes it for captions."""


class SavedTexts:
    def __init__(self, folder: Path, counts: Counts) -> None:
        self.path, self._counts = folder / FILE_NAME, counts
        self._saved: set[tuple[str, str]] = set()

    def add(self, photo: str, file: str, text: str) -> None:
        """It is on the disk when this returns."""
        if (photo, text) in self._saved:
            return
        time = datetime.now().astimezone().isoformat(timespec="seconds")
        line = json.dumps({"time": time, "photo": photo, "file": file, "text": text}, ensure_ascii=False)
        try:
            self._append(encode(f"{one_line(line)}\n"))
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
