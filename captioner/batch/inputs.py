"""From the paths that a user gave to a list of photos, each with a name of its own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from captioner.batch.formats import name_hash
from captioner.errors import PhotoError
from captioner.folders import KINDS, SIDECAR_SUFFIXES, split_suffix, walk, without_sidecars
from captioner.overlay import OVERLAY_SUFFIX


@dataclass
class Inputs:
    base: Path
    """The folder given, or the deepest one that holds everything given."""
    names: list[str] = field(default_factory=list)
    """The photos, relative to `base`, with `/`."""
    passed_over: Counter[str] = field(default_factory=Counter)
    failures: list[PhotoError] = field(default_factory=list)

    def path(self, name: str) -> str:
        return os.path.join(self.base, name.replace("/", os.sep))  # noqa: PTH118


def find_inputs(paths: Sequence[Path], shard: tuple[int, int], output: Path | None) -> Inputs:
    """Photos come once each, in the order of `paths`, and by name within a folder."""
    folders = {path: os.path.isdir(path) for path in paths}  # noqa: PTH112  (it raises nothing)
    homes = {
        path: Path(os.path.realpath(path if is_folder else path.parent))
        for path, is_folder in folders.items()
    }
    # A missing path counts too, or the other photos' names would change with a disk that is not mounted.
    inputs = Inputs(Path(os.path.commonpath(list(homes.values()))))
    photos, others, given = [], [], []
    for path, home in homes.items():
        prefix = "".join(f"{part}/" for part in home.relative_to(inputs.base).parts)
        if folders[path]:
            listing = walk(path)
            photos += [prefix + name for name in listing.photos]
            others += [prefix + name for name in listing.others]
            inputs.failures += listing.failures
        elif not os.path.lexists(path):
            inputs.failures.append(PhotoError(str(path), "no such file or folder"))
        elif len(paths) > 1 and split_suffix(path.name)[1] in (*KINDS, *SIDECAR_SUFFIXES):
            given.append(prefix + path.name)  # `photos/*` names these too
        elif kind := KINDS.get(split_suffix(path.name)[1]):
            inputs.failures.append(PhotoError(str(path), f"{kind} files are not read; export a JPEG"))
        elif len(paths) == 1 or not (path.name.endswith(OVERLAY_SUFFIX) or path == output):
            photos.append(prefix + path.name)
    others += without_sidecars(given, photos)

    index, count = shard

    def in_shard(name: str) -> bool:
        # By name, so that adding photos moves none to another shard. macOS spells accents its own way.
        return count == 1 or name_hash(unicodedata.normalize("NFC", name)) % count == index % count

    inputs.names = [name for name in dict.fromkeys(photos) if in_shard(name)]
    ours = os.path.realpath(output) if output else None
    for name in filter(in_shard, dict.fromkeys(others)):
        if inputs.path(name) != ours:
            suffix = split_suffix(name)[1]
            inputs.passed_over[KINDS.get(suffix) or suffix or "without extension"] += 1
    return inputs
