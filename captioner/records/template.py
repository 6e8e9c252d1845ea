"""The shape of a text sidecar, such as "ohwx_d0g, {caption} {keywords}": filling it, and reading it back."""

import re
from collections.abc import Iterator, Sequence
from string import Formatter
from typing import NamedTuple

from captioner.errors import UsageError
from captioner.records.keywords import separated
from captioner.records.text import one_line, single_spaced

PLAIN = "{caption}"
_FIELDS = ("caption", "keywords")
_REMEDY = "the fields are {caption} and {keywords}, and a brace itself is written {{ or }}"

_ANY_CAPTION = r"\S(?:.*[^,\s])?"  # a last comma belongs to a keyword
_SENTENCES = r"\S.*[.!?]"
_ANY_KEYWORDS = r"(?:.*[^.!?\s])?"


class Parts(NamedTuple):
    caption: str
    keywords: str
    """As one text."""


class Template:
    """Raises UsageError if it is not a template."""

    def __init__(self, text: str) -> None:
        self.text, named = text, f"the template {one_line(text)!r:.200}"
        try:
            parsed = list(Formatter().parse(text))
        except ValueError:
            raise UsageError(f"{named} has an unmatched brace; {_REMEDY}") from None
        for _, field, layout, conversion in parsed:
            if field is not None and (field not in _FIELDS or layout or conversion):
                typed = field + (f"!{conversion}" if conversion else "") + (f":{layout}" if layout else "")
                raise UsageError(f"{named} has the unknown field {{{one_line(typed)}}}; {_REMEDY}")
        self._pieces = [(literal, field) for literal, field, _, _ in parsed]
        self.fields = {field for _, field in self._pieces if field}
        if not self.fields:
            raise UsageError(f"{named} has no field, so all photos would get the same text; {_REMEDY}")
        if one_line(text) != text:
            raise UsageError(f"{named} must be one line of UTF-8 text, as trainers read one line")

    def filled(self, parts: Parts) -> str:
        return self.text.format(**parts._asdict()).strip()

    def read(self, text: str, known: Sequence[Parts]) -> Parts | None:
        """The parts of a text with single spaces that a person may have edited, if it has this shape.

        Only a space may divide the fields, so one that is `known`, likeliest first, shows where the other is.
        """
        return next(self._readings(text, known), None)

    def _readings(self, text: str, known: Sequence[Parts]) -> Iterator[Parts]:
        def matching(caption: str, keywords: str, default: str = "") -> Iterator[Parts]:
            if match := re.fullmatch(self._pattern({"caption": caption, "keywords": keywords}), text):
                found = match.groupdict()
                if caption := found.get("caption", default):
                    yield Parts(caption, found.get("keywords", "").strip())

        yield from (parts for parts in known if single_spaced(self.filled(parts)) == text)
        for parts in known:
            if parts.keywords:
                yield from matching(_ANY_CAPTION, re.escape(parts.keywords))
            yield from matching(re.escape(parts.caption), _ANY_KEYWORDS, parts.caption)
        words = {word for parts in known for word in separated(parts.keywords)}
        yield from (
            each for each in matching(_SENTENCES, _ANY_KEYWORDS) if words & {*separated(each.keywords)}
        )
        yield from matching(r"\S.*?", "")

    def _pattern(self, fields: dict[str, str]) -> str:
        pattern, met = "", set()
        for literal, field in self._pieces:
            # White space is lost at the ends of the text, and between two empty fields.
            pattern += r"(?: |^|$|(?<= ))".join(map(re.escape, re.split(r"\s+", literal)))
            if field:
                pattern += f"(?P={field})" if field in met else f"(?P<{field}>{fields[field]})"
                met.add(field)
        return pattern


class Shape(NamedTuple):
    """What was written to a text sidecar, and from what."""

    kind: str
    template: str
    caption: str
    keywords: str = ""
    edited: bool = False
    """The keywords are as a person left them."""

    @property
    def parts(self) -> Parts:
        return Parts(self.caption, self.keywords)

    @property
    def text(self) -> str:
        return Template(self.template).filled(self.parts)
