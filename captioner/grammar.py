"""What keeps an English caption from looping, repeating itself or stopping in mid-phrase."""

import numpy as np

from captioner.vocabulary import END, Vocabulary

ARTICLES = "a an the"
CONJUNCTIONS = "and or"
# Words that promise more. "up", "down" and "outside" are not here, since a caption can end on them.
OPENERS = f"""{ARTICLES} {CONJUNCTIONS} of with in on at to for from by into onto near next under over through
between beside behind along against towards toward as while but that which who is are was were has have
its it's his their some very several"""

# Finite, so that a caption is still returned when every word would break a rule.
PENALTY = 1e4


class Grammar:
    def __init__(self, vocabulary: Vocabulary) -> None:
        def among(words: str) -> np.ndarray:
            return np.isin([word.lower() for word in vocabulary.words], words.split())

        self.opener, self._article, self._conjunction = among(OPENERS), among(ARTICLES), among(CONJUNCTIONS)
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
        seen = history[:, 1:-1] == last[:, None]
        pairs = seen & (history[:, :-2] == before[:, None])
        row, place = np.nonzero(pairs)
        scores[row, history[row, place + 2]] -= PENALTY

        # A phrase may not end by naming a thing again, as in "a red bus next to a bus". It may go on, as in
        # "a train on a train track", or tell the two apart, as in "a black dog and a white dog".
        named = seen.any(1) | (history[:, 0] == last)
        again = ~self.opener[last] & (pairs.any(1) | (named & self.opener[before]))
        scores[np.ix_(again, self._closers)] -= PENALTY
