"""Finding the photos below a folder."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES, photo_format
from captioner.images.formats import NOT_INSTALLED, RAW_SUFFIXES, VIDEO_SUFFIXES
from captioner.io.paths import composed, split_suffix
from captioner.overlay import OVERLAY_SUFFIXES

# Thumbnails, resource forks and waste bins that systems leave among photos.
SYSTEM_FOLDERS = frozenset(
    {
        "__MACOSX",
        "@eaDir",
        "@Recycle",
        "#recycle",
        "#snapshot",
        "$RECYCLE.BIN",
        "System Volume Information",
        "lost+found",
    }
)
SIDECAR_SUFFIXES = (".txt", ".caption", ".xmp")
KINDS = NOT_INSTALLED
"""What the summary calls the files that an extra would read, by their extension."""
# Cameras write small copies beside a video, and GoPros a RAW file that LibRaw cannot read beside a JPEG.
_COPIES = (".lrv", ".thm", ".gpr")
CLIPS_BY_STILL = {".heic": (".mov", ".mp4"), ".jpg": (".mov",), ".jpeg": (".mov",)}
# Backups and unfinished downloads would pass for photos, and the rest are too many to open.
NEVER_OPENED = (*KINDS, *_COPIES, ".aae", ".json", ".bak", ".crdownload", ".part", "_original", "~")


@dataclass
class Listing:
    """Names are relative to the folder, with `/`."""

    photos: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    """Visible files that are not photos, their sidecars or our overlays."""
    failures: list[PhotoError] = field(default_factory=list)
    """Folders that could not be listed."""
    has_sidecars: bool = False


def is_ignored(name: str) -> bool:
    return name.startswith(".") or name in SYSTEM_FOLDERS or name.endswith(OVERLAY_SUFFIXES)


def is_photo(entry: os.DirEntry[str]) -> bool:
    """By its extension; where that says nothing, by its content."""
    suffix = split_suffix(entry.name)[1]
    if suffix in PHOTO_SUFFIXES:
        return True
    if suffix in SIDECAR_SUFFIXES or entry.name.lower().endswith(NEVER_OPENED) or not os.path.isfile(entry):  # noqa: PTH113
        return False
    found = photo_format(entry.path)
    # Many other formats are TIFFs too, in which Pillow would find only a thumbnail, or are MP4s.
    return found is not None and not (found in ("TIFF", "VIDEO") and suffix)


def precedence(name: str, kind: str) -> int:
    """Of the files with one stem, the lowest has the sidecar of this kind that is named after the stem.

    `a.xmp` holds Lightroom's edits to a camera's own RAW file, and trainers read `a.txt` for a still.
    """
    suffix = split_suffix(name)[1]
    if suffix not in RAW_SUFFIXES:
        return 2 if suffix in VIDEO_SUFFIXES else 0
    return 1 if kind != "xmp" else -1 if suffix == ".dng" else -2


def live_clips(names: list[str]) -> set[str]:
    """An iPhone's Live Photo is a still and, under the same stem, the seconds around it."""
    split = [split_suffix(name) for name in names]
    clips = {(stem, clip) for stem, suffix in split for clip in CLIPS_BY_STILL.get(suffix, ())}
    return {name for name, parts in zip(names, split, strict=True) if parts in clips}


def walk(root: Path) -> Listing:
    """Everything below `root`, sorted by name. Links are followed, but each folder is entered once."""
    listing, root = Listing(), root.resolve()
    entered = set(root.parents)  # a link to one of these is a loop, and would bring in all that it holds
    waiting = deque([(root, "")])
    while waiting:
        folder, prefix = waiting.popleft()
        if folder in entered:
            continue
        entered.add(folder)
        try:
            with os.scandir(folder) as found:
                entries = sorted((entry for entry in found if not is_ignored(entry.name)), key=os.fspath)
        except OSError as error:
            listing.failures.append(PhotoError(str(root / prefix), error.strerror or str(error)))
            continue
        photos: list[str] = []
        others: list[str] = []
        for entry in entries:
            if entry.is_symlink() and os.path.isdir(entry):  # noqa: PTH112
                # Links wait until the end, so that a folder which is also there in person keeps its own name.
                waiting.append((Path(entry).resolve(), f"{prefix}{entry.name}/"))
            elif entry.is_dir(follow_symlinks=False):
                waiting.appendleft((Path(entry), f"{prefix}{entry.name}/"))
            else:
                (photos if is_photo(entry) else others).append(entry.name)
        clips = live_clips(photos)
        listing.photos += [prefix + name for name in photos if name not in clips]
        unrelated = without_sidecars(others, photos)
        listing.others += [prefix + name for name in (*unrelated, *clips)]
        listing.has_sidecars = listing.has_sidecars or len(unrelated) < len(others)
    listing.photos.sort()
    listing.others.sort()
    return listing


def without_sidecars(names: list[str], photos: list[str]) -> list[str]:
    owners = {composed(each) for photo in photos for each in (photo, split_suffix(photo)[0])} if names else ()
    return [
        name
        for name in names
        if not (name.lower().endswith(SIDECAR_SUFFIXES) and composed(name.rpartition(".")[0]) in owners)
    ]
