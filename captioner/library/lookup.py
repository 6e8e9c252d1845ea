"""Which files are a photo's sidecars."""

import os
from functools import cache

from captioner.errors import PhotoError
from captioner.images.formats import RAW_SUFFIXES
from captioner.io.paths import split_suffix
from captioner.library.catalogue import Catalogue
from captioner.library.neighbours import Neighbours
from captioner.library.places import Photo, Place, TextPlace, XmpPlace
from captioner.records import copies, xmp
from captioner.records.sidecars import XmpSidecar


class SidecarLookup:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue = catalogue
        self.neighbours = cache(Neighbours)

    def places(self, photo: Photo, kind: str, wanted: bool) -> list[Place]:
        """The first is where a new caption would go. Raises PhotoError or OSError for an unreadable file."""
        folder, name = os.path.split(photo.path)
        beside = self.neighbours(folder)
        if kind == "xmp":
            own, others = self._xmp(photo, beside, name, wanted)
        else:
            own, others = self._text(photo, beside, name, kind)
        for place in own:
            beside.add(os.path.basename(place.path))  # noqa: PTH119  (it may be written now)
            place.wanted, place.stand_in = wanted, next(iter(others), None)
        return [*own, *others]

    def has_both_names(self, photo: Photo) -> bool:
        """Whether `a.xmp` and `a.NEF.xmp` are both its own, each for another editor."""
        folder, name = os.path.split(photo.path)
        return split_suffix(name)[1] in RAW_SUFFIXES and not self.neighbours(folder).rivals(name, "xmp")

    def place(self, photo: Photo, key: str) -> TextPlace | XmpPlace:
        """The sidecar under that key, whatever else claims it."""
        (folder, name), kind = os.path.split(photo.path), Place.kind_of(key)
        file = self.neighbours(folder).sidecar(split_suffix(name)[0] if kind == key else name, kind)
        return XmpPlace(photo, key, file) if kind == "xmp" else TextPlace(photo, key, file)

    def _text(
        self, photo: Photo, beside: Neighbours, name: str, kind: str
    ) -> tuple[list[Place], list[Place]]:
        stem, rivals = split_suffix(name)[0], beside.rivals(name, kind)
        if beside.sidecar(stem, kind) == photo.path:
            raise PhotoError(photo.path, "its sidecar would have the photo's own name")
        full = TextPlace(photo, f"full {kind}", beside.sidecar(name, kind))
        if stem == name or stem in rivals:  # `a.jpg.txt` is `a.jpg`'s, and never `a.jpg.webp`'s
            return [full], []
        short = TextPlace(photo, kind, beside.sidecar(stem, kind))
        if short.text and not rivals and kind not in photo.history.seen:
            # It may have been the RAW file's that this was exported from, or a converted original's.
            for history in self._catalogue.namesakes(photo.path).values():
                if kind in history.seen:
                    photo.history.succeed(history)
                    short = TextPlace(photo, kind, short.path)
        was_own = photo.history.is_models(short.text)
        if not rivals or (was_own and not beside.is_outranked(name, kind)):
            return [place for place in (short, full) if place.exists] or [short], []
        histories = (self._catalogue.recall(beside.prefix + rival)[1] for rival in rivals)
        if not short.text or was_own or any(history.is_models(short.text) for history in histories):
            return [full], []
        # A person's `a.txt` serves those photos that have none of their own, or else them all.
        serves = not full.text or all(os.path.exists(beside.sidecar(rival, kind)) for rival in rivals)  # noqa: PTH110
        return [full], [short] if serves else []

    def _xmp(
        self, photo: Photo, beside: Neighbours, name: str, wanted: bool
    ) -> tuple[list[Place], list[Place]]:
        place = XmpPlace(photo, "full xmp", beside.sidecar(name, "xmp"))
        stem, rivals = split_suffix(name)[0], beside.rivals(name, "xmp")
        short = beside.sidecar(stem, "xmp")
        own, others = [place], []
        if self.has_both_names(photo):
            # Lightroom reads only `a.xmp`. darktable imports it too, and then keeps its own `a.NEF.xmp`.
            adobes = XmpPlace(photo, "xmp", short)
            own = [each for each in (place, adobes) if each.exists] or [adobes]
        elif stem != name and stem not in rivals and os.path.exists(short):  # noqa: PTH110
            # It stays a RAW file's when that is culled or moved, as it holds that file's edits.
            is_twins = beside.is_outranked(name, "xmp") or any(
                split_suffix(each)[1] in RAW_SUFFIXES and "xmp" in history.seen
                for each, history in self._catalogue.namesakes(photo.path).items()
            )
            if not (place.exists or rivals or is_twins):
                own = [XmpPlace(photo, "xmp", short)]
            elif copies.is_bare(place.file.packet) or copies.source_of(place.file.packet):
                shadowed = place.shadowed = XmpSidecar(short)
                place.shadows_twin = is_twins
                if not xmp.is_machine_written(shadowed.packet, shadowed.text):
                    others.append(Place("shadowed xmp", short, shadowed.text))
        place = own[0]
        # A person who describes a photo in a photo manager means that text to replace the file's own.
        # One that was only copied from the file, into a sidecar made for keywords, goes on following it.
        is_own = place.text not in ("", photo.history.last_text("photo")) and place.by_person(photo.history)
        if wanted and not (is_own and not copies.is_bare(place.file.packet)):
            others.append(Place("photo", photo.path, photo.embedded.description, photo.arrived_at))
        return [*own], [other for other in others if other.text][:1]
