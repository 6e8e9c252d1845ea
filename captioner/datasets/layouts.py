"""Joining a data set's captions, photos and splits."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from captioner.datasets.discovery import annotation_root, discover, entries_of
from captioner.datasets.examples import SPLITS, Dataset, Example, make_splits, some
from captioner.datasets.photos import Tree
from captioner.errors import CaptionerError
from captioner.io.paths import composed
from captioner.records import Record
from captioner.records.names import coco_id

# VizWiz's stock sentence. Copies of that set in other layouts have lost the mark that says so.
_PRECANNED = "quality issues are too severe to recognize visual content"

log = logging.getLogger(__name__)


def _examples(records: list[Record], file: Path, tree: Tree, split: str | None, prefix: str) -> list[Example]:
    captions: dict[str, list[str]] = defaultdict(list)
    latest = {}
    for record in records:
        name = record.name or str(record.id)
        captions[name] += (
            text for text in record.captions if text and text.lower().rstrip(".") != _PRECANNED
        )
        latest[name] = record
    names = [name for name, texts in captions.items() if texts]
    paths = dict(zip(names, tree.locate(names, file.parent, split), strict=True))
    if not names:
        log.info("%s lists photos with no captions%s.", file.name, f" for {split}" if split else "")
    elif bare := [name for name in captions if name not in paths]:
        log.warning("Left out, having no caption: %s", some(bare))
    spellings: dict[tuple[str, Path | None], str] = {}
    for name in names:  # one photo may be listed with its accents stored in two ways
        if (first := spellings.setdefault((composed(name), paths[name]), name)) != name:
            captions[first] += captions[name]
            del latest[name]
    examples = []
    for name, record in latest.items():
        photo_id = next(known for known in (record.id, coco_id(name), prefix + name) if known is not None)
        examples.append(
            Example(photo_id, prefix + name, paths.get(name), tuple(captions[name]), record.domain)
        )
    return examples


def read_dataset(path: str | os.PathLike[str], ignore: Collection[Path] = ()) -> Dataset:
    """Read a data set's folder as it was downloaded, or one annotation file.

    Files in `ignore` are not taken for a folder's annotations, lest results be scored against themselves.
    """
    source = Path(path)
    if source.is_dir():
        tree = Tree(source.absolute())
        files = discover(tree, ignore)
    elif source.exists():
        tree = Tree(annotation_root(source))
        files = {source.absolute(): entries_of(source.absolute(), tree)}
    else:
        raise CaptionerError(f"{source}: no such file or folder")

    by_split: dict[str | None, list[Example]] = defaultdict(list)
    uncaptioned: list[Example] = []
    several_folders = len({file.parent for file in files}) > 1
    for file, entries in files.items():
        prefix = f"{file.parent.relative_to(tree.root).as_posix()}/" if several_folders else ""
        for split in (*SPLITS, None):
            if chosen := [entry for entry in entries if entry.split == split]:
                for example in _examples(chosen, file, tree, split, prefix):
                    (by_split[split] if example.captions else uncaptioned).append(example)
    examples = [example for group in by_split.values() for example in group]
    if not examples:
        raise CaptionerError(f"{source}: holds no captions")
    given = {split: group for split, group in by_split.items() if split and group}
    if given and by_split[None]:
        log.info("In no split: %s", some([example.name for example in by_split[None]], 2))
    return Dataset(
        source, examples, given or make_splits(examples), made_splits=not given, uncaptioned=uncaptioned
    )
