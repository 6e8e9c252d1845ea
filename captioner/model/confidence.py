"""How far to trust a caption. `training.confidence` fits the tensors that are read here.

The constants were chosen on the val photos of COCO and of the naming test.
"""

from typing import NamedTuple

import numpy as np

from captioner.model.checkpoint import Tensors
from captioner.model.names import Names, Ranking, mentioned

PLAIN_KINDS = frozenset(["animal", "landscape", "picture"])


class Support(NamedTuple):
    """Shares of the chance that a photo's names have."""

    named: float
    """Of names that the caption holds, or whose kind it holds."""
    related: float
    """Of those, and of names of the same kind as one that it holds."""
    plain: float
    """Of animals, landscapes and kinds of picture, whose general name is seldom mistaken."""


def screened_out(tensors: Tensors, summaries: np.ndarray) -> np.ndarray:
    """For each summary, whether its picture is one of the kinds that the model should not describe."""
    return (summaries @ tensors["screen_weight"] + tensors["screen_bias"] > 0).any(-1)


def confidence(
    tensors: Tensors, names: Names, summary: np.ndarray, ranking: Ranking, text: str, logs: np.ndarray
) -> float:
    """From 0 to 1, for a caption whose tokens have the log-probabilities `logs`.

    For an everyday scene, it is high where the model finds its caption likely and people tend to describe
    such a photo alike. For any other picture, what counts is whether the names bear the caption out.
    """
    agreement = _linear(tensors, "agreement", summary)
    if "scene_weight" not in tensors:
        return _sigmoid(logs.sum() / 3 + 2.5 * agreement + 3)
    found = support(names, ranking, text)
    as_scene = _sigmoid(logs.sum() / 4 + 1.5 * agreement + found.named + 2.8)
    as_thing = _sigmoid(2.5 * found.named + found.related + found.plain + 1.5 * logs.mean() + 0.2)
    scene = scene_chance(tensors, summary)
    return scene * as_scene + (1 - scene) * as_thing


def scene_chance(tensors: Tensors, summary: np.ndarray) -> float:
    """That the photo is an everyday scene, with people or things that the training captions know well."""
    return _sigmoid(_linear(tensors, "scene", summary) + 1) if "scene_weight" in tensors else 0.0


def support(names: Names, ranking: Ranking, text: str) -> Support:
    said = mentioned(text)
    lineages = [list(names.lineage(number)) for number in ranking.names]
    # The most general names, such as "object", are true of too much to count.
    named = [any(said & {name.singular, name.plural} for name in line[:-1] or line) for line in lineages]
    kinds = {line[1] for line in lineages if len(line) > 2 and said & {line[0].singular, line[0].plural}}
    related = [held or not kinds.isdisjoint(line) for held, line in zip(named, lineages, strict=True)]
    plain = [not PLAIN_KINDS.isdisjoint(name.singular for name in line) for line in lineages]
    return Support(*(float(ranking.chances[chosen].sum()) for chosen in (named, related, plain)))


def _linear(tensors: Tensors, name: str, summary: np.ndarray) -> float:
    return float(summary @ tensors[f"{name}_weight"] + tensors[f"{name}_bias"][0])


def _sigmoid(evidence: float) -> float:
    return float(np.exp(-np.logaddexp(0, -evidence)))
