"""Filters that keep an English caption from looping or stopping in mid-phrase."""

from collections.abc import Sequence

import numpy as np

from captioner.model.vocabulary import END, Vocabulary

# No caption ends on one of these. One can end on most prepositions, as in "with a hat on".
NEVER_LAST = "a an the and or of with at its their is are has as while near from for into onto that ##,"
ARTICLES = "a an the"
NEVER_AFTER_ARTICLE = f"{ARTICLES} and of with on in at is are to"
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
ONLY_ENGLISH = frozenset(["the", "with", "and", "of", "on", "at", "from"])
_OPENERS, _OTHERS = frozenset(OPENERS.split()), frozenset(OTHERS.split())
_QUALITIES = frozenset(["black", "white", "red", "green", "blue", "yellow", "brown", "gray", "side", "it"])

# Finite, so that a caption is still returned when every word would break a rule.
PENALTY = 1e4
LOOP = 5  # so many words never come twice
ECHO = 3  # and so many never twice in a row, as in "and a bed and a bed"


def among(vocabulary: Vocabulary, words: str) -> np.ndarray:
    wanted = set(words.split())
    return np.array([word in wanted for word in map(str.lower, vocabulary.words)])


class Grammar:
    """Refuses almost nothing that people write."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._never_last, self._articles, self._never_after_article = (
            np.array([vocabulary.token(word) for word in words.split() if word in vocabulary], int)
            for words in (NEVER_LAST, ARTICLES, NEVER_AFTER_ARTICLE)
        )

    def penalize(self, scores: np.ndarray, history: np.ndarray, last_word: np.ndarray) -> None:
        """Lower `scores` (rows, V) wherever the next token would spoil the words in `history` (rows, t)."""
        if last_word.any():
            scores[np.ix_(last_word, self._never_last)] -= PENALTY
        if history.shape[1]:
            scores[(history[:, -1:] == self._never_last).any(1), END] -= PENALTY
            scores[np.ix_((history[:, -1:] == self._articles).any(1), self._never_after_article)] -= PENALTY
        if history.shape[1] >= 2 * ECHO - 1:
            echoing = (history[:, 1 - ECHO :] == history[:, 1 - 2 * ECHO : -ECHO]).all(1)
            scores[echoing, history[echoing, -ECHO]] -= PENALTY
        if history.shape[1] >= LOOP:
            runs = np.lib.stride_tricks.sliding_window_view(history, LOOP - 1, 1)
            row, place = np.nonzero((runs[:, :-1] == runs[:, -1:]).all(2))
            scores[row, history[row, place + LOOP - 1]] -= PENALTY


class StrictGrammar:
    """Also refuses to name a thing twice, and some good English with that.

    Models of format 1 were trained under these rules, and repeat themselves without them.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.opener, self._article, self._conjunction, self._other = (
            among(vocabulary, words) for words in (OPENERS, ARTICLES, CONJUNCTIONS, OTHERS)
        )
        self._things = np.unique([_thing(word.lower()) for word in vocabulary.words], return_inverse=True)[1]
        self._closers = np.r_[END, np.flatnonzero(self.opener)]

    def penalize(self, scores: np.ndarray, history: np.ndarray, last_word: np.ndarray) -> None:
        rows, length = np.arange(len(history)), history.shape[1]
        if last_word.any():
            scores[np.ix_(last_word, self.opener)] -= PENALTY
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


def build_grammar(name: str, vocabulary: Vocabulary) -> Grammar | StrictGrammar | None:
    if name == "strict":  # format 1 does not record a model's language, but its vocabulary shows it
        return (
            StrictGrammar(vocabulary) if len(ONLY_ENGLISH.intersection(vocabulary.words[:50])) > 1 else None
        )
    return Grammar(vocabulary) if name == "english" else None


def is_english(words: Sequence[str]) -> bool:
    """Whether running text has English's share of words that other languages lack."""
    return sum(word.lower() in ONLY_ENGLISH for word in words) > len(words) / 50


def repeats_itself(words: Sequence[str]) -> bool:
    """Whether lower-case words stutter, as in "red and red", or end a phrase on a thing already named.

    "A plate of food on a plate" does. "A train on a train track" and "a cow and another cow" do not.
    """
    things = [_thing(word) for word in words]
    for place, word in enumerate(words[1:], 1):
        if word in _OPENERS or things[place] not in things[:place]:
            continue
        before = words[place - 1]
        stutters = before == word or (before == "and" and words[place - 2] == word)
        ends_phrase = place + 1 == len(words) or words[place + 1] in _OPENERS
        if stutters or (ends_phrase and before not in _OTHERS and word not in _QUALITIES):
            return True
    return False


def _thing(word: str) -> str:
    """A spelling that a lower-case word shares with its plural and its synonyms."""
    singular = word if word in _OPENERS else word.removesuffix("s")
    return SYNONYMS.get(singular, singular)
