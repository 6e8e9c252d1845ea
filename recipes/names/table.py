"""Packing a linear scorer of names as `NameScorer` holds it."""

import numpy as np

from captioner.model.names import Names
from captioner.networks.names import NAME_WIDTH
from captioner.training.names import NameTable


def packed(names: Names, weights: np.ndarray, bias: np.ndarray, summaries: np.ndarray) -> NameTable:
    """For logits `summaries @ weights + bias`, where the summaries are unit vectors of typical photos.

    It keeps the directions in which those photos' logits vary most, and turns them at random, so that
    every coordinate is about as large and int8 rounds them all alike.
    """
    centre = summaries.mean(0)
    weights = weights - weights.mean(1, keepdims=True)  # what all names share does not rank them
    variances, axes = np.linalg.eigh(np.cov(summaries.T))
    spread = axes * np.sqrt(variances + variances.mean())
    left, strengths, right = np.linalg.svd(spread.T @ weights, full_matrices=False)
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((NAME_WIDTH, NAME_WIDTH)))[0]
    halves = np.sqrt(strengths[:NAME_WIDTH])
    vectors = (right[:NAME_WIDTH].T * halves) @ turn
    step = 4.5 * vectors.std() / 127
    projection = np.linalg.solve(spread.T, left[:, :NAME_WIDTH] * halves) @ turn * step
    scorer = {"centre": centre, "projection": projection, "bias": centre @ weights + bias}
    scorer = {name: np.ascontiguousarray(value, np.float32) for name, value in scorer.items()}
    rounded = np.ascontiguousarray(np.rint(vectors / step).clip(-127, 127), np.int8)
    return NameTable(names, scorer | {"vectors": rounded})
