"""What every format says about a photo."""

from typing import NamedTuple

from captioner.results import Caption, rounded

UNSURE_MARK = "(unsure) "


class Record(NamedTuple):
    """A photo, by name or id or both, and some of its captions."""

    name: str | None
    id: int | str | None
    captions: tuple[str, ...]
    split: str | None = None
    unsure: bool = False
    confidence: float | None = None
    """The model's. It is written but never read back, and a person's text has none."""
    alternatives: tuple[tuple[str, float], ...] = ()
    """The model's runners-up, each with its confidence. Like that, they are only written."""
    domain: str | None = None
    """nocaps' in_domain, near_domain or out_domain."""
    is_copied: bool = False
    """It was read with an empty confidence, which marks a person's text from another file."""
    keywords: tuple[str, ...] | None = None
    """None where nothing is said of them, which differs from having none."""

    @classmethod
    def of(cls, name: str, caption: Caption) -> "Record":
        others = tuple((other.text, rounded(other.confidence)) for other in caption.alternatives)
        return cls(
            name=name,
            id=None,
            captions=(caption.text,),
            unsure=caption.unsure,
            confidence=rounded(caption.confidence),
            alternatives=others,
            keywords=tuple(caption.keywords),
        )

    @property
    def text(self) -> str:
        return self.captions[0] if self.captions else ""
