"""Joining a results file to a data set's photos, and naming every record that does not join."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.datasets import Dataset, Example, coco_id
from captioner.datasets.examples import some
from captioner.errors import CaptionerError
from captioner.io.paths import composed
from captioner.records import Record
from captioner.records.reading import each_record

log = logging.getLogger(__name__)

_SHOWN = 5
# Up to so many results too many, the whole file is read, so that each kind of fault can be named.
_MOST_SURPLUS = 100_000


def _endings(name: str) -> Iterator[str]:
    """a/b/c.jpg, b/c.jpg, c.jpg: a name depends on the folder that was captioned."""
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class _Index:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._known: dict[tuple[str, object], list[Example]] = defaultdict(list)
        for example in examples:
            name = composed(example.name)
            keys = [("id", example.id), ("exact", example.name), ("name", name), ("coco", coco_id(name))]
            keys += [("ending", ending) for ending in _endings(name)]
            keys += [("stem", name.rpartition("/")[2].rpartition(".")[0])]
            for key in keys:
                self._known[key].append(example)

    def has_other_type(self, record: Record) -> bool:
        """Whether its id would fit, were "42" written 42 or the other way round."""
        text = str(record.id)
        other = int(text) if text == record.id and text.isdecimal() and len(text) < 20 else text
        return not record.name and ("id", other) in self._known

    def find(self, record: Record) -> list[Example]:
        """A file name decides where there is one: ids made for photos outside COCO mean nothing elsewhere."""
        name = composed(record.name or str(record.id))
        keys: list[tuple[str, object]] = [("exact", record.name) if record.name else ("id", record.id)]
        keys += [("name", name), ("ending", name), *(("name", ending) for ending in _endings(name))]
        keys += [("stem", name), ("coco", coco_id(name))]
        return next((self._known[key] for key in keys if key[1] is not None and key in self._known), [])


def _labels(records: Sequence[Record]) -> str:
    return some(list(dict.fromkeys(record.name or json.dumps(record.id) for record in records)))


def read_results(path: Path, dataset: Dataset, skip_unknown: bool = False) -> list[Record]:
    """Memory follows the size of the data set, however many results the file holds."""
    listed = [*dataset.examples, *dataset.uncaptioned]
    index = _Index(listed)
    kept: list[Record] = []
    skipped: list[Record] = []
    count = 0
    for record in each_record(path):
        count += 1
        if not skip_unknown or index.find(record) or index.has_other_type(record):
            kept.append(record)
        elif len(skipped) < _SHOWN:
            skipped.append(record)
        if len(kept) > len(listed) + _MOST_SURPLUS:
            unknown = [record for record in kept if not index.find(record)]
            faults = f"some are not in it (--skip-unknown leaves them out): {_labels(unknown[:_SHOWN])}"
            raise CaptionerError(
                f"{path}: holds far more results than the {len(listed):,} photos of {dataset.source}; "
                f"{faults if unknown else 'give each photo one caption'}"
            )
    if not count:
        raise CaptionerError(f"{path}: holds no results")
    if several := [record for record in kept if len(record.captions) != 1]:
        raise CaptionerError(f"{path}: each photo needs exactly one caption, unlike {_labels(several)}")
    if skipped:
        rest = count - len(kept) - len(skipped)
        labels = _labels(skipped) + (f" and {rest:,} more" if rest else "")
        log.warning("%s: not scored, being for other photos: %s", path, labels)
    return kept


def split_of_results(records: Sequence[Record], dataset: Dataset) -> str | None:
    """The split that holds every result that the data set knows, if one does."""
    known = list(filter(_Index(dataset.examples).find, records))
    for split in reversed(dataset.splits):
        if all(map(_Index(dataset.split(split)).find, known)):
            return split
    return None


def match_results(
    path: Path, records: Sequence[Record], wanted: Sequence[Example], dataset: Dataset
) -> dict[Example, str]:
    """The caption of each wanted photo that has one. Results for the data set's other photos are dropped."""
    index = _Index(wanted)
    found = [(record, index.find(record)) for record in records]
    strays = [record for record, fits in found if not fits]
    everything = _Index([*dataset.examples, *dataset.uncaptioned]) if strays else index
    strays = [record for record in strays if not everything.find(record)]
    times = Counter(id(fits[0]) for _, fits in found if len(fits) == 1)
    kind = "integers" if isinstance(wanted[0].id, int) else "strings"
    faults = {
        f"ids of the wrong type (the data set's are {kind})": list(filter(everything.has_other_type, strays)),
        f"not in {dataset.source} (--skip-unknown leaves them out)": [
            record for record in strays if not everything.has_other_type(record)
        ],
        "repeated": [record for record, fits in found if len(fits) == 1 and times[id(fits[0])] > 1],
        "fit several photos (give --split, or names with folders)": [e for e, fits in found if len(fits) > 1],
    }
    if named := [f"{fault}: {_labels(culprits)}" for fault, culprits in faults.items() if culprits]:
        raise CaptionerError(f"{path}: {'; '.join(named)}")
    if copies := [r for r, fits in found if fits and r.is_copied and fits[0].has_caption(r.text)]:
        raise CaptionerError(
            f"{path}: for {_labels(copies)} it holds the references themselves, which `caption` took from "
            "the sidecars; caption again with --overwrite and without --sidecar, or leave out --results"
        )
    dropped = [record for record, fits in found if not fits]
    if dropped and len(dropped) == len(found) and all(map(_Index(dataset.uncaptioned).find, dropped)):
        raise CaptionerError(
            f"{path}: its photos have no references in {dataset.source} to be scored against"
        )
    if dropped:
        log.warning("%s: not scored, being for other photos: %s", path, _labels(dropped))
    return {fits[0]: record.captions[0] for record, fits in found if fits}
