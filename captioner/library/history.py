"""What is remembered of the texts about one photo, by which a person's are told from the model's."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from captioner.records.record import Record
from captioner.records.template import Shape
from captioner.records.text import single_spaced

if TYPE_CHECKING:
    from captioner.library.places import Place

_STORED = (
    "picture",
    "earlier",
    "seen",
    "left_behind",
    "superseded",
    "doubted",
    "outputs",
    "keywords",
    "shapes",
)


@dataclass
class History:
    """Pictures are digests, and texts have single spaces. Places go by their keys."""

    picture: str = ""
    earlier: list[str] = field(default_factory=list)
    """The other pictures that have had this path."""
    seen: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The text that each place held after the last run, and the picture that it was about."""
    left_behind: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For a picture that has moved here: the path under which each place may still hold it, and that text."""
    superseded: list[str] = field(default_factory=list)
    """People's texts that they have since corrected in another place, or have overwritten."""
    doubted: list[str] = field(default_factory=list)
    """Texts that were marked unsure when they were first seen."""
    outputs: list[str] = field(default_factory=list)
    """The files that a caption of the model's was on its way to, and so may have broken off in."""
    keywords: dict[str, list[str]] = field(default_factory=dict)
    """Those that we added to each record. An XMP sidecar keeps its own note."""
    shapes: list[Shape] = field(default_factory=list)
    """What has been written to text sidecars, other than the model's caption alone. The latest is last."""
    captions: dict[tuple[str, str], Record] = field(default_factory=dict)
    """All that the model has said, by picture and text. The catalogue keeps these apart from the rest."""

    @classmethod
    def from_json(cls, stored: str) -> "History":
        history = cls(*json.loads(stored))
        history.shapes = [Shape(*fields) for fields in history.shapes]
        return history

    def to_json(self) -> str:
        return json.dumps([getattr(self, name) for name in _STORED])

    def is_models(self, text: str) -> bool:
        """Alone, or as we put it into a template."""
        shaped = [
            each.caption for each in self.shapes if not each.edited and single_spaced(each.text) == text
        ]
        pictures = (self.picture, *self.earlier)
        return any((picture, each) in self.captions for picture in pictures for each in (text, *shaped))

    def add_shapes(self, shapes: Sequence[Shape]) -> None:
        self.shapes = [*(shape for shape in self.shapes if shape not in shapes), *shapes]

    def succeed(self, other: "History") -> None:
        """Take over a sidecar from another file, whose picture then counts as an earlier one."""
        pictures = dict.fromkeys([*self.earlier, *other.earlier, other.picture])
        self.earlier = [each for each in pictures if each != self.picture]
        self.captions |= other.captions
        self.add_shapes(other.shapes)

    def is_persons(self, text: str) -> bool:
        """Text of unknown origin is."""
        return not (self.is_models(text) or text in self.doubted)

    def prevails(self, text: str) -> bool:
        """Whether it is a person's latest word."""
        return self.is_persons(text) and text not in self.superseded

    def holds_others(self, picture: str) -> bool:
        """Whether any place may hold text about another picture than this one."""
        return self.picture not in ("", picture) or any(
            text and about != picture for text, about in self.seen.values()
        )

    def last_text(self, key: str) -> str:
        return self.seen[key][0] if key in self.seen else ""

    def earlier_picture(self, place: "Place", arrived_at: int) -> str | None:
        """The picture that the place's text is about, if it is not the one that came at `arrived_at`."""
        text, picture = self.seen.get(place.key, ("", self.picture))
        if (self.picture, place.text) in self.captions or any(
            place.text == t for _, t in self.left_behind.values()
        ):
            return None
        if place.text == text:
            return None if picture == self.picture else picture
        if captioned := [earlier for earlier in self.earlier if (earlier, place.text) in self.captions]:
            return captioned[-1]
        return picture if picture != self.picture and place.changed_at < arrived_at else None

    def note_doubts(self, places: Iterable["Place"]) -> None:
        """A mark that was there before an edit is about the old text, and not about the correction."""
        for place in places:
            if place.unsure and self.last_text(place.key) in ("", place.text):
                self.doubted += [] if place.text in self.doubted else [place.text]
            elif place.is_record and not place.unsure and place.text in self.doubted:
                self.doubted.remove(place.text)

    def note_edits(self, places: Iterable["Place"]) -> None:
        edited = [
            p for p in places if p.key in self.seen and p.text != self.last_text(p.key) and p.by_person(self)
        ]
        self.supersede(self.last_text(place.key) for place in edited)
        self.superseded = [text for text in self.superseded if all(text != place.text for place in edited)]

    def supersede(self, texts: Iterable[str]) -> None:
        self.superseded = list(
            dict.fromkeys([*self.superseded, *(t for t in texts if t and self.is_persons(t))])
        )
