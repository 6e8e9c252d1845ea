"""What a model returns for a photo."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_CONFIDENCE_DIGITS = 4
_ATTENTION_DIGITS = 6


@dataclass(frozen=True, eq=False)
class Caption:
    text: str
    """A sentence, such as "A dog runs on the grass."."""
    words: list[str]
    probabilities: list[float]
    """The model's probability for each word, given the photo and the words before it."""
    confidence: float
    """From 0 to 1. Check the captions with the lowest values first."""
    unsure: bool
    """The picture is blank, or the model does not know what it shows, so the text is probably wrong."""
    attention: np.ndarray | None = field(repr=False)
    """(words, rows, columns) over the whole upright photo; each map sums to 1. None without attention."""
    context: np.ndarray = field(repr=False)
    """The encoder's one-vector summary of the photo."""
    alternatives: tuple["Caption", ...] = field(default=(), repr=False)
    """The runners-up, best first, when more than one caption was asked for."""
    keywords: list[str] = field(default_factory=list)
    """Up to ten words for the things, the place and the medium, best first."""

    def to_record(
        self,
        file_name: str | None = None,
        *,
        keywords: bool = False,
        attention: bool = False,
        alternatives: bool | None = None,
    ) -> dict[str, Any]:
        """What a jsonl line of the command holds, in types that `json` can write.

        `attention` adds `words`, and `attention` with a list of rows for each word, or None without maps.
        `alternatives` is there if there are any. The command's is there, even empty, with `--n-best`.
        """
        others = [(other.text, other.confidence) for other in self.alternatives]
        fields: dict[str, Any] = {} if file_name is None else {"file_name": file_name}
        fields |= record_fields(
            text=self.text,
            confidence=self.confidence,
            unsure=self.unsure,
            alternatives=others if (others if alternatives is None else alternatives) else None,
            keywords=self.keywords if keywords else None,
        )
        if attention:
            fields["words"], fields["attention"] = list(self.words), None
            if self.attention is not None:
                fields["attention"] = self.attention.astype(float).round(_ATTENTION_DIGITS).tolist()
        return fields


def record_fields(
    *,
    text: str,
    confidence: float | None,
    unsure: bool,
    alternatives: Sequence[tuple[str, float]] | None,
    keywords: Sequence[str] | None,
    text_field: str = "text",
) -> dict[str, Any]:
    """A JSON record, apart from the photo's name. A list that is None is left out."""
    fields: dict[str, Any] = {
        text_field: text,
        "confidence": None if confidence is None else rounded(confidence),
        "unsure": bool(unsure),
    }
    if alternatives is not None:
        fields["alternatives"] = [
            {text_field: other, "confidence": rounded(sureness)} for other, sureness in alternatives
        ]
    if keywords is not None:
        fields["keywords"] = list(keywords)
    return fields


def rounded(confidence: float) -> float:
    return round(float(confidence), _CONFIDENCE_DIGITS)
