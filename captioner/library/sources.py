"""From paths and URLs to a list of shards and loose photos."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES
from captioner.io.parallel import ordered_map
from captioner.io.paths import split_suffix
from captioner.io.urls import Location, cause_of
from captioner.library.inputs import in_shard
from captioner.library.listing import KINDS, SIDECAR_SUFFIXES, is_ignored, live_clips, walk, without_sidecars
from captioner.library.patterns import is_shard
from captioner.records.formats import FORMATS_BY_SUFFIX

REQUESTS_AT_ONCE = 8
# What each file system calls the thing that changes when a file does, the most telling first.
_VERSIONS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "created")
_NOT_PHOTOS = {*SIDECAR_SUFFIXES, *KINDS, *FORMATS_BY_SUFFIX, ".parquet"} - {""}


class Source(NamedTuple):
    """A shard or a loose photo."""

    location: Location
    size: int
    stamp: str
    """Changes when the file does. Empty where the file system cannot tell."""

    @property
    def is_shard(self) -> bool:
        return is_shard(self.location.name)


@dataclass
class Found:
    folders: list[str] = field(default_factory=list)
    """Those that were given, or that hold what was."""
    sources: list[Source] = field(default_factory=list)
    passed_over: Counter[str] = field(default_factory=Counter)
    failures: list[PhotoError] = field(default_factory=list)


def find_sources(given: Sequence[Path | str], shard: tuple[int, int], output: Location | None) -> Found:
    """Each comes once, in the order given, and by name within a folder."""
    locations = [Location.of(_resolved(each)) for each in dict.fromkeys(given)]
    find = partial(_find, shard=shard, output=str(output), alone=len(locations) == 1)
    found, sources = Found(), dict[str, Source]()
    for each in ordered_map(find, locations, REQUESTS_AT_ONCE):
        found.folders += each.folders
        found.passed_over += each.passed_over
        found.failures += each.failures
        for source in each.sources:
            sources.setdefault(str(source.location), source)
    found.sources = list(sources.values())
    return found


def _resolved(given: Path | str) -> Path | str:
    """A link to a file keeps its own name, as in a hub's cache, where the target has no extension."""
    if isinstance(given, str):
        return given
    return given.resolve() if given.is_dir() else given.parent.resolve() / given.name


def _find(location: Location, shard: tuple[int, int], output: str, alone: bool) -> Found:
    try:
        folder, files, photos, failures = _listed(location, alone)
    except Exception as error:  # each file system has errors of its own
        # The folder still counts, so that the others' names do not depend on this one's arrival.
        folders = [str(location).rpartition("/")[0]] if is_shard(location.name) else []
        return Found(folders, failures=[PhotoError(str(location), cause_of(error))])
    found = Found([folder], failures=failures)
    # Among the photos of a folder, a tar file is more likely their backup than more of them.
    wanted = photos or [name for name in files if is_shard(name)]
    for name in wanted:
        if in_shard(name, *shard):
            found.sources.append(_source(location, files[name]))
    for name in without_sidecars(sorted(files.keys() - wanted), photos):
        if in_shard(name, *shard) and f"{folder}/{name}" != output:
            suffix = split_suffix(name)[1]
            found.passed_over[KINDS.get(suffix) or suffix or "without extension"] += 1
    return found


def _listed(location: Location, alone: bool) -> tuple[str, dict[str, Any], list[str], list[PhotoError]]:
    """The folder; its files by name, each with its details or a local path; the photos; what went wrong."""
    system, path = location.system, location.path.rstrip("/")
    if location.is_local and os.path.isdir(location.path):  # noqa: PTH112
        listing = walk(Path(location.path))
        paths = {name: f"{path}/{name}" for name in listing.photos + listing.others}
        return path, paths, listing.photos, listing.failures
    wildcard = None if location.is_local or location.is_web else re.search(r"[*?\[]", path)
    if wildcard and not _is_there(location):
        root = path[: wildcard.start()].rpartition("/")[0]
        details: dict[str, Any] = {}
        for match, each in system.glob(path, detail=True).items():
            details |= system.find(match, detail=True) if each["type"] == "directory" else {match: each}
    elif (each := system.info(location.path))["type"] == "directory":
        root, details = path, system.find(path, detail=True)
    else:
        folder, _, name = str(location).rpartition("/")
        is_other = not alone and split_suffix(name)[1] in _NOT_PHOTOS  # from `photos/*`
        return folder, {name: each | {"name": location.path}}, [] if is_other else [name], []
    if not details:
        raise FileNotFoundError
    named = ((match[len(root) :].lstrip("/"), each) for match, each in sorted(details.items()))
    files = {
        name: each
        for name, each in named
        if name.rpartition("/")[2] and not any(map(is_ignored, name.split("/")))
    }
    photos = [name for name in files if split_suffix(name)[1] in PHOTO_SUFFIXES]
    return str(location.at(root)).rstrip("/"), files, sorted({*photos} - live_clips(photos)), []


def _is_there(location: Location) -> bool:
    """Brackets may be part of a name."""
    return not re.search(r"[*?]", location.path) and location.system.exists(location.path)


def _source(near: Location, details: dict[str, Any] | str) -> Source:
    if isinstance(details, str):
        try:
            status = os.stat(details)  # noqa: PTH116
        except OSError:  # reading it will say why
            return Source(near.at(details), 0, "")
        details = {"name": details, "size": status.st_size, "mtime": status.st_mtime}
    size, version = details.get("size") or 0, next(filter(None, map(details.get, _VERSIONS)), None)
    return Source(near.at(details["name"]), size, f"{size} {version}" if version else "")


def common_base(folders: Iterable[str]) -> str:
    """The deepest folder that holds all those on the first one's drive, bucket or server."""
    split = [_split(folder) for folder in folders]
    if not split:
        return ""
    steps = os.path.commonprefix([parts for root, parts in split if root == split[0][0]])  # noqa: RUF071
    return "/".join([split[0][0], *steps])


def name_from(base: str, location: str) -> str:
    """With `..` where needed, or in full if there is no way from one to the other."""
    if location.startswith(f"{base}/"):
        return location[len(base) + 1 :]
    (root, start), (own_root, parts) = _split(base), _split(location)
    if root != own_root:
        return location
    shared = len(os.path.commonprefix([start, parts]))  # noqa: RUF071
    return "/".join([".."] * (len(start) - shared) + parts[shared:])


def _split(location: str) -> tuple[str, list[str]]:
    scheme, mark, rest = location.rpartition("://")
    root, *parts = rest.split("/")
    return scheme + mark + root, parts
