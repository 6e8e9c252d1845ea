"""Choosing a photo's caption among its texts, and the places that need it. Nothing is written here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from captioner.library.history import History
from captioner.library.places import Photo, Place
from captioner.records.keywords import Keywords
from captioner.records.record import Record
from captioner.records.template import Shape

_NOTHING = Record(None, None, ())


@dataclass
class Choice:
    record: Record = _NOTHING
    """The photo's caption, where any place needs one."""
    source: Place | None = None
    """Where that was found, unless it is the model's new one."""
    writes: dict[Place, Record] = field(default_factory=dict)
    outdated: list[Place] = field(default_factory=list)
    """Places whose text is about a picture that had this name before."""
    carried_over: list[Place] = field(default_factory=list)
    """Places with a person's text that stays, although the picture has changed."""
    rivals: list[Place] = field(default_factory=list)
    """Places with different texts by people, which all stay."""
    held_back: bool = False
    """The caption is unsure, so no sidecar gets it."""

    # The rest is for `Tagger` to fill.
    found: Keywords | None = None
    """The photo's keywords: its record's, or else the model's."""
    follows_record: bool = False
    """They were in the record before this run, where a person may have edited them."""
    doubts_keywords: bool = False
    """The model is unsure of a photo that has other text, so its keywords are not used."""
    keywords: dict[Place, Keywords] = field(default_factory=dict)
    """To take the place of those that we added there before."""
    shapes: dict[Place, Shape] = field(default_factory=dict)
    unshaped: bool = False
    """A person's sidecar stays as it is, without the template."""


@dataclass(frozen=True)
class Chooser:
    overwrite: bool
    keep_unsure: bool
    is_replaced: Callable[[Photo, str], bool | None]
    """Whether the photo is another scene than an earlier picture. None until it has been captioned."""

    def choose(self, photo: Photo, places: Sequence[Place], fresh: Record | None) -> Choice | None:
        """None if that needs the model's caption, `fresh`."""
        history, choice = photo.history, Choice()
        filled = [place for place in places if place.text]
        history.note_doubts(filled)
        if not self._find_outdated(photo, filled, choice):
            return None
        valid = [place for place in filled if place not in choice.outdated]
        history.note_edits(valid)
        if self.overwrite:
            history.supersede(place.text for place in valid)
        captions = [place for place in valid if place.is_caption]
        people = [place for place in captions if place.by_person(history) and history.prevails(place.text)]
        if len({place.text for place in people}) > 1:
            choice.rivals = people

        needy = [p for p in places if p.wanted and self._needs_caption(p, valid, people)]
        if people or not self.overwrite:
            choice.source = people[0] if people else _source(history, captions, needy)
        if choice.source:
            choice.record = _as_record(history, choice.source, by_person=bool(people))
        elif fresh:
            choice.record = fresh
        elif needy:
            return None
        choice.held_back = choice.record.unsure and not self.keep_unsure
        for place in needy:
            if place.is_record or not choice.held_back:
                choice.writes[place] = choice.record
            elif place.text and (place in choice.outdated or not place.by_person(history)):
                choice.writes[place] = _NOTHING
        for place in captions:
            if place.wanted and place not in needy and self._needs_repair(place, people, choice):
                choice.writes[place] = Record(None, None, (place.text,))
        return choice

    def _find_outdated(self, photo: Photo, filled: list[Place], choice: Choice) -> bool:
        """False if that needs the model."""
        for place in filled:
            if picture := photo.history.earlier_picture(place, photo.arrived_at):
                replaced = not place.by_person(photo.history) or self.is_replaced(photo, picture)
                if replaced is None:
                    return False
                (choice.outdated if replaced else choice.carried_over).append(place)
        return True

    def _needs_caption(self, place: Place, valid: list[Place], people: list[Place]) -> bool:
        if self.overwrite or (place.text and place not in valid):
            return True
        if place.text:
            return bool(people) and place.is_caption and all(place.text != other.text for other in people)
        if place.is_record:
            return bool(people) or not place.exists  # a cell that someone emptied stays so
        return place.stand_in not in (people or valid)

    @staticmethod
    def _needs_repair(place: Place, people: list[Place], choice: Choice) -> bool:
        """A correction has outgrown the marks that our text had, or a sidecar hides what the photo says."""
        if place.is_record:
            return place.unsure and place in people
        return place.stand_in not in choice.rivals and place.needs_repair


def _source(history: History, captions: list[Place], needy: list[Place]) -> Place | None:
    """Where no person's text prevails. A record comes first, and a new one needs the model's confidence."""
    if any(place.is_record for place in needy) and not all(place.by_person(history) for place in captions):
        return None
    return min(captions, key=lambda place: not place.is_record, default=None)


def _as_record(history: History, place: Place, by_person: bool) -> Record:
    known = history.captions.get((history.picture, place.text))
    unsure = place.unsure if place.is_record else bool(known and known.unsure)
    return Record(None, None, (place.text,), unsure=unsure and not by_person)
