"""Recognising a data set's folder, and joining its captions, photos and splits."""

import logging
import os
import re
from collections import defaultdict
from pathlib import Path

from captioner.datasets.columns import split_named
from captioner.datasets.entries import Entry, checked_caption, read_entries, read_text
from captioner.datasets.photos import Tree, is_photo
from captioner.datasets.records import SPLITS, Dataset, Example, coco_id, make_splits, some
from captioner.errors import CaptionerError

log = logging.getLogger(__name__)

_SPLIT = r"(?:train|training|val|valid|validation|dev|test)"
_TABLE = r"\.(?:csv|tsv|jsonl|json)"
# The first of these that a folder holds is its annotations.
_KNOWN_FILES = (
    r"dataset_(?:coco|flickr8k|flickr30k)\.json",
    rf"captions_{_SPLIT}2017\.json",
    rf"captions_{_SPLIT}\d*\.json",
    r"flickr8k\.token\.txt|.*\.token",
    rf"(?:metadata|captions){_TABLE}|captions\.txt",
    rf"(?:.*[_.-])?{_SPLIT}(?:[_.-]captions)?{_TABLE}",
)
_SPLIT_LIST = re.compile(rf"flickr_8k\.({_SPLIT})images\.txt|({_SPLIT})\.txt", re.IGNORECASE)
_SIDECAR_SUFFIXES = (".txt", ".caption")
_SIDECAR_DEPTH = 32


def annotation_root(file: Path) -> Path:
    """The data set's folder, for an annotation file that may be in a folder of its own."""
    apart = re.search(r"annotation|caption|text$|splits?$", file.absolute().parent.name, re.IGNORECASE)
    return file.absolute().parent.parent if apart else file.absolute().parent


def _split_of_file(file: Path, root: Path) -> str | None:
    words = [*re.split(r"[\W_]+", file.stem), *file.parent.relative_to(root).parts]
    return next(filter(None, map(split_named, words)), None)


def _matching(tree: Tree, pattern: str, depth: int = 2) -> list[Path]:
    """The files of that name that are nearest the top."""
    matches = re.compile(pattern, re.IGNORECASE).fullmatch
    files = [folder / name for folder in tree.folders(depth) for name in filter(matches, tree.files(folder))]
    return [file for file in files if len(file.parts) == len(files[0].parts)]


def _sidecars(tree: Tree) -> list[Entry]:
    """Each line of `a.txt`, `a.caption` or `a.jpg.txt` is a caption of `a.jpg`."""
    entries = []
    for folder in tree.folders(_SIDECAR_DEPTH):
        texts = {
            (stem, f".{suffix.lower()}"): name
            for name in tree.files(folder)
            for stem, _, suffix in [name.rpartition(".")]
        }
        parts = folder.relative_to(tree.root).parts
        for name in filter(is_photo, tree.files(folder)):
            keys = [
                (stem, suffix) for stem in (name, name.rpartition(".")[0]) for suffix in _SIDECAR_SUFFIXES
            ]
            files = [folder / texts[key] for key in keys if key in texts][:1]
            lines = [
                checked_caption(line, str(file)) for file in files for line in read_text(file).split("\n")
            ]
            split = split_named(parts[0]) if parts else None
            entries.append(Entry("/".join((*parts, name)), None, tuple(lines), split))
    return entries if any(any(entry.captions) for entry in entries) else []


def _listed_splits(tree: Tree, folder: Path) -> dict[str, str]:
    """The split of each photo's stem, from lists such as Flickr_8k.devImages.txt or val.txt."""
    listed = {}
    for match in filter(None, map(_SPLIT_LIST.fullmatch, tree.files(folder))):
        split = split_named(match[1] or match[2]) or ""
        listed |= {Path(line.strip()).stem: split for line in read_text(folder / match[0]).split("\n")}
    return listed


def _entries_of(file: Path, tree: Tree) -> list[Entry]:
    entries = read_entries(file)
    if any(entry.split for entry in entries):
        return entries
    if split := _split_of_file(file, tree.root):
        return [entry._replace(split=split) for entry in entries]
    if listed := _listed_splits(tree, file.parent):
        return [entry._replace(split=listed.get(Path(entry.name or str(entry.id)).stem)) for entry in entries]
    return entries


def _discover(tree: Tree) -> dict[Path, list[Entry]]:
    """The entries of a folder, by the file that they come from."""
    files = next(filter(None, (_matching(tree, pattern) for pattern in _KNOWN_FILES)), [])
    if not files and (entries := _sidecars(tree)):
        return {tree.root / "sidecars": entries}
    files = files or _matching(tree, rf".*{_TABLE}") or _matching(tree, r"(?!readme|licen[cs]e).*\.txt", 0)
    if not files:
        raise CaptionerError(
            f"{tree.root}: found no captions; expected COCO's or Flickr's annotation files, "
            "a CSV or jsonl of file names and captions, or a .txt file beside each photo"
        )
    if len({(file.parent, _split_of_file(file, tree.root)) for file in files}) < len(files):
        names = some([str(file.relative_to(tree.root)) for file in files])
        raise CaptionerError(f"{tree.root}: holds several annotation files ({names}); give the one to read")
    return {file: _entries_of(file, tree) for file in files}


def _examples(entries: list[Entry], file: Path, tree: Tree, split: str | None, prefix: str) -> list[Example]:
    captions: dict[str, list[str]] = defaultdict(list)
    ids = {}
    for entry in entries:
        name = entry.name or (f"{entry.id:012}.jpg" if isinstance(entry.id, int) else str(entry.id))
        captions[name] += filter(None, entry.captions)
        ids[name] = entry.id if entry.id not in (None, "") else coco_id(name)
    if bare := [name for name, texts in captions.items() if not texts]:
        log.warning("Left out %d photos with no caption: %s", len(bare), some(bare))
    names = [name for name, texts in captions.items() if texts]
    return [
        Example(
            prefix + name if (known := ids[name]) is None else known,
            prefix + name,
            path,
            tuple(captions[name]),
        )
        for name, path in zip(names, tree.locate(names, file.parent, split), strict=True)
    ]


def read_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read a data set's folder as it was downloaded, or one annotation file."""
    source = Path(path)
    if source.is_dir():
        tree = Tree(source.absolute())
        files = _discover(tree)
    elif source.exists():
        tree = Tree(annotation_root(source))
        files = {source.absolute(): _entries_of(source.absolute(), tree)}
    else:
        raise CaptionerError(f"{source}: no such file or folder")

    by_split: dict[str | None, list[Example]] = defaultdict(list)
    several_folders = len({file.parent for file in files}) > 1
    for file, entries in files.items():
        prefix = f"{file.parent.relative_to(tree.root).as_posix()}/" if several_folders else ""
        for split in (*SPLITS, None):
            if chosen := [entry for entry in entries if entry.split == split]:
                by_split[split] += _examples(chosen, file, tree, split, prefix)
    examples = [example for group in by_split.values() for example in group]
    if not examples:
        raise CaptionerError(f"{source}: holds no captions")
    given = {split: group for split, group in by_split.items() if split and group}
    return Dataset(source, examples, given or make_splits(examples), made_splits=not given)
