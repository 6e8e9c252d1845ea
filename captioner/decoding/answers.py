"""What someone else's model wrote, as a Caption."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captioner.decoding.options import Options
from captioner.errors import UsageError
from captioner.model.pieces import split_pieces, unglued, word_places
from captioner.results import Caption

MAX_CHARACTERS = 10_000  # as our readers of records take
LOOP_TOKENS = 32  # so long a run seldom comes twice in an answer that is going to end
# They work on our own vocabulary of whole words.
OWN_OPTIONS = ("prefix", "avoid", "min_length", "max_length")

_SPACE = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufeff\ufffe\uffff]+")


class Answer(NamedTuple):
    texts: Sequence[str]
    """The text so far, after each token."""
    log_probabilities: Sequence[float]
    """One for each token, and one more for the end if the model chose to stop."""

    @property
    def has_ended(self) -> bool:
        return len(self.log_probabilities) > len(self.texts)


def loop_start(tokens: Sequence[int]) -> int | None:
    """Where the last tokens start, if they have all come before."""
    text, start = "".join(map(chr, tokens)), len(tokens) - LOOP_TOKENS
    return start if start > 0 and text.find(text[start:]) < start else None


def check_options(name: str, options: Options) -> None:
    for option in OWN_OPTIONS:
        if getattr(options, option) != getattr(Options, option):
            raise UsageError(
                f"{name}: --{option.replace('_', '-')} works only with captioner's own models; "
                "leave it out, or ask for it in --prompt"
            )


def as_caption(answer: Answer, options: Options, alternatives: tuple[Caption, ...] = ()) -> Caption:
    """An answer that is empty or was cut short is unsure. Nothing else is known about this model's errors."""
    texts = ["", *map(_one_line, answer.texts)]
    text = texts[-1][:MAX_CHARACTERS].rstrip()
    is_whole = text and text == texts[-1] and answer.has_ended
    confidence = float(np.exp(np.mean(answer.log_probabilities))) if is_whole else 0.0

    pieces = split_pieces(text)
    words = ["".join(unglued(pieces[place]) for place in word) for word in word_places(pieces)]
    # A token counts towards the word in which it starts. A character's first bytes decode as U+FFFD.
    starts = [len(before.rstrip("\ufffd").replace(" ", "")) for before in texts[:-1]]
    owners = np.searchsorted(np.cumsum(list(map(len, words))), starts, side="right")
    sums = np.bincount(owners, answer.log_probabilities[: len(starts)], minlength=len(words))
    return Caption(
        text=text,
        words=words,
        probabilities=np.exp(sums[: len(words)]).tolist(),
        confidence=confidence,
        unsure=not is_whole or confidence < (options.min_confidence or 0),
        attention=None,
        context=np.empty(0, np.float32),
        alternatives=alternatives,
    )


def _one_line(text: str) -> str:
    """In a text sidecar each line is a caption of its own, and XML cannot hold control characters."""
    return unicodedata.normalize("NFC", _SPACE.sub(" ", text).strip())
