"""What lies beside the photos in one folder."""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cached_property

from captioner.io.paths import composed, split_suffix
from captioner.library.listing import SIDECAR_SUFFIXES, is_ignored, is_photo, precedence


def _folded(name: str) -> str:
    """Letter case is ignored, as it is by the disks of Windows and macOS."""
    return name.lower() if name.isascii() else composed(name).casefold()


class Neighbours:
    """Listed once. A folder that allows no listing seems empty."""

    def __init__(self, folder: str) -> None:
        self.prefix = os.path.join(folder, "")  # noqa: PTH118
        self._sidecars: dict[str, list[str]] = {}
        self._names: list[str] = []
        with suppress(OSError):
            self._names = os.listdir(folder)  # noqa: PTH208
        for name in self._names:
            self.add(name)

    def add(self, name: str) -> None:
        folded = _folded(name)
        if folded.endswith(SIDECAR_SUFFIXES):
            known = self._sidecars.setdefault(folded.rpartition(".")[0], [])
            if name not in known:
                known.append(name)

    def sidecars(self, photo: str) -> list[str]:
        """The names of all that could be this photo's."""
        folded = _folded(photo)
        return self._sidecars.get(folded, []) + self._sidecars.get(folded.rpartition(".")[0], [])

    def sidecar(self, owner: str, kind: str) -> str:
        """The path of `owner.kind`, as the folder spells it if it has one."""
        wanted = composed(owner), f".{kind}"
        spelled = [
            name for name in self._sidecars.get(_folded(owner), ()) if split_suffix(composed(name)) == wanted
        ]
        default = f"{owner}.{kind}"
        return self.prefix + (default if default in spelled or not spelled else spelled[0])

    def rivals(self, photo: str, kind: str) -> list[str]:
        """The other photos, even outside this run, with as good a claim to a sidecar named after its stem."""
        stem, own = _folded(split_suffix(photo)[0]), precedence(photo, kind)
        others = [name for name in self._claimants.get(stem, ()) if name != photo]
        return [name for name in others if precedence(name, kind) <= own or _folded(name) == stem]

    def is_outranked(self, photo: str, kind: str) -> bool:
        """Whether that sidecar is another file's, as `a.xmp` is `a.NEF`'s and not `a.JPG`'s."""
        return any(precedence(name, kind) < precedence(photo, kind) for name in self.rivals(photo, kind))

    def has_twin(self, photo: str) -> bool:
        """Whether a file of any kind but a sidecar has the same stem."""
        return any(name != photo for name in self._by_stem.get(_folded(split_suffix(photo)[0]), ()))

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        by_stem = defaultdict(list)
        for name in self._names:
            stem, suffix = split_suffix(name)
            if suffix not in SIDECAR_SUFFIXES:
                by_stem[_folded(stem)].append(name)
        return by_stem

    @cached_property
    def _claimants(self) -> dict[str, list[str]]:
        claimants = defaultdict(list)
        with suppress(OSError), os.scandir(self.prefix) as entries:
            for entry in entries:
                if not is_ignored(entry.name) and is_photo(entry):
                    for claim in {entry.name, split_suffix(entry.name)[0]}:
                        claimants[_folded(claim)].append(entry.name)
        return claimants
