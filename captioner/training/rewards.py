"""Self-critical training (Rennie et al. 2017): favour those of the model's own captions that score best.

The candidates are the beam's (Cornia et al. 2020) and not samples, so that a short run improves the very
captions that users get.
"""

import re
from collections.abc import Sequence

import numpy as np

from captioner.decoding.grammar import OPENERS, repeats_itself
from captioner.decoding.options import Options
from captioner.decoding.request import Request
from captioner.decoding.search import Decoder, Opening, search
from captioner.evaluation.metrics.cider import Cider
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.objects import ObjectNames
from captioner.model.pieces import has_letters, split_pieces
from captioner.training.corpus import Corpus, Item, padded

CANDIDATES = 5
# CIDEr alone hardly minds a wrong object, so it pays a model to guess.
INVENTION_PENALTY = 0.3
REPETITION_PENALTY = 0.8
# For each word that none of several references bears out. Without it, a caption ends on a guess.
GUESS_PENALTY = 0.1
FREE_WORDS = frozenset(f"{OPENERS} <end> it them each other front top up down close group".split())
STEM_LETTERS = 4  # enough to pair "wooden" with "wood" and "sits" with "sit"
# CIDEr skips punctuation, so a caption could be padded with it for nothing.
MARK_PENALTY = 0.3
# A lone reference often lacks the right name, so copying one earns this much times the name's chance.
NAME_REWARD, ENOUGH_REFERENCES = 1.0, 3


class Rewards:
    def __init__(self, corpus: Corpus) -> None:
        self._object_names, self._words = ObjectNames(), len(corpus.vocabulary)
        self._cider = Cider([_ended(text) for text in item.captions] for item in corpus.items)
        self._request = Request(Options(beam=CANDIDATES), corpus.writer)

    def try_captions(
        self, decoder: Decoder, opening: Opening, items: Sequence[Item]
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """For each item, the tokens of the captions that the decoder tried, and their rewards (B, K)."""
        tried = search(decoder, opening, self._request.plan(opening.ranking))
        texts = [
            [self._request.text(one, opening.ranking.of(row)) for one in found]
            for row, found in enumerate(tried)
        ]
        tokens = [padded([one.tokens.tolist() for one in found]) for found in tried]
        rewards = self.score(texts, [item.captions for item in items])
        for row, (item, own) in enumerate(zip(items, tokens, strict=True)):
            if len(item.captions) < ENOUGH_REFERENCES:
                chances = np.r_[0, opening.ranking.chances[row]]
                rewards[row] += NAME_REWARD * chances[((own - self._words) // 2 + 1).clip(min=0)].max(1)
        return tokens, rewards

    def score(self, candidates: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> np.ndarray:
        """CIDEr-D, less penalties for naming a thing twice and for what no reference has."""
        flat, repeated, penalties = [], [], []
        for texts, group in zip(candidates, references, strict=True):
            truths = [_ended(text) for text in group]
            present = set().union(*map(self._objects, truths))
            stems = set().union(*map(_stems, truths))
            may_repeat = all(repeats_itself(words[:-1]) for words in truths)
            most_marks = max(map(_marks, group))
            for text in texts:
                flat.append(words := _ended(text))
                repeated.append(truths)
                penalty = INVENTION_PENALTY * len(self._objects(words) - present)
                penalty += MARK_PENALTY * max(_marks(text) - most_marks, 0)
                if len(group) >= ENOUGH_REFERENCES:
                    penalty += GUESS_PENALTY * len(_stems(words) - stems)
                repeats = repeats_itself(words[:-1]) and not may_repeat
                penalties.append(penalty + REPETITION_PENALTY if repeats else penalty)
        return (self._cider.score(flat, repeated) - penalties).reshape(len(candidates), -1)

    def _objects(self, words: Sequence[str]) -> set[str]:
        return {mention.category for mention in self._object_names.mentions(words)}


def advantages(rewards: np.ndarray) -> np.ndarray:
    """Each reward against the mean of the photo's others (Luo 2020), which needs no extra greedy caption."""
    return (rewards - rewards.mean(1, keepdims=True)) * CANDIDATES / (CANDIDATES - 1)


def _stems(words: Sequence[str]) -> set[str]:
    bare = (
        re.sub(r"(?<=...)(e?s|e|ed|(?<=(.))\2ing|ing)$", "", word) for word in words if word not in FREE_WORDS
    )
    return {word[:STEM_LETTERS] for word in bare}


def _marks(text: str) -> int:
    return sum(not has_letters(piece) for piece in split_pieces(text.rstrip(".")))


def _ended(text: str) -> list[str]:
    # Without an end token in the reward, captions learn to trail off with "with a".
    return [*tokenize(text), "<end>"]
