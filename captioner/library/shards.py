"""`caption_folder` for tar shards, URLs and parquet: from its arguments to a running job."""

import logging
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path

from captioner.decoding.options import Options
from captioner.errors import UsageError
from captioner.inference import Captioner
from captioner.io.parallel import batches
from captioner.io.paths import name_prefix
from captioner.io.urls import Location, is_url
from captioner.library.bulk import BulkJob
from captioner.library.cluster import PHOTOS_IN_A_PIECE, Cluster
from captioner.library.counts import Counts, shown
from captioner.library.inputs import Inputs
from captioner.library.ledger import Ledger
from captioner.library.patterns import SHARD_SUFFIXES
from captioner.library.readings import Event, Reading, caption_readings
from captioner.library.record_names import RecordNames
from captioner.library.saved import FILE_NAME, saved_line
from captioner.library.sources import Source, common_base, find_sources, name_from
from captioner.library.stores import LineStore, Store, StreamStore
from captioner.records.formats import Format
from captioner.records.output import OutputFile, locked, open_stream
from captioner.records.parquet import ParquetOutput, parquet_key
from captioner.records.record import Record

log = logging.getLogger(__name__)

_SHARD_END = re.compile(f"(?:{'|'.join(map(re.escape, SHARD_SUFFIXES))})(?=/)", re.IGNORECASE)
_PIECES_FOR_A_CORE = 8  # so that cores do not stand idle for long while the last ones finish
_MAX_TURNS = 32  # each of a shard's workers reads all of it


def caption_sources(
    given: list[Path | str],
    *,
    load: Callable[[], Captioner],
    options: Options,
    output: Path | str | None,
    layout: Format | None,
    keywords: bool,
    overwrite: bool,
    shard: tuple[int, int],
    ray: str | None,
    progress: bool,
    counts: Counts,
) -> None:
    """Without a `layout`, the output is parquet."""
    location = (
        None if output is None else Location.of(output.resolve() if isinstance(output, Path) else output)
    )
    found = find_sources(given, shard, location)
    if ray and any(source.location.protocol == "memory" for source in found.sources):
        raise UsageError("Ray's workers cannot see memory://, which belongs to one process")
    counts.passed_over, counts.failed = found.passed_over, len(found.failures)
    for failure in found.failures:
        log.error("%s: %s", shown(failure.name), failure.cause)

    spell = type(layout)().key if layout else parquet_key  # a layout in use holds too much to send to workers
    keys: set[str] = set()
    source_of = partial(_source_of, keys)
    with ExitStack() as held:
        store: Store
        if layout and (stream := open_stream(layout, Path(output) if output else None, held)):
            store, location = StreamStore(stream), None
        else:
            assert output and location
            save = partial(_save, location, counts)
            if layout:
                store = LineStore(held.enter_context(OutputFile(layout, Path(output))), save)
            else:
                if isinstance(output, Path):
                    held.enter_context(locked(output))
                store = ParquetOutput(
                    location, n_best=options.n_best, keywords=keywords, group_of=source_of, save=save
                )
        ledger = Ledger(location, common_base(found.folders), store.exists())
        sources = {name_from(ledger.base, str(source.location)): source for source in found.sources}
        if isinstance(store, LineStore) and not is_url(ledger.base):
            sources = _named_as_in_a_folder(sources, store.file, Path(f"{ledger.base}/"))
        keys.update(map(spell, sources))
        if isinstance(store, LineStore):
            store.mend((lambda key: not ledger.get(source_of(key))) if ledger.was_found else None)

        def caption(readings: list[Reading]) -> Iterable[Event]:
            model = load()
            work = partial(caption_readings, options=options, spell=spell)
            return (
                _on_cluster(Cluster(ray, model, options, held), work, readings)
                if ray
                else work(model, readings)
            )

        BulkJob(sources, store, ledger, spell, source_of, keywords, overwrite, counts).run(caption, progress)


def _named_as_in_a_folder(sources: dict[str, Source], output: OutputFile, base: Path) -> dict[str, Source]:
    """A run without the shards may share the file, and has to know a photo on a disk by the same name."""
    loose = {
        name: Path(source.location.path)
        for name, source in sources.items()
        if source.location.is_local and not source.is_shard
    }
    if not loose:
        return sources
    names = RecordNames(output, Inputs(base, base))
    if present := next((path for path in loose.values() if path.exists()), None):
        names.note(name_prefix(present.parent, base) + present.name)
    prefix = cache(lambda folder: name_prefix(folder, names.folder))
    renamed = {name: prefix(path.parent) + path.name for name, path in loose.items()}
    return {renamed.get(name, name): source for name, source in sources.items()}


def _source_of(sources: set[str], name: str) -> str:
    """A folder too may be called `photos.tar`, so the sources at hand decide."""
    if name in sources:
        return name
    shards = [name[: match.end()] for match in _SHARD_END.finditer(name)]
    return next((shard for shard in shards if shard in sources), shards[-1] if shards else name)


def _on_cluster(
    cluster: Cluster, work: Callable[[Captioner, list[Reading]], Iterable[Event]], readings: list[Reading]
) -> Iterator[Event]:
    """Where shards are few, workers share each, so that one tar file too keeps several cores busy."""
    shards, cores = [each for each in readings if each.source.is_shard], cluster.cores
    turns = min(math.ceil(_PIECES_FOR_A_CORE * cores / max(len(shards), 1)), cores, _MAX_TURNS)

    def pieces() -> Iterator[list[Reading]]:
        yield from ([each._replace(turn=(turn, turns))] for each in shards for turn in range(turns))
        yield from batches((each for each in readings if not each.source.is_shard), PHOTOS_IN_A_PIECE)

    for _, events in cluster.run(work, pieces()):
        yield from events or ()


def _save(output: Location, counts: Counts, replaced: list[Record]) -> None:
    """No catalogue says which of these the model wrote, so all are kept."""
    if replaced:
        saved = output.beside(FILE_NAME)
        with saved.reporting(), saved.system.open(saved.path, "ab") as file:
            for record in replaced:
                file.write(saved_line(str(record.name), str(output), record.text, record.keywords))
        counts.saved += len(replaced)
        counts.saved_in = Path(saved.path) if saved.is_local else str(saved)
