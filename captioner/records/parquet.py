"""A parquet file that grows safely, on a disk or at a URL.

Parquet cannot be added to. So records go to small files in a hidden folder beside it, and these parts are
merged into it in one step at the end.
"""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from typing import Any, Literal

from captioner.errors import UsageError, how_to_install
from captioner.io.urls import Location, cause_of
from captioner.records.record import Record
from captioner.records.text import encode
from captioner.results import record_fields

ROWS_IN_A_GROUP = 16_384
_ROWS_IN_PYTHON = 512  # as dicts, rows take ten times the memory
_PART = re.compile(r".*/\d+-(new|renewed|tagged)\.parquet")

Change = Literal["new", "renewed", "tagged"]
"""A record is added, takes the place of the photo's old one, or gives that one its keywords."""


def require_pyarrow(purpose: str) -> Any:
    try:
        import_module("pyarrow.parquet")
    except ImportError as error:
        raise UsageError(f"{purpose} needs pyarrow. {how_to_install('parquet')}") from error
    return import_module("pyarrow")


def parquet_key(name: str) -> str:
    """The name as it reads back, since parquet holds only UTF-8."""
    return name if name.isascii() else encode(name).decode()


class ParquetOutput:
    """Its columns are a jsonl record's keys. Columns that someone has added are kept.

    `group_of` gives a name's shard: a merge remembers names only while their shard has rows to come, which
    keeps memory flat. `save` is given the records that a merge replaces, before it does.
    """

    def __init__(
        self,
        location: Location,
        *,
        n_best: int,
        keywords: bool,
        group_of: Callable[[str], str],
        save: Callable[[list[Record]], None],
    ) -> None:
        self._arrow = arrow = require_pyarrow(str(location))
        self._location, self._folder = location, location.beside(f".{location.name}.parts")
        self._group_of, self._save = group_of, save
        caption = [("text", arrow.string()), ("confidence", arrow.float64())]
        name, words = ("file_name", arrow.string()), ("keywords", arrow.list_(arrow.string()))
        basic = [name, *caption, ("unsure", arrow.bool_())]
        others = ("alternatives", arrow.list_(arrow.struct(caption)))
        self._schemas = {
            "new": arrow.schema([*basic, *([others] if n_best > 1 else []), *([words] if keywords else [])]),
            "renewed": arrow.schema([*basic, others, words]),  # so that nothing stays of the old caption
            "tagged": arrow.schema([name, words]),
        }
        self._rows: dict[Change, list[dict[str, Any]]] = defaultdict(list)
        self._waiting: dict[Change, list[Any]] = defaultdict(list)

    def exists(self) -> bool:
        with self._location.reporting():
            return bool(self._whole() or self._parts("new"))

    def recorded(self) -> Iterator[tuple[str, bool]]:
        """Each row's name, and whether it has been given keywords. A killed merge may leave some twice."""
        with self._location.reporting():
            if self._parts("renewed", "tagged"):
                self.finish()
            for batch in self._batches(self._whole() + self._parts("new"), ["file_name", "keywords"]):
                names = batch["file_name"].to_pylist()
                words = (
                    batch["keywords"] if "keywords" in batch.schema.names else self._arrow.nulls(len(batch))
                )
                yield from (row for row in zip(names, words.is_valid().to_pylist(), strict=True) if row[0])

    def put(self, record: Record, change: Change) -> None:
        fields = record_fields(
            text=record.text,
            confidence=record.confidence,
            unsure=record.unsure,
            alternatives=record.alternatives,
            keywords=record.keywords or (),
        )
        self._rows[change].append({"file_name": parquet_key(str(record.name))} | fields)
        if len(self._rows[change]) >= _ROWS_IN_PYTHON:
            self._pack(change)
            if sum(map(len, self._waiting[change])) >= ROWS_IN_A_GROUP:
                self.flush()

    def flush(self) -> None:
        for change in list(self._rows):
            self._pack(change)
        for change in list(self._waiting):
            part = self._folder.at(f"{self._folder.path}/{time.time_ns()}-{change}.parquet")
            with self._location.reporting(), part.replacing() as file:
                self._arrow.parquet.write_table(self._arrow.concat_tables(self._waiting[change]), file)
            del self._waiting[change]

    def _pack(self, change: Change) -> None:
        self._waiting[change].append(
            self._arrow.Table.from_pylist(self._rows.pop(change), self._schemas[change])
        )

    def finish(self) -> None:
        self.flush()
        with self._location.reporting():
            whole, new, changes = self._whole(), self._parts("new"), self._parts("renewed", "tagged")
            if new or changes or not whole:
                self._merge(whole + new, changes)
            system = self._folder.system
            for path in system.find(self._folder.path):
                system.rm_file(path)
            with suppress(OSError, ValueError):  # a bucket has no folders to remove
                system.rmdir(self._folder.path)

    def _merge(self, files: list[Location], changes: list[Location]) -> None:
        arrow, schema = self._arrow, self._joint_schema(files)
        successors: dict[str, dict[str, Any]] = defaultdict(dict)
        for batch in self._batches(changes):
            for row in batch.to_pylist():
                successors[row["file_name"]] |= row
        replaced: list[Record] = []

        def revised(row: dict[str, Any]) -> dict[str, Any]:
            new = row | successors.pop(row["file_name"], {})
            if any(row.get(column) and row[column] != new[column] for column in ("text", "keywords")):
                replaced.append(Record(row["file_name"], None, (row["text"],), keywords=row.get("keywords")))
            return new

        with self._location.replacing() as file:
            with arrow.parquet.ParquetWriter(file, schema) as writer:
                group = schema.empty_table()
                for batch in self._without_repeats(files):
                    table = self._fitted(batch, schema)
                    if successors and not successors.keys().isdisjoint(batch["file_name"].to_pylist()):
                        table = arrow.Table.from_pylist(list(map(revised, table.to_pylist())), schema)
                    group = arrow.concat_tables([group, table])
                    if len(group) >= ROWS_IN_A_GROUP:
                        writer.write_table(group)
                        group = schema.empty_table()
                if len(group):
                    writer.write_table(group)
            self._save(replaced)

    def _without_repeats(self, files: list[Location]) -> Iterator[Any]:
        """A merge that was killed before it had removed its parts leaves their rows in two places."""
        names = (name for batch in self._batches(files, ["file_name"]) for name in batch[0].to_pylist())
        to_come, seen = Counter(map(self._group_of, filter(None, names))), dict[str, set[str]]()

        def is_first(name: str) -> bool:
            names = seen.setdefault(group := self._group_of(name), set())
            first = name not in names
            names.add(name)
            to_come[group] -= 1
            if not to_come[group]:
                del seen[group]
            return first

        for file in files:
            for batch in self._batches([file]):
                firsts = [not name or is_first(name) for name in batch["file_name"].to_pylist()]
                # A repeat within the output itself is a row that a person added.
                yield batch if file is self._location else batch.filter(firsts)

    def _joint_schema(self, files: list[Location]) -> Any:
        """The first file to have a column decides its type."""
        fields: dict[str, Any] = {}
        for schema in (*(reader.schema_arrow for reader in self._readers(files)), self._schemas["new"]):
            for field in schema:
                if field.name not in fields or self._arrow.types.is_null(fields[field.name].type):
                    fields[field.name] = field.with_nullable(True)
        return self._arrow.schema(fields.values())

    def _fitted(self, batch: Any, schema: Any) -> Any:
        columns = [
            batch[field.name]
            if field.name in batch.schema.names
            else self._arrow.nulls(len(batch), field.type)
            for field in schema
        ]
        return self._arrow.table(columns, schema.names).cast(schema)

    def _batches(self, files: Iterable[Location], columns: list[str] | None = None) -> Iterator[Any]:
        for reader in self._readers(files):
            for group in range(reader.num_row_groups):  # given them all, it would keep all that it has read
                yield from reader.iter_batches(_ROWS_IN_PYTHON, [group], columns, use_threads=False)

    def _readers(self, files: Iterable[Location]) -> Iterator[Any]:
        for location in files:
            with location.open() as file:
                try:
                    reader = self._arrow.parquet.ParquetFile(file)
                    titles = set(reader.schema_arrow.names)
                    if location is self._location and not titles >= {"file_name", "text", "confidence"}:
                        raise ValueError("it lacks one of the columns file_name, text and confidence")
                except ValueError as error:
                    raise UsageError(
                        f"{location}: cannot be added to as captioner's parquet output ({cause_of(error)});"
                        " it was left as it is, so mend it or choose another --output"
                    ) from None
                yield reader

    def _whole(self) -> list[Location]:
        try:
            details = self._location.system.info(self._location.path)
        except FileNotFoundError:
            return []
        if details["type"] == "directory":
            raise UsageError(f"{self._location}: is a folder; --output takes a file")
        return [self._location] if details["size"] else []

    def _parts(self, *changes: Change) -> list[Location]:
        found = map(_PART.fullmatch, sorted(self._folder.system.find(self._folder.path)))
        return [self._folder.at(match[0]) for match in found if match and match[1] in changes]
