"""One run over shards and URLs. Whoever does the captioning, only this process writes."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from time import monotonic

from captioner.library.counts import Counts, shown
from captioner.library.ledger import Contents, Ledger
from captioner.library.listing import KINDS
from captioner.library.progress import Progress, progress_bar
from captioner.library.readings import Captioned, Ended, Event, Failed, Reading, photo_name
from captioner.library.sources import Source
from captioner.library.stores import Store
from captioner.records.text import one_line

log = logging.getLogger(__name__)

INCOMPLETE = "not finished, because a Ray worker died; run the same command again"


def _pause(elapsed: float, cost: float) -> float:
    """Seconds between checkpoints. They thin out in a long run, which would leave very many parts."""
    return max(5, min(elapsed / 100, 60), 20 * cost)


@dataclass
class _Underway:
    """A source that is being read, perhaps by several workers."""

    written: set[str] = field(default_factory=set)
    failures: list[Failed] = field(default_factory=list)
    ends: list[Ended] = field(default_factory=list)


@dataclass
class BulkJob:
    sources: dict[str, Source]
    """By the name that their records start with."""
    store: Store
    ledger: Ledger
    spell: Callable[[str], str]
    """A name as the store holds it."""
    source_of: Callable[[str], str]
    """From a record's name to its source's, both as the store holds them."""
    keywords: bool
    overwrite: bool
    counts: Counts
    _underway: dict[str, _Underway] = field(default_factory=lambda: defaultdict(_Underway))
    _progress: Progress = field(default_factory=Progress)

    def run(self, caption: Callable[[list[Reading]], Iterable[Event]], show_progress: bool) -> None:
        """`caption` is called, and so a model loaded, only if a source has to be read."""
        readings = {reading.name: reading for reading in self._readings()}
        if readings:
            self.ledger.save()  # an output that cannot be written is found before any work is done
            total = None if any(each.source.is_shard for each in readings.values()) else len(readings)
            try:
                with progress_bar(total if show_progress else 0) as self._progress:
                    self._follow(caption(list(readings.values())), readings)
            finally:
                self._checkpoint()
        for name in readings:
            self._report(name, "", INCOMPLETE)
        if self.sources or not self.counts.failed:
            self.store.finish()

    def _readings(self) -> Iterator[Reading]:
        """Names are gathered only for unfinished sources, so memory does not grow with the finished."""
        rows = Counter(
            self.source_of(key) for key, tagged in self.store.recorded() if tagged or not self.keywords
        )
        unfinished = {self.spell(name): name for name in self.sources if not self._pass_by(name, rows)}
        recorded, untagged = defaultdict(set), defaultdict(set)
        for key, tagged in self.store.recorded() if unfinished else ():
            if (source := self.source_of(key)) in unfinished:
                recorded[source].add(key)
                if self.keywords and not tagged:
                    untagged[source].add(key)
        for key, name in unfinished.items():
            yield Reading(
                name=name,
                source=self.sources[name],
                recorded=frozenset(recorded.pop(key, ())),
                untagged=frozenset(untagged.pop(key, ())),
                known=self.ledger.get(name),
                overwrite=self.overwrite,
            )

    def _pass_by(self, name: str, rows: Counter[str]) -> bool:
        """If the source is finished, it is counted here."""
        known = self.ledger.get(name)
        if self.overwrite or not (known and known.stamp and known.stamp == self.sources[name].stamp):
            return False
        if (known.failures or known.passed_over) and set(known.lacked) - set(KINDS.values()):
            return False  # an extra has been installed since
        if rows[self.spell(name)] < known.good_photos:
            return False
        self.counts.done += known.good_photos
        self.counts.passed_over.update(known.passed_over)
        for member, cause in known.failures:
            self._report(name, member, cause)
        return True

    def _follow(self, events: Iterable[Event], unfinished: dict[str, Reading]) -> None:
        began = monotonic()
        due = began + _pause(0, 0)
        for event in events:
            if event.source not in unfinished:
                continue
            underway = self._underway[event.source]
            if isinstance(event, Captioned):
                self._take(event, underway)
            elif isinstance(event, Failed):
                underway.failures.append(event)
                self._report(event.source, event.member, event.cause)
                self._progress.step()
            else:
                underway.ends.append(event)
                self.counts.done += event.done
                if len(underway.ends) == event.turns:
                    self._close(unfinished.pop(event.source), self._underway.pop(event.source))
            if (now := monotonic()) >= due:
                self._checkpoint()
                due = now + _pause(now - began, monotonic() - now)

    def _take(self, event: Captioned, underway: _Underway) -> None:
        record, name = event.record, str(event.record.name)
        if name in underway.written:  # a piece that Ray ran again
            return
        underway.written.add(name)
        with self._progress.printing():
            self.store.put(record, event.change)
        self._progress.step()
        if event.change == "tagged":
            self.counts.done += 1
            self.counts.given_keywords += 1
            return
        self.counts.captioned += 1
        if record.unsure:
            self.counts.unsure += 1
            log.warning(
                "%s: unsure: the model does not know what this is (confidence %.2f)",
                shown(f"{self.sources[event.source].location}{name.removeprefix(event.source)}"),
                record.confidence,
            )

    def _close(self, reading: Reading, underway: _Underway) -> None:
        name, ends, failures = reading.name, underway.ends, underway.failures
        contents = replace(ends[0].contents, failures=[(each.member, each.cause) for each in failures])
        fault = next((end.fault for end in ends if end.fault), "")
        if not fault and len(underway.written) + sum(end.done for end in ends) != contents.good_photos:
            fault = INCOMPLETE
        self.counts.passed_over.update(contents.passed_over)
        if fault:
            self._report(name, "", fault)
            # What a broken copy held must not take the place of what the records were written for.
            contents = reading.known or contents
        if fault or any(each.may_pass or not each.member for each in failures):
            contents = Contents(photos=contents.photos, checksum=contents.checksum)
        if contents.photos or not fault:
            self.ledger.put(name, contents)

    def _checkpoint(self) -> None:
        self.store.flush()
        self.ledger.save()

    def _report(self, source: str, member: str, cause: str) -> None:
        self.counts.failed += 1
        log.error("%s: %s", shown(photo_name(str(self.sources[source].location), member)), one_line(cause))
