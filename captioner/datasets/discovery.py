"""Finding the captions in a data set's folder, and the splits that its file and folder names imply."""

import logging
import re
from collections.abc import Collection
from functools import cache
from itertools import product
from pathlib import Path

from captioner.datasets.examples import some
from captioner.datasets.photos import Tree
from captioner.errors import CaptionerError
from captioner.io.folders import split_suffix, walk
from captioner.records import Record, read_records
from captioner.records.columns import split_named
from captioner.records.reading import naming
from captioner.records.text import checked_caption, read_text

log = logging.getLogger(__name__)

_SPLIT = r"(?:train|training|val|valid|validation|dev|test)"
_TABLE = r"\.(?:csv|tsv|jsonl|json)"
# The first of these that a folder holds is its annotations.
_PUBLISHED_FILES = (
    r"dataset_(?:coco|flickr8k|flickr30k)\.json",
    rf"captions_{_SPLIT}2017\.json",
    rf"captions_{_SPLIT}\d*\.json",
    rf"textcaps_[\d.]+_{_SPLIT}\.json|nocaps_val_\d+_captions\.json",
    r"flickr8k\.token\.txt|.*\.token",
)
_USUAL_TABLES = (
    rf"(?:metadata|captions){_TABLE}|captions\.txt",
    rf"(?:.*[_.-])?{_SPLIT}(?:_captions)?{_TABLE}",
)
_ANY_TABLES = (rf"(?!boxes\.|instances_).*{_TABLE}", r"(?!readme|licen[cs]e).*\.txt")
_SPLIT_LIST = re.compile(rf"flickr_8k\.({_SPLIT})images\.txt|({_SPLIT})\.txt", re.IGNORECASE)
_ANNOTATION_FOLDER = re.compile(
    r"annotations?(_\w+)?|captions|caption_datasets|karpathy|splits|flickr8k_text", re.IGNORECASE
)
_SIDECAR_SUFFIXES = (".txt", ".caption")
_NO_SUCH_PHOTO = "2258277193_586949ec62.jpg.1"  # a slip in Flickr8k's official captions


def annotation_root(file: Path) -> Path:
    """The data set's folder, for an annotation file that may be in a folder of its own."""
    return next(folder for folder in file.absolute().parents if not _ANNOTATION_FOLDER.fullmatch(folder.name))


def _split_of_file(file: Path, root: Path) -> str | None:
    words = [*re.split(r"[\W_]+", file.stem), *file.parent.relative_to(root).parts]
    return next(filter(None, map(split_named, words)), None)


def _listed_splits(tree: Tree, folder: Path) -> dict[str, str | None]:
    """The split of each photo's stem, from lists such as Flickr_8k.devImages.txt or val.txt."""
    return {
        Path(line.strip()).stem: split_named(match[1] or match[2])
        for match in filter(None, map(_SPLIT_LIST.fullmatch, tree.files(folder)))
        for line in read_text(folder / match[0]).split("\n")
    }


def _split_by_folder(entries: list[Record]) -> list[Record]:
    """Only if every photo is in such a folder: beside bus/, train/ holds photos of trains."""
    splits = [split_named((entry.name or "").partition("/")[0]) for entry in entries]
    if not all(split for entry, split in zip(entries, splits, strict=True) if any(entry.captions)):
        return entries
    return [entry._replace(split=split) for entry, split in zip(entries, splits, strict=True)]


def entries_of(file: Path, tree: Tree) -> list[Record]:
    entries = [entry for entry in read_records(file) if entry.name != _NO_SUCH_PHOTO]
    if any(entry.split for entry in entries):
        return entries
    if split := _split_of_file(file, tree.root):
        return [entry._replace(split=split) for entry in entries]
    if listed := _listed_splits(tree, file.parent):
        return [entry._replace(split=listed.get(Path(entry.name or str(entry.id)).stem)) for entry in entries]
    return _split_by_folder(entries)


def _sidecars(tree: Tree) -> list[Record]:
    """Each line of `a.jpg.txt`, `a.txt` or `a.caption` is a caption of `a.jpg`."""

    @cache
    def texts(folder: str) -> dict[tuple[str, str], Path]:
        names = [name for name in tree.files(tree.root / folder) if name.lower().endswith(_SIDECAR_SUFFIXES)]
        return {split_suffix(name): tree.root / folder / name for name in names}

    listing = walk(tree.root)
    for failure in listing.failures:
        log.warning("%s", failure)
    entries = []
    for photo in listing.photos:
        folder, _, name = photo.rpartition("/")
        tried = product((name, split_suffix(name)[0]), _SIDECAR_SUFFIXES)
        file = next(filter(None, map(texts(folder).get, tried)), None)
        with naming(file or tree.root):
            lines = [checked_caption(line) for line in read_text(file).split("\n")] if file else []
        entries.append(Record(photo, None, tuple(filter(None, lines))))
    return _split_by_folder(entries) if any(entry.captions for entry in entries) else []


def _first_matching(tree: Tree, patterns: Collection[str], ignore: Collection[Path]) -> list[Path]:
    """Those nearest the top, for the first pattern that any file fits."""
    for pattern in patterns:
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        files = [folder / name for folder in tree.folders for name in filter(fits, tree.files(folder))]
        if files := [file for file in files if not any(map(file.samefile, ignore))]:
            return [file for file in files if len(file.parts) == len(files[0].parts)]
    return []


def discover(tree: Tree, ignore: Collection[Path]) -> dict[Path, list[Record]]:
    """A folder's entries, by the file that they come from."""
    files = _first_matching(tree, _PUBLISHED_FILES, ignore)
    sidecars = [] if files else _sidecars(tree)
    files = files or _first_matching(tree, _USUAL_TABLES, ignore)
    if sidecars and not files:
        return {tree.root / "sidecars": sidecars}
    files = files or _first_matching(tree, _ANY_TABLES, ignore)
    if not files:
        raise CaptionerError(
            f"{tree.root}: found no captions; expected COCO's or Flickr's annotation files, "
            "a CSV or jsonl of file names and captions, or a .txt file beside each photo"
        )
    names = some([file.relative_to(tree.root) for file in files])
    if len({(file.parent, _split_of_file(file, tree.root)) for file in files}) < len(files):
        raise CaptionerError(f"{tree.root}: holds several annotation files ({names}); give the one to read")
    found = {file: entries_of(file, tree) for file in files}
    tabled = {caption for entries in found.values() for entry in entries for caption in entry.captions}
    if differing := [entry.name for entry in sidecars if not tabled.issuperset(entry.captions)]:
        raise CaptionerError(
            f"{tree.root}: {names} and the sidecars of {some(differing, 2)} hold different captions; "
            "give that file to read it, or move it away to read the sidecars"
        )
    log.info("Read %s in %s", names, tree.root)
    return found
