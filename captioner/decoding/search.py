"""The only search: beam search, which is greedy at width 1, and sampling. It knows no model class.

Shapes: B photos, K hypotheses for each, N cells, V tokens to choose from, T tokens chosen.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from captioner.model.names import Ranking
from captioner.model.vocabulary import END, START

# A runtime's own arrays. Search only indexes their leading axes, with NumPy indices.
Arrays = tuple[Any, ...]


class Opening(NamedTuple):
    memory: Arrays
    """Each leads with (B,)."""
    state: Arrays
    """Each leads with (B, 1)."""
    ranking: Ranking


class Decoder(Protocol):
    def start(self, cells: np.ndarray, summary: np.ndarray) -> Opening: ...

    def forward(
        self, tokens: np.ndarray, memory: Arrays, state: Arrays
    ) -> tuple[np.ndarray, np.ndarray, Arrays]:
        """Tokens (B, K, 1) -> logits (B, K, 1, V), attention (B, K, 1, N), state that leads with (B, K)."""


class Step(NamedTuple):
    photos: np.ndarray
    """(B,): the numbers of the photos that are still being searched."""
    history: np.ndarray
    """(B, K, t): the tokens so far."""
    own: np.ndarray
    """(B, K, V): the model's log-probabilities for the next."""


# Lowers the scores (B, K, V) of tokens that should not come next, in place.
Filter = Callable[[np.ndarray, Step], None]


@dataclass(frozen=True, kw_only=True)
class Plan:
    width: int
    max_tokens: int
    filters: Sequence[Filter] = ()
    temperature: float | None = None
    """With a temperature, the K hypotheses are independent samples."""
    length_penalty: float
    demerit: Callable[[int, np.ndarray], float] | None = None
    """What is taken from a finished caption's total, given its photo's number and its tokens."""


@dataclass(frozen=True, eq=False)
class Hypothesis:
    tokens: np.ndarray
    """(T,), without the start and end tokens."""
    log_probabilities: np.ndarray
    """(T + 1,): the model's own, before any rule. The last is the end token's."""
    attention: np.ndarray
    """(T, N)"""
    score: float


def search(
    decoder: Decoder, opening: Opening, plan: Plan, seeds: Sequence[Sequence[int]] = ()
) -> list[list[Hypothesis]]:
    """Each photo's finished hypotheses, best first. Sampling needs a seed for each photo."""
    memory, state, ranking = opening
    finished: list[list[Hypothesis]] = [[] for _ in ranking.names]
    photos = np.arange(len(finished))  # those still being searched
    totals = np.zeros((len(photos), 1), np.float32)  # -inf marks an empty place
    tokens = np.full((len(photos), 1, 1), START)
    chances = np.zeros((len(photos), 1, 0), np.float32)
    maps = None
    draws = np.array(
        [np.random.default_rng(seed).random((plan.max_tokens + 1, plan.width)) for seed in seeds]
    )

    for length in range(plan.max_tokens + 1):
        logits, attention, state = decoder.forward(tokens[:, :, -1:], memory, state)
        maps = attention[:, :, :0] if maps is None else maps
        own = _log_softmax(logits[:, :, 0])
        allowed = _filtered(Step(photos, tokens[:, :, 1:], own), plan)
        if plan.temperature is None:
            parents, words, totals, ends = _extend_best(allowed, totals, plan.width)
        else:
            parents, words, totals, ends = _extend_at_random(allowed, totals, plan, draws[photos, length])

        norm = (length + 1) ** plan.length_penalty
        for row, parent, total in ends:
            logs = np.append(chances[row, parent], own[row, parent, END])
            caption = tokens[row, parent, 1:].copy()
            score = (total - plan.demerit(photos[row], caption) if plan.demerit else total) / norm
            finished[photos[row]].append(Hypothesis(caption, logs, maps[row, parent].copy(), float(score)))

        # Each photo stops by its own condition, so its batch-mates cannot change its caption.
        going = totals.max(1) / norm > [_bar(finished[photo], plan.width) for photo in photos]
        if not going.any():
            break
        if not going.all():
            photos, parents, words, totals = photos[going], parents[going], words[going], totals[going]
            memory = tuple(part[going] for part in memory)
        chosen = (np.flatnonzero(going)[:, None], parents)
        state = tuple(part[chosen] for part in state)
        tokens = np.concatenate([tokens[chosen], words[..., None]], 2)
        chances = np.concatenate([chances[chosen], own[*chosen, words][..., None]], 2)
        maps = np.concatenate([maps[chosen], attention[chosen]], 2)

    return [sorted(found, key=lambda hypothesis: -hypothesis.score)[: plan.width] for found in finished]


def _log_softmax(logits: np.ndarray) -> np.ndarray:
    shifted = logits - logits.max(-1, keepdims=True)
    shifted -= np.log(np.exp(shifted).sum(-1, keepdims=True))
    return shifted


def _bar(found: list[Hypothesis], width: int) -> float:
    """The score that a live hypothesis must have to be worth going on with."""
    return sorted(hypothesis.score for hypothesis in found)[-width] if len(found) >= width else -np.inf


def _filtered(step: Step, plan: Plan) -> np.ndarray:
    if step.history.shape[2] == plan.max_tokens:
        allowed = np.full_like(step.own, -np.inf)
        allowed[..., END] = step.own[..., END]
        return allowed
    allowed = step.own.copy()
    for apply in plan.filters:
        apply(allowed, step)
    return allowed


# Each new hypothesis's parent, word and total (B, K), and the (row, parent, total) of those that end here.
Extension = tuple[np.ndarray, np.ndarray, np.ndarray, list[tuple[int, int, float]]]


def _extend_best(allowed: np.ndarray, totals: np.ndarray, width: int) -> Extension:
    allowed += totals[..., None]
    endings = allowed[..., END].copy()
    allowed[..., END] = -np.inf
    flat, rows = allowed.reshape(len(allowed), -1), np.arange(len(allowed))
    best, totals = np.empty((len(rows), width), np.int64), np.empty((len(rows), width), np.float32)
    for place in range(width):  # for usual widths, far quicker than a partition
        top = best[:, place] = flat.argmax(1)
        totals[:, place] = flat[rows, top]
        flat[rows, top] = -np.inf
    # A hypothesis ends only if ending is among the K best things that any of them could do.
    cut = np.sort(np.concatenate([totals, endings], 1), 1)[:, -width, None]
    ends = [
        (row, parent, endings[row, parent])
        for row, parent in np.argwhere((endings >= cut) & (endings > -np.inf))
    ]
    parents, words = np.divmod(best, allowed.shape[2])
    return parents, words, totals, ends


def _extend_at_random(allowed: np.ndarray, totals: np.ndarray, plan: Plan, draws: np.ndarray) -> Extension:
    weights = np.exp((allowed - allowed.max(-1, keepdims=True)) / plan.temperature).cumsum(-1)
    words = (weights < ((1 - draws[..., None]) * weights[..., -1:]).astype(np.float32)).sum(-1)
    parents = np.broadcast_to(np.arange(plan.width) % allowed.shape[1], words.shape)
    chosen = (np.arange(len(allowed))[:, None], parents)
    totals = totals[chosen] + allowed[*chosen, words]
    ending = (words == END) & (totals > -np.inf)
    ends = [(row, parents[row, place], totals[row, place]) for row, place in np.argwhere(ending)]
    return parents, words, np.where(ending, -np.inf, totals), ends
