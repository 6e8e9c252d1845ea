"""Joining a results file to a data set's photos, and naming every record that does not join."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from captioner.datasets import Dataset, Example, coco_id
from captioner.datasets.entries import Entry, read_entries
from captioner.datasets.records import some
from captioner.errors import CaptionerError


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

    def has_other_type(self, photo_id: int | str | None) -> bool:
        if isinstance(photo_id, str):
            return photo_id.isdecimal() and len(photo_id) < 20 and ("id", int(photo_id)) in self._known
        return ("id", str(photo_id)) in self._known

    def find(self, entry: Entry) -> list[Example]:
        """A file name decides where there is one: ids made for photos outside COCO mean nothing elsewhere."""
        name = entry.name or str(entry.id)
        keys: list[tuple[str, object]] = [] if entry.name else [("id", entry.id)]
        keys += [("name", name), ("ending", name), *(("name", ending) for ending in _endings(name))]
        keys += [("stem", name), ("coco", coco_id(name))]
        return next((self._known[key] for key in keys if key[1] is not None and key in self._known), [])


def _label(entry: Entry) -> str:
    return entry.name or json.dumps(entry.id)


def read_results(path: Path) -> list[Entry]:
    entries = read_entries(path)
    if not entries:
        raise CaptionerError(f"{path}: holds no results")
    if several := [_label(entry) for entry in entries if len(entry.captions) != 1]:
        raise CaptionerError(f"{path}: each photo needs exactly one caption, unlike {some(several)}")
    return entries


def split_of_results(entries: Sequence[Entry], dataset: Dataset) -> str | None:
    """The split that holds every result, if one does."""
    for split in reversed(dataset.splits):
        index = _Index(dataset.split(split))
        if all(map(index.find, entries)):
            return split
    return None


def match_results(
    path: Path, entries: Sequence[Entry], wanted: Sequence[Example], dataset: Dataset
) -> dict[Example, str]:
    """The caption of each wanted photo that has one. Results for the data set's other photos are dropped."""
    index = _Index(wanted)
    found = [index.find(entry) for entry in entries]
    strays = [entry for entry, examples in zip(entries, found, strict=True) if not examples]
    everything = _Index(dataset.examples) if strays else index
    unknown = [entry for entry in strays if not everything.find(entry)]
    times = Counter(id(examples[0]) for examples in found if len(examples) == 1)
    joined = [(entry, examples) for entry, examples in zip(entries, found, strict=True) if examples]
    kind = "integers" if isinstance(wanted[0].id, int) else "strings"

    def mistyped(entry: Entry) -> bool:
        return not entry.name and everything.has_other_type(entry.id)

    faults = {
        f"ids of the wrong type (the data set's are {kind})": list(filter(mistyped, unknown)),
        f"unknown to {dataset.source}": [entry for entry in unknown if not mistyped(entry)],
        "repeated": [entry for entry, examples in joined if times[id(examples[0])] > 1],
        "fit several photos (give --split, or names with folders)": [
            e for e, fits in joined if len(fits) > 1
        ],
    }
    if named := [f"{k}: {some(list(dict.fromkeys(map(_label, v))))}" for k, v in faults.items() if v]:
        raise CaptionerError(f"{path}: {'; '.join(named)}")
    return {examples[0]: entry.captions[0] for entry, examples in joined}
