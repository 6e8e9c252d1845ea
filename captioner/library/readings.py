"""From shards and loose photos to records. This one function runs on one machine and on each Ray worker."""

import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

from captioner.decoding.options import Options, batch_size
from captioner.errors import PhotoError
from captioner.inference import Captioner
from captioner.io.parallel import ordered_map
from captioner.io.paths import split_suffix
from captioner.io.urls import Location, cause_of
from captioner.library.identity import identify
from captioner.library.ledger import Contents
from captioner.library.listing import KINDS
from captioner.library.sources import REQUESTS_AT_ONCE, Source
from captioner.library.tars import MAX_PHOTO_BYTES, TOO_LARGE, shard_photos
from captioner.records.parquet import Change
from captioner.records.record import Record
from captioner.records.text import encode

_BYTES_IN_A_BATCH = 64 << 20
_STEPS_IN_A_BATCH = 256
_FETCHED_AHEAD_BYTES = 16 << 20  # RAW files and videos would fill gigabytes while they wait


class Reading(NamedTuple):
    """One pass over a source."""

    name: str
    source: Source
    recorded: frozenset[str] = frozenset()
    """Its photos that the output holds, as the output spells them."""
    untagged: frozenset[str] = frozenset()
    """Those of them that lack the keywords which are asked for."""
    known: Contents | None = None
    """What it held when its records were written."""
    overwrite: bool = False
    turn: tuple[int, int] = (0, 1)
    """(I, N): N workers share the shard, and this one takes every Nth photo from the Ith."""

    def need(self, key: str, is_replaced: bool) -> Change | None:
        if key not in self.recorded:
            return "new"
        if self.overwrite or is_replaced:
            return "renewed"
        return "tagged" if key in self.untagged else None


class Captioned(NamedTuple):
    source: str
    record: Record
    change: Change


class Ended(NamedTuple):
    """Follows the last record of a reading."""

    source: str
    contents: Contents
    done: int
    fault: str = ""
    """Why the source could not be read to its end."""
    turns: int = 1
    """How many readings share the source."""


class Failed(NamedTuple):
    source: str
    member: str
    """Empty for a loose photo."""
    cause: str
    may_pass: bool = False
    """The same bytes may do better another time."""


class _Photo(NamedTuple):
    source: str
    member: str
    content: bytes | str
    """Its bytes, or its path on a disk."""
    change: Change


Event = Captioned | Failed | Ended


def photo_name(source: str, member: str) -> str:
    return f"{source}/{member}" if member else source


def caption_readings(
    model: Captioner, readings: Iterable[Reading], options: Options, spell: Callable[[str], str]
) -> Iterator[Event]:
    """In order. Reading runs a little ahead of the model. `spell` gives a name as the output holds it."""
    batches = _batches(_steps(readings, spell), batch_size(options))
    for events in ordered_map(partial(_captioned, model, options), batches, model.threads):
        yield from events


def _captioned(model: Captioner, options: Options, steps: list[_Photo | Event]) -> list[Event]:
    outcomes = iter(model.try_batch([step.content for step in steps if isinstance(step, _Photo)], options))

    def event(photo: _Photo) -> Event:
        outcome = next(outcomes)
        if isinstance(outcome, PhotoError):
            return Failed(
                photo.source, photo.member, outcome.cause, isinstance(outcome.__cause__, MemoryError)
            )
        return Captioned(
            photo.source, Record.of(photo_name(photo.source, photo.member), outcome), photo.change
        )

    return [event(step) if isinstance(step, _Photo) else step for step in steps]


def _batches(steps: Iterator[_Photo | Event], size: int) -> Iterator[list[_Photo | Event]]:
    batch, photos, held = [], 0, 0
    for step in steps:
        batch.append(step)
        if isinstance(step, _Photo):
            photos, held = photos + 1, held + len(step.content)
        if photos == size or held > _BYTES_IN_A_BATCH or len(batch) == _STEPS_IN_A_BATCH:
            yield batch
            batch, photos, held = [], 0, 0
    if batch:
        yield batch


def _steps(readings: Iterable[Reading], spell: Callable[[str], str]) -> Iterator[_Photo | Event]:
    for is_small, group in groupby(readings, _is_small):
        if is_small:  # such an object takes about as long to fetch as to caption
            for steps in ordered_map(partial(_loose_steps, spell), group, REQUESTS_AT_ONCE):
                yield from steps
        else:
            for each in group:
                yield from _shard_steps(each, spell) if each.source.is_shard else _loose_steps(spell, each)


def _is_small(reading: Reading) -> bool:
    """In memory, where a photo on a disk is only its path."""
    source = reading.source
    return not source.is_shard and (source.location.is_local or source.size <= _FETCHED_AHEAD_BYTES)


def _loose_steps(spell: Callable[[str], str], reading: Reading) -> list[_Photo | Event]:
    name, (location, size, stamp) = reading.name, reading.source
    content: bytes | str
    if location.is_local:
        content, checksum = location.path, zlib.crc32((identify(location.path) or "").encode())
    else:
        try:
            if size > MAX_PHOTO_BYTES:
                raise ValueError(TOO_LARGE)
            content = _fetched(location)
        except Exception as error:  # each file system has errors of its own
            return [Ended(name, Contents(), 0, cause_of(error))]
        checksum = zlib.crc32(content)
    contents = Contents(stamp, photos=1, checksum=checksum)
    change = reading.need(spell(name), is_replaced=bool(reading.known and reading.known.checksum != checksum))
    if change is None:
        return [Ended(name, contents, 1)]
    return [_Photo(name, "", content, change), Ended(name, contents, 0)]


def _fetched(location: Location) -> bytes:
    """A web server need not have said how large it is."""
    content = bytearray()
    with location.open() as file:
        while block := file.read(8 << 20):
            content += block
            if len(content) > MAX_PHOTO_BYTES:
                raise ValueError(TOO_LARGE)
    return bytes(content)


def _shard_steps(reading: Reading, spell: Callable[[str], str]) -> Iterator[_Photo | Event]:
    name, (turn, turns) = reading.name, reading.turn
    is_replaced = _is_replaced(reading)
    passed_over: Counter[str] = Counter()
    contents, done, fault = Contents(reading.source.stamp, lacked=sorted(set(KINDS.values()))), 0, ""
    try:
        for member, content in shard_photos(reading.source.location, passed_over):
            is_mine = contents.photos % turns == turn
            _include(contents, member, content)
            if kind := KINDS.get(split_suffix(member)[1]):
                passed_over[kind] += 1
            elif not is_mine:
                continue
            elif isinstance(content, str):
                yield Failed(name, member, content)
            elif change := reading.need(spell(photo_name(name, member)), is_replaced):
                yield _Photo(name, member, content, change)
            else:
                done += 1
    except PhotoError as error:
        fault = error.cause
    contents.passed_over = dict(passed_over)
    yield Ended(name, contents, done, fault, turns)


def _include(contents: Contents, member: str, content: bytes | str) -> None:
    contents.photos += 1
    contents.checksum = zlib.crc32(encode(member), contents.checksum)
    if isinstance(content, bytes):
        contents.checksum = zlib.crc32(content, contents.checksum)


def _is_replaced(reading: Reading) -> bool:
    """Whether the shard no longer starts with the photos that its records were written for."""
    known, source = reading.known, reading.source
    if reading.overwrite or not (known and reading.recorded) or (known.stamp and known.stamp == source.stamp):
        return False
    now = Contents()
    try:
        for member, content in islice(shard_photos(source.location, Counter()), known.photos):
            _include(now, member, content)
    except PhotoError:  # a broken copy shows nothing, and the reading proper reports it
        return False
    return now.checksum != known.checksum
