"""The filters that hold a search to the user's options. Each changes scores (B, K, V) in place."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from captioner.decoding.grammar import PENALTY, Grammar, StrictGrammar
from captioner.decoding.search import Step
from captioner.io.parallel import batches
from captioner.model.vocabulary import END, Vocabulary


@dataclass(frozen=True, eq=False)
class Ban:
    words: np.ndarray
    """The tokens that no photo may have."""
    forms: np.ndarray
    """(photos, F): which of each photo's offered forms it may not have."""

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        scores[..., self.words] = -np.inf
        ban_forms(scores, self.forms[step.photos])


@dataclass(frozen=True, eq=False, kw_only=True)
class Length:
    """Counts words and not tokens, since a comma is no word and a name may be three."""

    widths: np.ndarray
    """(photos, V): the words that each token adds."""
    fewest: int
    most: int

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        words = self.so_far(step)
        scores[words < self.fewest, END] = -np.inf
        for row, place in np.argwhere(words + self._widest > self.most):
            scores[row, place, self.widths[step.photos[row]] > self.most - words[row, place]] = -np.inf

    def so_far(self, step: Step) -> np.ndarray:
        return self.widths[step.photos[:, None, None], step.history].sum(-1)

    @cached_property
    def _widest(self) -> int:
        return int(self.widths.max())


@dataclass(frozen=True)
class Grammatical:
    grammar: Grammar | StrictGrammar
    length: Length

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        rows = scores.reshape(-1, scores.shape[2])
        last_word = self.length.so_far(step).ravel() + 1 == self.length.most
        self.grammar.penalize(rows, step.history.reshape(len(rows), -1), last_word)


class FittingNames:
    """Keeps a bonus from buying "a yellow yellow squash", "a sea lion lion" or "a catkins"."""

    def __init__(self, vocabulary: Vocabulary, offered: Sequence[Sequence[str]]) -> None:
        self._size, self._article = len(vocabulary), vocabulary.token("a")
        unknown: dict[str, int] = {}

        def number(word: str) -> int:
            known = word in vocabulary
            return vocabulary.token(word) if known else unknown.setdefault(word, self._size + len(unknown))

        self._firsts = np.array([[number(form.partition(" ")[0]) for form in own] for own in offered])
        self._lasts = np.array([[number(form.rpartition(" ")[2]) for form in own] for own in offered])
        self._plural = np.zeros(self._firsts.shape, bool)
        self._plural[:, 1::2] = [[one not in ("", many) for one, many in batches(own, 2)] for own in offered]

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        if not step.history.shape[2]:
            return
        before = step.history[..., -1].copy()
        for row, place in np.argwhere(before >= self._size):
            word = before[row, place] = self._lasts[step.photos[row], before[row, place] - self._size]
            if word < self._size:
                scores[row, place, word] -= PENALTY
        stutters = self._firsts[step.photos, None] == before[..., None]
        miscounted = self._plural[step.photos, None] & (before == self._article)[..., None]
        scores[..., self._size :] -= PENALTY * (stutters | miscounted)


@dataclass(frozen=True, eq=False)
class NameBonus:
    """Rewards a caption, once, for the likeliest name that it copies.

    People write "a dog" more often than "a collie", so the likeliest caption says less than is known.
    """

    bonuses: np.ndarray
    """(photos, F)"""

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        bonuses = self.bonuses[step.photos]
        first_form = scores.shape[2] - bonuses.shape[1]
        copied = self.bonuses[step.photos[:, None, None], (step.history - first_form).clip(min=0)]
        earned = copied.max(2, where=step.history >= first_form, initial=0)
        scores[..., first_form:] += (bonuses[:, None] - earned[..., None]).clip(min=0)


@dataclass(frozen=True, eq=False)
class Prefix:
    """Overrules the other filters, so it comes last."""

    tokens: Sequence[Sequence[list[int]]]
    """For each photo and place, those that may stand there."""
    disagreeing: np.ndarray
    """(photos, F): the forms that cannot follow the prefix, as "owl" cannot follow "a"."""

    def __call__(self, scores: np.ndarray, step: Step) -> None:
        place = step.history.shape[2]
        for row, photo in enumerate(step.photos):
            if place < len(self.tokens[photo]):
                forced = self.tokens[photo][place]
                scores[row] = -np.inf
                scores[row][:, forced] = step.own[row][:, forced]
            elif place == len(self.tokens[photo]):
                ban_forms(scores[row], self.disagreeing[photo])


def ban_forms(scores: np.ndarray, banned: np.ndarray) -> None:
    forms = scores[..., scores.shape[-1] - banned.shape[-1] :]
    np.copyto(forms, -np.inf, where=banned[..., None, :])
