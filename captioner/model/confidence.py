"""How far to trust a caption. `training.confidence` fits the tensors that these functions read."""

import numpy as np

from captioner.model.checkpoint import Tensors

# These give the two kinds of evidence about equal say. They were chosen on COCO's val photos.
LOG_PROBABILITY_WEIGHT = 1 / 3
AGREEMENT_WEIGHT = 2.5
OFFSET = 3.0


def screened_out(trust: Tensors, summaries: np.ndarray) -> np.ndarray:
    """For each summary, whether its picture is one of the kinds that the model should not describe."""
    return (summaries @ trust["screen_weight"] + trust["screen_bias"] > 0).any(-1)


def confidence(trust: Tensors, summary: np.ndarray, log_probability: float) -> float:
    """High where the model finds its caption likely, and people tend to describe such a photo alike."""
    agreement = summary @ trust["agreement_weight"] + trust["agreement_bias"][0]
    evidence = LOG_PROBABILITY_WEIGHT * log_probability + AGREEMENT_WEIGHT * agreement + OFFSET
    return float(np.exp(-np.logaddexp(0, -evidence)))
