"""Where the records of shards go: a parquet file, a file of lines, or a stream."""

from collections.abc import Callable, Iterator
from typing import Protocol

from captioner.records.output import OutputFile, Stream
from captioner.records.parquet import Change
from captioner.records.record import Record


class Store(Protocol):
    def exists(self) -> bool:
        """Whether an earlier run has written to it."""

    def recorded(self) -> Iterator[tuple[str, bool]]:
        """Each record's name, and whether it has been given keywords."""

    def put(self, record: Record, change: Change) -> None: ...

    def flush(self) -> None:
        """What has been put then outlasts the process."""

    def finish(self) -> None: ...


class StreamStore:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    def exists(self) -> bool:
        return False

    def recorded(self) -> Iterator[tuple[str, bool]]:
        return iter(())

    def put(self, record: Record, change: Change) -> None:
        self._stream.write(record)

    def flush(self) -> None:
        pass

    def finish(self) -> None:
        self._stream.finish()


class LineStore:
    """`save` is given the records that are replaced, before they are."""

    def __init__(self, file: OutputFile, save: Callable[[list[Record]], None]) -> None:
        self.file, self._save = file, save
        self._replaced: list[Record] = []

    def exists(self) -> bool:
        return bool(self.file.records or self.file.doubtful_end)

    def mend(self, is_unfinished: Callable[[str], bool] | None) -> None:
        """Drop a last line that broke off, and refuse the file if it is faulty all the same.

        `is_unfinished` says whether a record's shard was still being read. None if no such job wrote here.
        """
        file, end = self.file, self.file.doubtful_end
        last = next(reversed(file.records), "")
        if is_unfinished and end and "\n" not in end and (file.is_faulty or is_unfinished(last)):
            self._save([Record("", None, (end,))])
            file.drop_end()
        file.check(file.records if is_unfinished else ())
        file.widen()

    def recorded(self) -> Iterator[tuple[str, bool]]:
        # A table has no way to tell "none were found" from "none were asked for".
        is_table = self.file.layout.name == "csv"
        for key, record in self.file.records.items():
            yield key, bool(record.keywords) if is_table else record.keywords is not None

    def put(self, record: Record, change: Change) -> None:
        file, layout = self.file, self.file.layout
        key = layout.key(str(record.name))
        if (old := file.records.get(key)) is None:
            file.put(key, layout.line(record), record)
        elif change == "tagged":
            line = layout.with_keywords(file.line(key), record.keywords or ())
            file.put(key, line, old._replace(keywords=record.keywords))
        elif change == "renewed":
            line = layout.revised(file.line(key), record)
            if layout.keywords or old.keywords:
                line = layout.with_keywords(line, record.keywords or ())
            if old.text != record.text or (old.keywords and old.keywords != record.keywords):
                self._replaced.append(old)
            file.put(key, line, record)

    def flush(self) -> None:
        self._save(self._replaced)
        self._replaced = []
        self.file.flush()

    def finish(self) -> None:
        self.flush()
        self.file.finish()
