"""Data sets that began as our output: people's text comes before the model's, and unsure text is left out."""

import logging
import os
import re
from pathlib import Path

from captioner.datasets.examples import some
from captioner.datasets.photos import Tree
from captioner.errors import CaptionerError
from captioner.library.catalogue import Catalogue
from captioner.library.listing import walk
from captioner.library.lookup import SidecarLookup
from captioner.library.places import Photo, TextPlace
from captioner.records import Record
from captioner.records.reading import naming
from captioner.records.tables import listed
from captioner.records.text import checked_caption

log = logging.getLogger(__name__)


def read_sidecars(root: Path) -> list[Record]:
    """Each line of `a.txt`, `a.jpg.txt` or `a.caption` is a caption of `a.jpg`. Empty if no photo has one."""
    listing, records = walk(root), []
    for failure in listing.failures:
        log.warning("%s", failure)
    with Catalogue() as catalogue:
        lookup, folder = SidecarLookup(catalogue), root.resolve()
        for name in listing.photos if listing.has_sidecars else ():
            path = str(folder / name)
            parent, file = os.path.split(path)
            if lookup.neighbours(parent).is_outranked(
                file, "txt"
            ):  # the RAW twin of a JPEG is no new example
                continue
            photo = Photo(name, path, 0, catalogue.recall(path)[1])
            captions = [caption for place in _best_sidecars(photo, lookup) for caption in _captions(place)]
            records.append(Record(name, None, tuple(captions)))
    return records if any(record.captions for record in records) else []


def _best_sidecars(photo: Photo, lookup: SidecarLookup) -> list[TextPlace]:
    """A person's before the model's, and then `.txt` before `.caption`."""
    history = photo.history
    places = [place for kind in ("txt", "caption") for place in lookup.places(photo, kind, wanted=False)]
    filled = [place for place in places if isinstance(place, TextPlace) and place.text]
    best = (
        [place for place in filled if history.prevails(place.text)]
        or [place for place in filled if place.text not in history.superseded]
        or filled
    )
    return list({place.text: place for place in best if place.kind == best[0].kind}.values())


def _captions(place: TextPlace) -> list[str]:
    if "\0" in place.text:
        raise CaptionerError(f"{place.path}: not UTF-8 text; save the file as UTF-8")
    with naming(Path(place.path)):
        texts = listed(place.file.text)
        lines = re.split(r"[\r\n]", place.file.text) if texts == [place.file.text] else texts
        return list(filter(None, map(checked_caption, lines)))


def without_unsure(records: list[Record], file: Path, tree: Tree) -> list[Record]:
    """One that a person has corrected stays, although they may have left its mark."""
    marked = [record for record in records if record.unsure]
    if not marked:
        return records
    paths = tree.locate([record.name or str(record.id) for record in marked], file.parent, None)
    with Catalogue() as catalogue:

        def is_corrected(record: Record, path: Path) -> bool:
            history = catalogue.recall(str(path.parent.resolve() / path.name))[1]
            return history.last_text(str(file.resolve())) not in ("", record.text) and history.is_persons(
                record.text
            )

        doubted = {
            record
            for record, path in zip(marked, paths, strict=True)
            if not (path and is_corrected(record, path))
        }
    if doubted:
        names = [record.name or record.id for record in marked if record in doubted]
        log.warning("Left out, being marked unsure in %s: %s", file.name, some(names))
    return [record for record in records if record not in doubted]
