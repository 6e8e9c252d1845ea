"""What keeps an English caption from looping, repeating itself or stopping in mid-phrase."""

from collections.abc import Sequence

import numpy as np

from captioner.model.vocabulary import END, Vocabulary

ARTICLES = "a an the"
CONJUNCTIONS = "and or"
# Words that promise more. "up", "down" and "outside" are not here, since a caption can end on them.
OPENERS = f"""{ARTICLES} {CONJUNCTIONS} of with in on at to for from by into onto near next under over through
between beside behind along against towards toward as while but that which who is are was were has have
its it's his their some very several"""
# Words that mark a second thing of the same name.
OTHERS = "another other second baby smaller larger"
SYNONYMS = {
    "television": "tv",
    "doughnut": "donut",
    "racquet": "racket",
    "sofa": "couch",
    "airplane": "plane",
    "bicycle": "bike",
    "refrigerator": "fridge",
}

# Finite, so that a caption is still returned when every word would break a rule.
PENALTY = 1e4


class Grammar:
    def __init__(self, vocabulary: Vocabulary) -> None:
        lowered = [word.lower() for word in vocabulary.words]

        def among(words: str) -> np.ndarray:
            return np.isin(lowered, words.split())

        self.opener, self._article, self._conjunction = among(OPENERS), among(ARTICLES), among(CONJUNCTIONS)
        self._other, self._things = among(OTHERS), _things(lowered, self.opener)
        self._closers = np.r_[END, np.flatnonzero(self.opener)]

    def penalize(self, scores: np.ndarray, history: np.ndarray, last_word: bool) -> None:
        """Lower `scores` (rows, V) wherever the next token would spoil the words in `history` (rows, t)."""
        rows, length = np.arange(len(history)), history.shape[1]
        if last_word:
            scores[:, self.opener] -= PENALTY
        if length == 0:
            return
        last = history[:, -1]
        scores[self.opener[last], END] -= PENALTY
        scores[rows, last] -= PENALTY
        if length == 1:
            return

        # "a toilet and a toilet", "cats and cats"
        before = history[:, -2]
        joined = self._conjunction[last]
        scores[rows[joined], before[joined]] -= PENALTY
        if length > 2:
            joined = self._conjunction[before] & self._article[last]
            scores[rows[joined], history[joined, -3]] -= PENALTY

        # No three words come twice.
        pairs = (history[:, 1:-1] == last[:, None]) & (history[:, :-2] == before[:, None])
        row, place = np.nonzero(pairs)
        scores[row, history[row, place + 2]] -= PENALTY

        # A phrase may not end by naming a thing again, as in "a red bus next to a bus" or "a bed and a white
        # bed". It may go on ("a train on a train track") or tell the two apart ("a red bus and a blue bus").
        named = self._things[history[:, :-1]] == self._things[last, None]
        edges = np.c_[np.ones(len(history), bool), self.opener[history]]
        bare_then, bare_now = edges[:, :-2] & edges[:, 2:], self.opener[before, None]
        alike = (named & (bare_then | bare_now)).any(1) & ~self._other[before]
        again = ~self.opener[last] & (pairs.any(1) | alike)
        scores[np.ix_(again, self._closers)] -= PENALTY


def _things(words: Sequence[str], opener: np.ndarray) -> np.ndarray:
    """For each lower-case word, a number that it shares with its plural and its synonyms."""
    singular = [word if opens else word.removesuffix("s") for word, opens in zip(words, opener, strict=True)]
    return np.unique([SYNONYMS.get(word, word) for word in singular], return_inverse=True)[1]
