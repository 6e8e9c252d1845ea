"""One SQLite file that knows each photo's picture and the texts about it.

The user's files stay the truth. Without the catalogue, all text passes for a person's, and so is kept.
"""

import json
import logging
import os
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from captioner.io.files import cache_folder
from captioner.io.paths import split_suffix
from captioner.library.history import History
from captioner.records.record import Record
from captioner.records.template import Shape
from captioner.records.text import encode, single_spaced

log = logging.getLogger(__name__)

FILE_NAME = "catalogue-1.sqlite"
"""The number is that of the tables' layout."""
_WAIT_SECONDS = 120
_COPIES_CONSULTED = 8
# A rollback journal, unlike WAL, works in a home folder that several machines share. A commit is not synced:
# it survives a killed process, and what a power cut loses only makes text pass for a person's.
# The cache, in KiB, holds the index of 100,000 photos' entries, which a search reads in no order.
_SETUP = """
PRAGMA page_size = 16384;
PRAGMA cache_size = -32768;
PRAGMA journal_mode = TRUNCATE;
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS photos (path BLOB PRIMARY KEY, stamp INTEGER, picture TEXT, history TEXT);
CREATE INDEX IF NOT EXISTS photos_by_picture ON photos (picture);
CREATE TABLE IF NOT EXISTS captions (
    picture TEXT, text BLOB, record TEXT, PRIMARY KEY (picture, text)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS summaries (picture TEXT PRIMARY KEY, model TEXT, vector BLOB);
CREATE TABLE IF NOT EXISTS finished (
    job INTEGER, folder BLOB, name BLOB, state INTEGER, PRIMARY KEY (job, folder, name)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    picture TEXT, model TEXT, vector BLOB, words BLOB, UNIQUE (picture, model));
CREATE TABLE IF NOT EXISTS searched (
    folder BLOB, name BLOB, stamp INTEGER, picture TEXT, PRIMARY KEY (folder, name)) WITHOUT ROWID;
"""
# With any other error, the file itself is at fault.
_OUTSIDE_FAULTS = ("BUSY", "CANTOPEN", "FULL", "IOERR", "LOCKED", "NOMEM", "PERM", "READONLY")

Result = TypeVar("Result")
Entry = tuple[bytes, bytes]
"""What a search knows of a picture: its summary in int8, and its caption and keywords in UTF-8."""


class Catalogue:
    """A context manager. Changes wait in memory for `commit`, so that the file is never locked for long.

    No fault in it stops a run. A damaged file is started afresh, and an unusable one is done without.
    """

    def __init__(self, lasting: bool = True) -> None:
        """The user's, or else one that is forgotten at the end."""
        self._path = cache_folder() / FILE_NAME if lasting else None
        self._connection: sqlite3.Connection | None = None
        self._restarted = False
        self._waiting: list[tuple[str, tuple[Any, ...]]] = []

    def __enter__(self) -> "Catalogue":
        return self

    def __exit__(self, *_: object) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    def commit(self) -> None:
        def write(connection: sqlite3.Connection) -> None:
            with connection:
                for statement, values in self._waiting:
                    connection.execute(statement, values)

        if self._waiting:
            self._use(write)
            self._waiting = []

    def recall(self, path: str) -> tuple[int | None, History]:
        """The file's stamp when it was last identified, or None if its picture has left, and its history."""
        statement = "SELECT stamp, history FROM photos WHERE path = ?"
        found = self._read(statement, [os.fsencode(path)], lambda row: (row[0], History.from_json(row[1])))
        stamp, history = found[0] if found else (None, History())
        for picture in (*history.earlier, history.picture) if found else ():
            history.captions |= self.captions(picture)
        return stamp, history

    def remember(self, path: str, stamp: int, history: History) -> None:
        values = os.fsencode(path), stamp, history.picture, history.to_json()
        self._waiting.append(("REPLACE INTO photos VALUES (?, ?, ?, ?)", values))

    def paths_of(self, picture: str) -> list[tuple[str, int]]:
        """Where the picture was last seen, with each file's stamp."""
        statement = "SELECT path, stamp FROM photos WHERE picture = ?"
        return self._read(statement, [picture], lambda row: (os.fsdecode(row[0]), row[1]))

    def namesakes(self, path: str) -> dict[str, History]:
        """By path, the other files that have had this one's stem in its folder, even those that are gone."""
        stem = split_suffix(path)[0]
        statement = "SELECT path FROM photos WHERE path > ? AND path < ?"
        bounds = [os.fsencode(stem + end) for end in "./"]  # neighbours in ASCII
        found = self._read(statement, bounds, lambda row: os.fsdecode(row[0]))
        return {
            each: self.recall(each)[1] for each in found if each != path and split_suffix(each)[0] == stem
        }

    def shapes(self, picture: str) -> list[Shape]:
        """What has been written to the text sidecars of its latest copies."""
        statement = "SELECT history FROM photos WHERE picture = ? ORDER BY rowid DESC LIMIT ?"
        found = self._read(statement, [picture, _COPIES_CONSULTED], lambda row: History.from_json(row[0]))
        return list(dict.fromkeys(shape for history in reversed(found) for shape in history.shapes))

    def note_departure(self, path: str, picture: str) -> None:
        """The history stays, since the path's sidecars and records may too."""
        statement = "UPDATE photos SET stamp = NULL, picture = NULL WHERE path = ? AND picture = ?"
        self._waiting.append((statement, (os.fsencode(path), picture)))

    def captions(self, picture: str) -> dict[tuple[str, str], Record]:
        statement = "SELECT record FROM captions WHERE picture = ?"
        records = self._read(statement, [picture], lambda row: Record(None, None, **json.loads(row[0])))
        return {(picture, single_spaced(record.text)): record for record in records}

    def add_caption(self, picture: str, record: Record, model: str, summary: np.ndarray) -> None:
        fields = {key: each for key, each in record._asdict().items() if key != "name" and each is not None}
        values = picture, encode(record.text), json.dumps(fields)
        self._waiting.append(("REPLACE INTO captions VALUES (?, ?, ?)", values))
        vector = summary.astype("<f2").tobytes()
        verb = "REPLACE" if vector else "INSERT OR IGNORE"  # someone else's model gives none
        self._waiting.append((f"{verb} INTO summaries VALUES (?, ?, ?)", (picture, model, vector)))
        self.add_entry(picture, record, model, summary)

    def summary(self, picture: str) -> np.ndarray | None:
        """The encoder's vector, if the picture has been captioned."""
        statement = "SELECT vector FROM summaries WHERE picture = ?"
        found = self._read(statement, [picture], lambda row: np.frombuffer(row[0], "<f2").astype(np.float32))
        return found[0] if found else None

    def add_entry(self, picture: str, record: Record, model: str, summary: np.ndarray) -> Entry:
        """Apart from the captions and summaries, so that a search never changes what a folder job decides."""
        scaled = summary * (127 / (np.abs(summary).max(initial=0) or 1))
        entry = (
            np.rint(scaled).astype(np.int8).tobytes(),
            encode(" ".join([record.text, *(record.keywords or ())])),
        )
        self._waiting.append(("REPLACE INTO entries VALUES (?, ?, ?, ?)", (picture, model, *entry)))
        return entry

    def entries(self, picture: str) -> dict[str, Entry]:
        """By model."""
        statement = "SELECT model, vector, words FROM entries WHERE picture = ?"
        return dict(self._read(statement, [picture], lambda row: (row[0], row[1:])))

    def searched(self, folder: str, model: str) -> dict[bytes, tuple[int, bytes, bytes]]:
        """By encoded name, each file's stamp when a search last met it, and its picture's entry."""
        statement = """SELECT name, stamp, vector, words FROM searched CROSS JOIN entries USING (picture)
            WHERE folder = ? AND model = ?"""
        values = os.fsencode(folder), model
        return self._use(
            lambda connection: {row[0]: row[1:] for row in connection.execute(statement, values)}
        )

    def note_searched(self, path: str, stamp: int, picture: str) -> None:
        values = *os.path.split(os.fsencode(path)), stamp, picture
        self._waiting.append(("REPLACE INTO searched VALUES (?, ?, ?, ?)", values))

    def picture_at(self, path: str, stamp: int) -> str | None:
        """The file's picture, if a folder job or a search has met the file as it is now."""
        statement = """SELECT picture FROM photos WHERE path = ? AND stamp = ?
            UNION ALL SELECT picture FROM searched WHERE folder = ? AND name = ? AND stamp = ?"""
        values = [os.fsencode(path), stamp, *os.path.split(os.fsencode(path)), stamp]
        return next(iter(self._read(statement, values, lambda row: row[0])), None)

    def finished(self, job: int, folder: str) -> dict[bytes, int]:
        """By encoded name, the state in which a job of this kind last left each photo's files."""
        statement = "SELECT name, state FROM finished WHERE job = ? AND folder = ?"
        return self._use(lambda connection: dict(connection.execute(statement, (job, os.fsencode(folder)))))

    def finish(self, job: int, path: str, state: int) -> None:
        folder, name = os.path.split(os.fsencode(path))
        self._waiting.append(("REPLACE INTO finished VALUES (?, ?, ?, ?)", (job, folder, name, state)))

    def _read(self, statement: str, values: list[Any], convert: Callable[[Any], Result]) -> list[Result]:
        return self._use(lambda connection: list(map(convert, connection.execute(statement, values))))

    def _use(self, action: Callable[[sqlite3.Connection], Result]) -> Result:
        while True:
            try:
                return action(self._connection or self._connect())
            except (sqlite3.Error, OSError, ValueError, TypeError) as error:
                if self._path is None:
                    raise
                self._give_up(self._path, error)

    def _connect(self) -> sqlite3.Connection:
        if self._path:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._path.touch(mode=0o600)  # it names and describes private photos
        self._connection = sqlite3.connect(
            self._path or ":memory:", timeout=_WAIT_SECONDS, isolation_level="IMMEDIATE"
        )
        self._connection.executescript(_SETUP)
        return self._connection

    def _give_up(self, path: Path, error: Exception) -> None:
        self.__exit__()
        code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
        if self._restarted or isinstance(error, OSError) or code.startswith(_OUTSIDE_FAULTS):
            cause = getattr(error, "strerror", None) or error
            log.warning(
                "%s: %s, so this run is not remembered; CAPTIONER_CACHE names another folder", path, cause
            )
            self._path = None
        else:
            log.warning("%s: damaged, and started afresh; all text so far now passes for a person's", path)
            self._restarted = True
            with suppress(OSError):
                path.unlink()
