"""ROUGE-L (Lin 2004), as COCO's scorer computes it."""

from collections.abc import Sequence

from captioner.evaluation.metrics.ngrams import Tokens

BETA = 1.2


def rouge(candidate: Tokens, references: Sequence[Tokens]) -> float:
    candidate = candidate or [""]  # the original reads an empty caption as one empty word
    places: dict[str, int] = {}
    for position, word in enumerate(candidate):
        places[word] = places.get(word, 0) | 1 << position
    everywhere = (1 << len(candidate)) - 1
    precision = recall = 0.0
    for reference in references:
        # The longest common subsequence, with a row of its table held in one integer (Hyyrö 2004).
        row = everywhere
        for word in reference or [""]:
            if matched := row & places.get(word, 0):
                row = ((row + matched) | (row - matched)) & everywhere
        common = len(candidate) - row.bit_count()
        precision = max(precision, common / len(candidate))
        recall = max(recall, common / max(len(reference), 1))
    return (1 + BETA**2) * precision * recall / (recall + BETA**2 * precision) if precision else 0.0
