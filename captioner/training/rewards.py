"""Self-critical training (Rennie et al. 2017): favour those of the model's own captions that score best."""

from collections.abc import Iterable, Sequence

import numpy as np

from captioner.evaluation.cider import Cider
from captioner.evaluation.tokenizer import tokenize
from captioner.grammar import Grammar
from captioner.search import Decoder, Plan, search
from captioner.training.corpus import Item, padded
from captioner.vocabulary import Vocabulary

CANDIDATES = 5
TEMPERATURE = 0.8  # label smoothing spreads a tenth of the probability over every word; this removes it


class Critic:
    def __init__(self, items: Iterable[Item], vocabulary: Vocabulary, max_length: int) -> None:
        self._vocabulary = vocabulary
        self._cider = Cider([_ended(text) for text in item.captions] for item in items)
        self._plan = Plan(CANDIDATES, max_length, grammar=Grammar(vocabulary))

    def judge(
        self,
        decoder: Decoder,
        items: Sequence[Item],
        features: tuple[np.ndarray, np.ndarray],
        seed: Sequence[int],
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """For each item, the tokens of the captions that the decoder tried, and their rewards (B, K)."""
        tried = search(decoder, *features, self._plan, [[*seed, item.group] for item in items])
        candidates = [
            _ended(" ".join(self._vocabulary.decode(one.tokens))) for found in tried for one in found
        ]
        references = [[_ended(text) for text in item.captions] for item in items]
        rewards = self._cider.score(candidates, [group for group in references for _ in range(CANDIDATES)])
        tokens = [padded([one.tokens.tolist() for one in found]) for found in tried]
        return tokens, rewards.reshape(len(items), CANDIDATES)


def advantages(rewards: np.ndarray) -> np.ndarray:
    """Each reward against the mean of the photo's others (Luo 2020), which needs no extra greedy caption."""
    return (rewards - rewards.mean(1, keepdims=True)) * CANDIDATES / (CANDIDATES - 1)


def _ended(text: str) -> list[str]:
    # Without an end token in the reward, captions learn to trail off with "with a".
    return [*tokenize(text), "<end>"]
