"""Object boxes, from COCO's instances file or from a boxes.json."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from captioner.datasets.discovery import annotation_root
from captioner.datasets.examples import Example
from captioner.errors import CaptionerError
from captioner.io.paths import composed
from captioner.records.reading import read_json


class Box(NamedTuple):
    """The edges are fractions of the frame, from its top left corner."""

    category: str
    left: float
    top: float
    right: float
    bottom: float


def _instances(document: dict[str, Any]) -> dict[str, list[Box]]:
    categories = {category["id"]: category["name"].lower() for category in document["categories"]}
    sizes = {image["id"]: (image["width"], image["height"]) for image in document["images"]}
    boxes: dict[str, list[Box]] = {str(photo): [] for photo in sizes}
    for annotation in document["annotations"]:
        x, y, across, down = annotation["bbox"]
        width, height = sizes[annotation["image_id"]]
        edges = x / width, y / height, (x + across) / width, (y + down) / height
        boxes[str(annotation["image_id"])].append(Box(categories[annotation["category_id"]], *edges))
    return boxes


def _fractions(item: dict[str, Any]) -> Box:
    box = Box(item["category"].lower(), *map(float, item["box"]))
    if not (-0.1 < box.left <= box.right < 1.1 and -0.1 < box.top <= box.bottom < 1.1):
        raise ValueError(f"{item['box']} is not left, top, right, bottom as fractions of the frame")
    return box


def read_boxes(path: Path) -> dict[str, list[Box]]:
    """Each photo's boxes, by its id as text or by its file name."""
    document = read_json(path)
    try:
        if "annotations" in document:
            return _instances(document)
        return {photo: [_fractions(item) for item in items] for photo, items in document.items()}
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        cause = f"a record has no {error}" if isinstance(error, KeyError) else error
        raise CaptionerError(f"{path}: not COCO's instances file or a boxes.json ({cause})") from error


def find_boxes(dataset: Path) -> list[Path]:
    """The box files beside a data set's annotations. Training's are left, as they take gigabytes."""
    root = dataset.absolute() if dataset.is_dir() else annotation_root(dataset)
    folders = {root, root / "annotations", root if dataset.is_dir() else dataset.absolute().parent}
    patterns = ("boxes.json", "instances_val*.json", "instances_test*.json")
    return sorted(file for folder in folders for pattern in patterns for file in folder.glob(pattern))


def boxes_of(examples: Iterable[Example], files: Iterable[Path]) -> list[list[Box] | None]:
    """Each example's boxes, or None where the files say nothing about it."""
    known = {photo: boxes for file in files for photo, boxes in read_boxes(file).items()}
    known = {composed(photo): boxes for photo, boxes in known.items()} | known
    keys = ((str(example.id), example.name, composed(example.name)) for example in examples)
    return [next((known[key] for key in each if key in known), None) for each in keys]
