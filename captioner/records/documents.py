"""JSON as people save captions in it: lines, a list, a map of names, COCO's layout and Karpathy's."""

import json
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from captioner.records.text import LineError

Placed = Iterator[tuple[str, object]]
"""Each record's place in the file, for messages, and its fields."""


def _gathered(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key holds all its values, where `json` would keep the last in silence."""
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    values: dict[str, list[Any]] = {}
    for key, value in pairs:
        values.setdefault(key, []).append(value)
    for key, found in values.items():
        if len(found) > 1:
            fields[key] = [item for each in found for item in (each if isinstance(each, list) else [each])]
    return fields


_keeping_repeats = json.JSONDecoder(object_pairs_hook=_gathered).decode


def parse_json(text: str, index: int = 0, decode: Callable[[str], Any] = json.loads) -> Any:
    """`index` is that of the text's first line in its file."""
    try:
        return decode(text)
    except json.JSONDecodeError as error:
        raise LineError(index + error.lineno - 1, f"not valid JSON ({error.msg})") from error
    except (RecursionError, ValueError) as error:
        raise LineError(index, f"not usable JSON ({error})") from error


def json_lines(
    lines: Iterable[str], decode: Callable[[str], Any] = _keeping_repeats
) -> Iterator[tuple[int, Any]]:
    """The value on each line that is not blank, with the line's index."""
    for index, line in enumerate(lines):
        if line := line.strip():
            yield index, parse_json(line, index, decode)


def json_document(text: str) -> Placed:
    document = parse_json(text, decode=_keeping_repeats)
    try:
        if isinstance(document, list):
            yield from ((f"record {number}", fields) for number, fields in enumerate(document, 1))
        elif "annotations" in document:
            yield from _coco(document)
        elif "images" in document:
            yield from _karpathy(document)
        else:
            yield from ((f"key {k!r:.60}", {"file_name": k, "caption": v}) for k, v in document.items())
    except KeyError as error:
        raise ValueError(f"not a file of captions; a record has no {error}") from error
    except (TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"not COCO's or Karpathy's layout of captions ({error})") from error


def _coco(document: dict[str, Any]) -> Placed:
    names: dict[object, object] = {}
    for image in document.get("images", ()):
        if names.setdefault(image["id"], image.get("file_name")) != image.get("file_name"):
            raise ValueError(f"the image id {image['id']!r} is repeated")
    for number, annotation in enumerate(document["annotations"], 1):
        photo_id = annotation["image_id"]
        if names and photo_id not in names:
            raise ValueError(f"annotation {number} has the image_id {photo_id!r}, which no image has")
        fields = {"file_name": names.get(photo_id), "image_id": photo_id, "caption": annotation["caption"]}
        yield f"annotation {number}", fields


def _karpathy(document: dict[str, Any]) -> Placed:
    for number, image in enumerate(document["images"], 1):
        fields = {
            "file_name": image["filename"],
            "image_id": image.get("cocoid", image.get("imgid")),
            "caption": [
                sentence.get("raw") or " ".join(sentence["tokens"]) for sentence in image["sentences"]
            ],
            "split": image.get("split"),
        }
        yield f"image {number}", fields
