"""Passing over finished photos without opening a file."""

import os
import zlib
from collections.abc import Sequence
from itertools import groupby

from captioner.io.paths import split_suffix
from captioner.library.catalogue import Catalogue
from captioner.library.identity import stamp
from captioner.library.inputs import Inputs
from captioner.library.lookup import SidecarLookup
from captioner.library.neighbours import Neighbours
from captioner.library.places import Photo, Recording
from captioner.records.names import name_hash
from captioner.records.text import encode


class FinishedPhotos:
    """A photo is finished while its file, its sidecars and its record are as the same job last left them."""

    def __init__(
        self,
        catalogue: Catalogue,
        lookup: SidecarLookup,
        recording: Recording | None,
        job: Sequence[object],
        model_settings: Sequence[object],
    ) -> None:
        """`job` says what is written where. `model_settings` could make an unsure picture a sure one."""
        self._catalogue, self._lookup, self._recording = catalogue, lookup, recording
        self._job, self._model = name_hash(repr(job)), name_hash(repr(model_settings))

    def unfinished(self, inputs: Inputs) -> list[str]:
        found, known = [], {}
        new_stems = set()
        for folder, names in groupby(inputs.names, key=lambda name: name[: name.rfind("/") + 1]):
            path = os.path.dirname(inputs.path(folder))  # noqa: PTH120
            if path not in known:
                known[path] = self._catalogue.finished(self._job, path)
            states, beside, start = known[path], self._lookup.neighbours(path), len(folder)
            for name in names:
                file = name[start:]
                last = states.get(os.fsencode(file))
                if last is None or last ^ self._state(
                    name, file, stamp(beside.prefix + file), beside
                ) not in (0, self._model):
                    found.append(name)
                    if last is None and states and beside.sidecars(file):
                        new_stems.add(split_suffix(name)[0])
        if not new_stems:
            return found
        # A new file may take over a sidecar of its stem, and the file that had it then needs another.
        changed = set(found)
        return [name for name in inputs.names if name in changed or split_suffix(name)[0] in new_stems]

    def state(self, photo: Photo) -> int:
        folder, file = os.path.split(photo.path)
        return self._state(photo.name, file, photo.stamp, self._lookup.neighbours(folder))

    def add(self, path: str, state: int, for_this_model: bool) -> None:
        self._catalogue.finish(self._job, path, state ^ self._model if for_this_model else state)

    def _state(self, name: str, file: str, photo_stamp: int, beside: Neighbours) -> int:
        sidecars = recorded = 0
        for sidecar in beside.sidecars(file):
            sidecars += stamp(beside.prefix + sidecar)
        if (recording := self._recording) and (
            record := recording.output.records.get(recording.names.key(name))
        ):
            recorded = zlib.crc32(encode(record.text + "\t".join(record.keywords or ())), 1 + record.unsure)
        return hash((photo_stamp, sidecars, recorded))  # of integers, so the same in every process
