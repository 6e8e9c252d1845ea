"""COCO's caption metrics, the tokenizer that they share, and their intervals."""

from captioner.evaluation.metrics.scorer import KEYS, Scorer, score, scores_of

__all__ = ["KEYS", "Scorer", "score", "scores_of"]
