"""Finding the photos below a folder."""

import os
from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES, photo_format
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
_SUFFIXES_BY_KIND = {
    "RAW": ".3fr .arw .cr2 .cr3 .crw .dcr .dng .erf .fff .gpr .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef"
    " .raf .raw .rw2 .rwl .sr2 .srf .srw .x3f",
    "video": ".3gp .avi .flv .lrv .m2ts .m4v .mkv .mov .mp4 .mpeg .mpg .mts .thm .webm .wmv",
}
KINDS = {suffix: kind for kind, suffixes in _SUFFIXES_BY_KIND.items() for suffix in suffixes.split()}
# Backups and unfinished downloads would pass for photos, and the rest are too many to open.
_NEVER_OPENED = (*KINDS, ".aae", ".json", ".bak", ".crdownload", ".part", "_original", "~")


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
    if suffix in SIDECAR_SUFFIXES or entry.name.lower().endswith(_NEVER_OPENED) or not os.path.isfile(entry):  # noqa: PTH113
        return False
    found = photo_format(entry.path)
    # Most RAW files are TIFFs too, in which Pillow would find only a thumbnail.
    return found is not None and not (found == "TIFF" and suffix)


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
        listing.photos += [prefix + name for name in photos]
        unrelated = without_sidecars(others, photos)
        listing.others += [prefix + name for name in unrelated]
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
