"""Finding the captions in a data set's folder, and the splits that its file and folder names imply."""

import logging
import re
from collections.abc import Collection
from pathlib import Path

from captioner.datasets.authors import read_sidecars, without_unsure
from captioner.datasets.examples import some
from captioner.datasets.photos import Tree
from captioner.errors import CaptionerError
from captioner.io.paths import composed
from captioner.records import Record, read_records
from captioner.records.columns import split_named
from captioner.records.text import read_text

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
_NO_SUCH_PHOTO = "2258277193_586949ec62.jpg.1"  # a slip in Flickr8k's official captions


def annotation_root(file: Path) -> Path:
    """The data set's folder, for an annotation file that may be in a folder of its own."""
    return next(folder for folder in file.absolute().parents if not _ANNOTATION_FOLDER.fullmatch(folder.name))


def _split_of_file(file: Path, root: Path) -> str | None:
    words = [*re.split(r"[\W_]+", file.stem), *file.parent.relative_to(root).parts]
    return next(filter(None, map(split_named, words)), None)


def _stem(name: str) -> str:
    return composed(Path(name).stem)


def _listed_splits(tree: Tree, folder: Path) -> dict[str, str | None]:
    """The split of each photo's stem, from lists such as Flickr_8k.devImages.txt or val.txt."""
    return {
        _stem(line.strip()): split_named(match[1] or match[2])
        for match in filter(None, map(_SPLIT_LIST.fullmatch, tree.files(folder)))
        for line in read_text(folder / match[0]).split("\n")
    }


def _split_by_folder(records: list[Record]) -> list[Record]:
    """Only if every photo is in such a folder: beside bus/, train/ holds photos of trains."""
    splits = [split_named((record.name or "").partition("/")[0]) for record in records]
    if not all(split for record, split in zip(records, splits, strict=True) if any(record.captions)):
        return records
    return [record._replace(split=split) for record, split in zip(records, splits, strict=True)]


def entries_of(file: Path, tree: Tree) -> list[Record]:
    return without_unsure(_with_splits(file, tree), file, tree)


def _with_splits(file: Path, tree: Tree) -> list[Record]:
    records = [record for record in read_records(file) if record.name != _NO_SUCH_PHOTO]
    if any(record.split for record in records):
        return records
    if split := _split_of_file(file, tree.root):
        return [record._replace(split=split) for record in records]
    if listed := _listed_splits(tree, file.parent):
        return [record._replace(split=listed.get(_stem(record.name or str(record.id)))) for record in records]
    return _split_by_folder(records)


def _first_matching(tree: Tree, patterns: Collection[str], ignore: Collection[Path]) -> list[Path]:
    """Those nearest the top, for the first pattern that any file fits."""
    for pattern in patterns:
        fits = re.compile(pattern, re.IGNORECASE).fullmatch
        files = [folder / name for folder in tree.folders for name in filter(fits, tree.files(folder))]
        if files := [file for file in files if not any(map(file.samefile, ignore))]:
            return [file for file in files if len(file.parts) == len(files[0].parts)]
    return []


def discover(tree: Tree, ignore: Collection[Path]) -> dict[Path, list[Record]]:
    """A folder's records, by the file that they come from."""
    files = _first_matching(tree, _PUBLISHED_FILES, ignore)
    sidecars = [] if files else _split_by_folder(read_sidecars(tree.root))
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
    found = {file: _with_splits(file, tree) for file in files}
    tabled = {caption for records in found.values() for record in records for caption in record.captions}
    if differing := [record.name for record in sidecars if not tabled.issuperset(record.captions)]:
        raise CaptionerError(
            f"{tree.root}: {names} and the sidecars of {some(differing, 2)} hold different captions; "
            "give that file to read it, or move it away to read the sidecars"
        )
    log.info("Read %s in %s", names, tree.root)
    return {file: without_unsure(records, file, tree) for file, records in found.items()}
