"""JSON as people save captions in it: lines, a list, a map of names, and the layouts of published sets."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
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


_DECODER = json.JSONDecoder(object_pairs_hook=_gathered)
_keeping_repeats = _DECODER.decode
_LIST_OPENING = re.compile(r"\s*\[\s*")
_BETWEEN_ITEMS = re.compile(r"\s*,\s*")
_LIST_ENDING = re.compile(r"\s*\]\s*\Z")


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


def _items(text: str, position: int) -> Iterator[object]:
    """One at a time, since a long list takes several times as much memory as its text."""
    while not _LIST_ENDING.match(text, position):
        item, position = parse_json(text, decode=partial(_DECODER.raw_decode, idx=position))
        yield item
        if comma := _BETWEEN_ITEMS.match(text, position):
            position = comma.end()
        elif not _LIST_ENDING.match(text, position):
            raise LineError(text.count("\n", 0, position), "not valid JSON (Expecting ',' or a final ']')")


def json_document(text: str) -> Placed:
    if opening := _LIST_OPENING.match(text):
        yield from ((f"record {number}", item) for number, item in enumerate(_items(text, opening.end()), 1))
        return
    document = parse_json(text, decode=_keeping_repeats)
    try:
        if "annotations" in document:
            yield from _coco(document)
        elif "images" in document:
            is_karpathy = any("sentences" in image for image in document["images"])
            yield from _karpathy(document) if is_karpathy else _coco(document)
        elif "data" in document and all(isinstance(row, dict) for row in document["data"]):
            yield from _textcaps(document)
        else:
            yield from ((f"key {k!r:.60}", {"file_name": k, "caption": v}) for k, v in document.items())
    except KeyError as error:
        raise ValueError(f"not a file of captions; a record has no {error}") from error
    except (TypeError, AttributeError, ValueError) as error:
        raise ValueError(f"not COCO's or Karpathy's layout of captions ({error})") from error


def _coco(document: dict[str, Any]) -> Placed:
    """Also VizWiz and nocaps. The file of a test split lists photos and has no annotations."""
    photos: dict[object, dict[str, Any]] = {}
    for image in document.get("images", ()):
        fields = {"file_name": image.get("file_name"), "image_id": image["id"], "domain": image.get("domain")}
        if photos.setdefault(image["id"], fields) != fields:
            raise ValueError(f"the image id {image['id']!r} is repeated")
    if not document.get("annotations"):
        yield from ((f"image {key!r}", fields | {"caption": []}) for key, fields in photos.items())
    for number, annotation in enumerate(document.get("annotations", ()), 1):
        photo_id = annotation["image_id"]
        if photos and photo_id not in photos:
            raise ValueError(f"annotation {number} has the image_id {photo_id!r}, which no image has")
        # VizWiz's marks for spam, and for its stock sentence about a photo too poor to describe.
        unfit = annotation.get("is_rejected") or annotation.get("is_precanned")
        caption = [] if unfit else annotation["caption"]
        yield f"annotation {number}", photos.get(photo_id, {"image_id": photo_id}) | {"caption": caption}


def _textcaps(document: dict[str, Any]) -> Placed:
    """Each of a photo's rows repeats all its references. Those of the test split have none."""
    seen = set()
    for number, row in enumerate(document["data"], 1):
        photo_id = row["image_id"]
        if photo_id not in seen or "reference_strs" not in row:
            captions = row.get("reference_strs", row.get("caption_str", []))
            yield f"row {number}", {"file_name": f"{photo_id}.jpg", "image_id": photo_id, "caption": captions}
        seen.add(photo_id)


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
