"""Self-critical training (Rennie et al. 2017): favour those of the model's own captions that score best.

The candidates are the beam's (Cornia et al. 2020) and not samples, so that a short run improves the very
captions that users get.
"""

from collections.abc import Sequence

import numpy as np

from captioner.decoding.filters import Grammar
from captioner.decoding.search import Decoder, Plan, search
from captioner.evaluation.metrics.cider import Cider
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.objects import ObjectNames
from captioner.training.corpus import Corpus, Item, padded

CANDIDATES = 5
# CIDEr alone hardly minds a wrong object, so it pays a model to guess.
INVENTION_PENALTY = 0.3


class Rewards:
    def __init__(self, corpus: Corpus) -> None:
        self._vocabulary, self._names = corpus.vocabulary, ObjectNames()
        self._cider = Cider([_ended(text) for text in item.captions] for item in corpus.items)
        self._plan = Plan(CANDIDATES, corpus.max_length, grammar=Grammar(corpus.vocabulary))

    def judge(
        self, decoder: Decoder, items: Sequence[Item], cells: np.ndarray, summary: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """For each item, the tokens of the captions that the decoder tried, and their rewards (B, K)."""
        tried = search(decoder, cells, summary, self._plan)
        texts = [[" ".join(self._vocabulary.decode(one.tokens)) for one in found] for found in tried]
        tokens = [padded([one.tokens.tolist() for one in found]) for found in tried]
        return tokens, self.rewards(texts, [item.captions for item in items])

    def rewards(self, candidates: Sequence[Sequence[str]], references: Sequence[Sequence[str]]) -> np.ndarray:
        """CIDEr-D, less a penalty for each of COCO's objects that is named and is in no reference."""
        flat, repeated, invented = [], [], []
        for texts, group in zip(candidates, references, strict=True):
            truths = [_ended(text) for text in group]
            present = set().union(*map(self._objects, truths))
            for words in map(_ended, texts):
                flat.append(words)
                repeated.append(truths)
                invented.append(len(self._objects(words) - present))
        rewards = self._cider.score(flat, repeated) - INVENTION_PENALTY * np.array(invented)
        return rewards.reshape(len(candidates), -1)

    def _objects(self, words: Sequence[str]) -> set[str]:
        return {mention.category for mention in self._names.mentions(words)}


def advantages(rewards: np.ndarray) -> np.ndarray:
    """Each reward against the mean of the photo's others (Luo 2020), which needs no extra greedy caption."""
    return (rewards - rewards.mean(1, keepdims=True)) * CANDIDATES / (CANDIDATES - 1)


def _ended(text: str) -> list[str]:
    # Without an end token in the reward, captions learn to trail off with "with a".
    return [*tokenize(text), "<end>"]
