"""What a model returns for a photo."""

from dataclasses import dataclass, field

import numpy as np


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
