"""Ranking a fixed list of names for a photo, and letting the decoder copy the best (See et al. 2017).

Shapes: B photos, K hypotheses, T tokens, V words, W the decoder's width, O offered names, F = 2 O forms.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.names import OFFERED, RANKED
from captioner.model.vocabulary import PAD

NAME_WIDTH = 512
NEVER = -1e4


class NameScorer(nn.Module):
    """A linear map from the summary to each name. It is fitted beforehand, and training leaves it alone."""

    centre: Tensor
    projection: Tensor
    vectors: Tensor
    bias: Tensor

    def __init__(self, summary_width: int, names: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(summary_width))
        self.register_buffer("projection", torch.zeros(summary_width, NAME_WIDTH))
        self.register_buffer("vectors", torch.zeros(names, NAME_WIDTH, dtype=torch.int8))
        self.register_buffer("bias", torch.zeros(names))

    def forward(self, summary: Tensor) -> Tensor:
        unit = summary / (summary.square().sum(-1, keepdim=True) + 1e-12).sqrt()
        return ((unit - self.centre) @ self.projection @ self.vectors.float().T).float() + self.bias

    def rank(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        """The likeliest names (B, RANKED), and their chances."""
        chances, names = self(summary.detach()).softmax(-1).topk(RANKED)
        return names, chances


class Offer(NamedTuple):
    """The forms that the decoder may copy, as tokens V to V + F."""

    inputs: Tensor
    """(B, F, W)"""
    keys: Tensor
    """(B, W, F)"""
    biases: Tensor
    """(B, F)"""
    twins: Tensor
    """(B, F): the vocabulary's token for the same word, which gives way, so that a word has one token."""

    def embed(self, tokens: Tensor, embedding: nn.Embedding) -> Tensor:
        words = embedding.num_embeddings
        places = (tokens - words).clamp(min=0).flatten(1)[..., None].expand(-1, -1, self.inputs.shape[2])
        copied = self.inputs.gather(1, places).reshape(*tokens.shape, self.inputs.shape[2])
        return torch.where(tokens[..., None] >= words, copied, embedding(tokens.clamp(max=words - 1)))

    def score(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Hidden (B, K, T, W) -> each form's logit and twin (B, K, T, F)."""
        logits = hidden.flatten(1, 2) @ self.keys + self.biases[:, None]
        logits = logits.reshape(*hidden.shape[:3], 2 * OFFERED)
        return logits, self.twins[:, None, None].expand_as(logits)


class NameCopier(nn.Module):
    """A form is written like one word of the vocabulary and read like another, plus what its slot adds.

    For a name that training saw often, those are its own first and last words. For a rare one they are its
    kind's, so "flamingo" competes with "bird" on the strength of its chance, and is followed as "bird" is.
    """

    written_like: Tensor
    read_like: Tensor
    twins: Tensor
    familiar: Tensor

    def __init__(self, summary_width: int, names: int, width: int) -> None:
        super().__init__()
        self.scorer = NameScorer(summary_width, names)
        for name in ("written_like", "read_like", "twins"):
            self.register_buffer(name, torch.zeros(names, 2, dtype=torch.int32))
        self.register_buffer("familiar", torch.zeros(names))
        self.ranks = nn.Parameter(0.3 * torch.randn(OFFERED, width))
        self.vector_input, self.word_input = nn.Linear(NAME_WIDTH, width), nn.Linear(width, width)
        self.evidence_input = nn.Linear(4, width)
        self.mix, self.norm = nn.Linear(width, width), nn.LayerNorm(width)
        self.gist, self.input_change = nn.Linear(width, width), nn.Linear(width, width)
        self.key_change, self.bias_change = nn.Linear(width, 2 * width), nn.Linear(width, 2)
        self.eagerness = nn.Parameter(torch.ones(1))
        """Times a name's chance, this is added to its logit."""
        for layer in (self.gist, self.input_change, self.key_change, self.bias_change):
            nn.init.zeros_(layer.weight)  # so that a decoder that is given names starts as it was
            nn.init.zeros_(layer.bias)

    def forward(
        self,
        names: Tensor,
        chances: Tensor,
        embedding: Tensor,
        word_bias: Tensor,
        drop: Callable[..., Tensor],
    ) -> tuple[Tensor, Tensor, Offer]:
        """Slots to attend to (B, O, W), their gist (B, W), and the offer."""
        names, chances = names[:, :OFFERED], chances[:, :OFFERED]
        written, read = self.written_like[names].long(), self.read_like[names].long()
        scale = embedding.shape[1] ** 0.5
        evidence = [
            4 * chances,
            (chances + 1e-6).log() / 2 + 2,
            chances / chances[:, :1],
            self.familiar[names],
        ]
        read_words = functional.embedding(read, embedding)
        slots = (
            self.ranks
            + self.vector_input(drop(self.scorer.vectors[names].float() / 64))
            + self.word_input(read_words[:, :, 0] * scale)
            + self.evidence_input(torch.stack(evidence, -1))
        )
        slots = self.norm(slots + self.mix(functional.relu(slots)))

        inputs = read_words + self.input_change(slots)[:, :, None] / scale
        keys = functional.embedding(written, embedding) + self.key_change(slots).unflatten(2, (2, -1)) / scale
        biases = word_bias[written] + self.bias_change(slots) + (self.eagerness * chances)[..., None]
        offer = Offer(
            inputs=inputs.flatten(1, 2),
            keys=keys.flatten(1, 2).transpose(1, 2).contiguous(),
            biases=torch.where(written == PAD, NEVER, biases).flatten(1),
            twins=self.twins[names].long().flatten(1),
        )
        return slots, self.gist(chances[:, None] @ slots)[:, 0], offer
