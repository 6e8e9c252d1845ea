"""Choosing the keywords and the shape that go with a photo's caption. Nothing is written here."""

from collections.abc import Sequence
from dataclasses import dataclass

from captioner.library.choice import Choice, Chooser
from captioner.library.places import Photo, Place, RecordPlace, TextPlace, XmpPlace
from captioner.records.keywords import Keywords, joined, without
from captioner.records.record import Record
from captioner.records.template import PLAIN, Shape, Template
from captioner.records.text import single_spaced


class _NeedsModelError(Exception):
    pass


@dataclass(frozen=True)
class Tagger:
    """A place is given keywords once. After that they are a person's to edit, until it starts afresh."""

    chooser: Chooser
    keywords: bool
    template: Template | None

    @property
    def needs_keywords(self) -> bool:
        return self.keywords or bool(self.template and "keywords" in self.template.fields)

    def complete(self, photo: Photo, places: Sequence[Place], choice: Choice, fresh: Record | None) -> bool:
        """False if that needs the model's caption, `fresh`."""
        wanted = [place for place in places if place.wanted]
        try:
            if fresh:
                # A record that is marked unsure warns of its keywords too. Beside other text, nothing would.
                choice.doubts_keywords = fresh.unsure and not (self.chooser.keep_unsure or choice.held_back)
                kept = [place for place in wanted if not self._starts_afresh(photo, place, choice)]
                deleted = [word for place in kept for word in place.deleted_keywords]
                choice.found = () if choice.doubts_keywords else without(fresh.keywords or (), deleted)
            for place in wanted:  # the record is first, and its keywords serve the sidecars
                afresh = self._starts_afresh(photo, place, choice)
                if isinstance(place, RecordPlace):
                    self._tag_record(place, choice, afresh)
                elif isinstance(place, XmpPlace):
                    self._tag_xmp(place, choice, afresh)
                elif isinstance(place, TextPlace):
                    self._shape(photo, place, choice, afresh)
        except _NeedsModelError:
            return False
        return True

    def _starts_afresh(self, photo: Photo, place: Place, choice: Choice) -> bool:
        """A retouched photo gets a new caption, but shows the same things."""
        if self.chooser.overwrite or place not in choice.outdated or not place.has_keywords:
            return self.chooser.overwrite
        earlier = photo.history.earlier_picture(place, photo.arrived_at)
        if (replaced := self.chooser.is_replaced(photo, str(earlier))) is None:
            raise _NeedsModelError
        return replaced

    def _tag_record(self, place: RecordPlace, choice: Choice, afresh: bool) -> None:
        if self.keywords and (afresh or not place.has_keywords):
            choice.keywords[place] = _found(choice)
            choice.found = place.merged(_found(choice))[0]
        elif afresh:
            _drop_outdated(place, choice)
        elif place.has_keywords:
            choice.found, choice.follows_record = place.keywords, True

    def _tag_xmp(self, place: XmpPlace, choice: Choice, afresh: bool) -> None:
        if place in choice.writes and not choice.writes[place].text:
            if place.has_keywords:
                choice.keywords[place] = ()
        elif self.keywords and not choice.held_back and place.stand_in not in choice.rivals:
            if (afresh or not place.has_keywords) and (_found(choice) or place.has_keywords):
                choice.keywords[place] = _found(choice)
        elif afresh:
            _drop_outdated(place, choice)

    def _shape(self, photo: Photo, place: TextPlace, choice: Choice, afresh: bool) -> None:
        template, old, record = self.template, place.shape, choice.writes.get(place)
        if not template:
            if record and record.text and photo.history.is_persons(record.text):
                choice.shapes[place] = Shape(place.kind, PLAIN, record.text)  # a template may then change it
            return
        if not (caption := record.text if record else place.text):
            return
        if not record and not _may_reshape(photo, place, template):
            choice.unshaped = choice.unshaped or not (old and old.template == template.text)
            return
        new = Shape(place.kind, template.text, single_spaced(caption))
        if "keywords" in template.fields:
            if old and place.has_keywords and not afresh and (old.edited or not choice.follows_record):
                new = new._replace(keywords=old.keywords, edited=old.edited)
            else:
                new = new._replace(keywords=single_spaced(joined(_found(choice))))
        if record or new != old:
            choice.shapes[place] = new
            choice.writes.setdefault(place, Record(None, None, (caption,)))


def _found(choice: Choice) -> Keywords:
    if choice.found is None:
        raise _NeedsModelError
    return choice.found


def _drop_outdated(place: Place, choice: Choice) -> None:
    if place in choice.outdated and place.has_keywords:
        choice.keywords[place] = ()


def _may_reshape(photo: Photo, place: TextPlace, template: Template) -> bool:
    """Only a file that we wrote, and only if what a person has put into it stays."""
    old, history = place.shape, photo.history
    if not place.is_ours or (old and old.edited and "keywords" not in template.fields):
        return False
    held_caption = not old or "caption" in Template(old.template).fields
    return "caption" in template.fields or not (held_caption and place.by_person(history))
