"""Joining a results file to a data set's photos, and naming every record that does not join."""

import json
import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.datasets import Dataset, Example, coco_id
from captioner.datasets.examples import some
from captioner.errors import CaptionerError
from captioner.records import Record, read_records

log = logging.getLogger(__name__)


def _endings(name: str) -> Iterator[str]:
    """a/b/c.jpg, b/c.jpg, c.jpg: a name depends on the folder that was captioned."""
    parts = name.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class _Index:
    def __init__(self, examples: Sequence[Example]) -> None:
        self._known: dict[tuple[str, object], list[Example]] = defaultdict(list)
        for example in examples:
            keys = [("id", example.id), ("name", example.name), ("coco", coco_id(example.name))]
            keys += [("ending", ending) for ending in _endings(example.name)]
            keys += [("stem", example.name.rpartition("/")[2].rpartition(".")[0])]
            for key in keys:
                self._known[key].append(example)

    def has_other_type(self, entry: Record) -> bool:
        """Whether its id would fit, were "42" written 42 or the other way round."""
        text = str(entry.id)
        other = int(text) if text == entry.id and text.isdecimal() and len(text) < 20 else text
        return not entry.name and ("id", other) in self._known

    def find(self, entry: Record) -> list[Example]:
        """A file name decides where there is one: ids made for photos outside COCO mean nothing elsewhere."""
        name = entry.name or str(entry.id)
        keys: list[tuple[str, object]] = [] if entry.name else [("id", entry.id)]
        keys += [("name", name), ("ending", name), *(("name", ending) for ending in _endings(name))]
        keys += [("stem", name), ("coco", coco_id(name))]
        return next((self._known[key] for key in keys if key[1] is not None and key in self._known), [])


def _labels(entries: Sequence[Record]) -> str:
    return some(list(dict.fromkeys(entry.name or json.dumps(entry.id) for entry in entries)))


def read_results(path: Path) -> list[Record]:
    entries = read_records(path)
    if not entries:
        raise CaptionerError(f"{path}: holds no results")
    if several := [entry for entry in entries if len(entry.captions) != 1]:
        raise CaptionerError(f"{path}: each photo needs exactly one caption, unlike {_labels(several)}")
    return entries


def split_of_results(entries: Sequence[Record], dataset: Dataset) -> str | None:
    """The split that holds every result that the data set knows, if one does."""
    known = list(filter(_Index(dataset.examples).find, entries))
    for split in reversed(dataset.splits):
        if all(map(_Index(dataset.split(split)).find, known)):
            return split
    return None


def match_results(
    path: Path,
    entries: Sequence[Record],
    wanted: Sequence[Example],
    dataset: Dataset,
    skip_unknown: bool = False,
) -> dict[Example, str]:
    """The caption of each wanted photo that has one. Results for the data set's other photos are dropped."""
    index = _Index(wanted)
    found = [(entry, index.find(entry)) for entry in entries]
    strays = [entry for entry, fits in found if not fits]
    everything = _Index(dataset.examples) if strays else index
    strays = [entry for entry in strays if not everything.find(entry)]
    times = Counter(id(fits[0]) for _, fits in found if len(fits) == 1)
    kind = "integers" if isinstance(wanted[0].id, int) else "strings"
    faults = {
        f"ids of the wrong type (the data set's are {kind})": list(filter(everything.has_other_type, strays)),
        f"not in {dataset.source} (--skip-unknown leaves them out)": [
            entry for entry in strays if not (skip_unknown or everything.has_other_type(entry))
        ],
        "repeated": [entry for entry, fits in found if len(fits) == 1 and times[id(fits[0])] > 1],
        "fit several photos (give --split, or names with folders)": [e for e, fits in found if len(fits) > 1],
    }
    if named := [f"{fault}: {_labels(culprits)}" for fault, culprits in faults.items() if culprits]:
        raise CaptionerError(f"{path}: {'; '.join(named)}")
    if dropped := [entry for entry, fits in found if not fits]:
        log.warning("%s: not scored, being for other photos: %s", path, _labels(dropped))
    return {fits[0]: entry.captions[0] for entry, fits in found if fits}
