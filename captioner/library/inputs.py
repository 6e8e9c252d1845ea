"""From the paths that a user gave to a list of photos, each with a name of its own."""

import os
import stat
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from captioner.errors import PhotoError
from captioner.io.paths import common_folder, composed, name_prefix, split_suffix
from captioner.library.listing import KINDS, SIDECAR_SUFFIXES, Listing, walk, without_sidecars
from captioner.library.patterns import is_shard
from captioner.overlay import OVERLAY_SUFFIXES
from captioner.records.names import name_hash


@dataclass
class Inputs:
    base: Path
    """The folder given, or the deepest one that holds everything given on the first one's drive."""
    first: Path
    """The first folder given, or that of the first photo."""
    names: list[str] = field(default_factory=list)
    """The photos, relative to `base`, with `/`. Those on another drive are named in full."""
    passed_over: Counter[str] = field(default_factory=Counter)
    failures: list[PhotoError] = field(default_factory=list)
    has_folder_of_shards: bool = False
    """One of the folders given holds tar files and no photo."""

    def path(self, name: str) -> str:
        return os.path.join(self.base, name.replace("/", os.sep))  # noqa: PTH118


def find_inputs(paths: Sequence[Path], shard: tuple[int, int], output: Path | None) -> Inputs:
    """Photos come once each, in the order of `paths`, and by name within a folder."""
    failures = []
    listings: list[tuple[Path, Listing]] = []
    files_by_folder: dict[Path, Listing] = {}
    for path in dict.fromkeys(paths):
        suffix = split_suffix(path.name)[1]
        try:
            is_folder = stat.S_ISDIR(path.stat().st_mode)
        except OSError as error:
            cause = "no such file or folder" if isinstance(error, FileNotFoundError) else error.strerror
            failures.append(PhotoError(str(path), str(cause)))
            continue
        if is_folder:
            listings.append((path.resolve(), walk(path)))
        elif len(paths) == 1 or not (path.name.endswith(OVERLAY_SUFFIXES) or path == output):
            folder = path.parent.resolve()
            files = files_by_folder.setdefault(folder, Listing())
            if len(paths) > 1 and (suffix in KINDS or suffix in SIDECAR_SUFFIXES):  # from `photos/*`
                files.others.append(path.name)
            else:
                files.photos.append(path.name)
                listings.append((folder, Listing([path.name])))
    for folder, files in files_by_folder.items():
        listings.append((folder, Listing(others=without_sidecars(files.others, files.photos))))

    folders = list(dict.fromkeys(folder for folder, _ in listings)) or [Path.cwd()]
    inputs = Inputs(common_folder(folders), folders[0], failures=failures)
    prefixes = {folder: name_prefix(folder, inputs.base) for folder in folders}
    photos: dict[str, bool] = {}
    others: dict[str, bool] = {}
    for folder, listing in listings:
        prefix = prefixes[folder]
        inputs.failures += listing.failures
        inputs.has_folder_of_shards |= not listing.photos and any(map(is_shard, listing.others))
        for chosen, names in ((photos, listing.photos), (others, listing.others)):
            for name in names:
                chosen.setdefault(prefix + name, in_shard(name, *shard))
    inputs.names = [name for name, wanted in photos.items() if wanted]
    own_output = output and os.path.realpath(output)
    for name, wanted in others.items():
        if wanted and inputs.path(name) != own_output:
            suffix = split_suffix(name)[1]
            inputs.passed_over[KINDS.get(suffix) or suffix or "without extension"] += 1
    return inputs


def in_shard(name: str, index: int, count: int) -> bool:
    """By the name within its own input, so neither new photos nor other inputs move it to another shard."""
    return count == 1 or name_hash(composed(name)) % count == index % count
