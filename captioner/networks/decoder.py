"""What the decoders share: reading the grid, the word embeddings, and the contract.

Shapes: B photos, K hypotheses for each, T new tokens, N cells, V words, W the decoder's width, and
G = `first_cell` + N things to attend to: the summary, the offered names and the cells.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.model.names import OFFERED
from captioner.networks.names import NEVER, NameCopier, Offer

Tensors = tuple[Tensor, ...]


class Started(NamedTuple):
    memory: Tensors
    """Each leads with (B,). With names, the last are an `Offer`."""
    state: Tensors
    """Each leads with (B, 1)."""
    ranking: Tensors
    """The likeliest names and their chances, or nothing."""


class Decoder(nn.Module):
    """Holds nothing while it decodes, so threads can share it."""

    cell_mean: Tensor
    cell_scale: Tensor
    summary_mean: Tensor
    summary_scale: Tensor

    def __init__(self, config: DecoderConfig, encoder: EncoderConfig, words: int, names: int = 0) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embedding = nn.Embedding(words, width)
        nn.init.normal_(self.embedding.weight, std=0.5 * width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(words))
        for name, size in (("cell", encoder.channels), ("summary", encoder.summary_width)):
            self.register_buffer(f"{name}_mean", torch.zeros(size))
            self.register_buffer(f"{name}_scale", torch.ones(1))
        self.add_layers(encoder, names)

    def add_layers(self, encoder: EncoderConfig, names: int) -> None:
        """Those that `start` and `advance` use."""
        config, width = self.config, self.config.width
        self.output_norm = nn.LayerNorm(width)
        self.summary_input = nn.Linear(encoder.summary_width, width)
        if config.has_attention:
            self.cell_input = nn.Linear(encoder.channels, width)
            self.grid_norm = nn.LayerNorm(width)
        self.names = NameCopier(encoder.summary_width, names, width) if names else None
        self.first_cell = 1 + OFFERED if names else 1
        if config.bidirectional:
            self.spatial = nn.LSTM(width, width // 2, batch_first=True, bidirectional=True)

    def standardize(self, cells: np.ndarray, summaries: np.ndarray) -> None:
        """Set the inputs' mean and scale from training photos.

        CLIP's embeddings share a large common part, which would drown what is particular to a photo. All
        cells get one scale, because a cell's strength says whether there is anything in it.
        """
        for name, values in (("cell", cells.reshape(-1, cells.shape[-1])), ("summary", summaries)):
            spread = (values - values.mean(0)).std() or 1.0
            self.get_buffer(f"{name}_mean").copy_(torch.tensor(values.mean(0)))
            self.get_buffer(f"{name}_scale").fill_(1 / float(spread))

    def start(self, cells: Tensor, summary: Tensor, noise: Tensor | None = None) -> Started:
        """From cells (B, N, C) and the summary (B, S). Names are ranked before training's `noise` is added.

        N may be 0, for training on captions whose photo is known only by a summary.
        """
        ranking = self.names.scorer.rank(summary) if self.names else ()
        summary = summary if noise is None else summary + noise
        summary = self.summary_input(self.drop((summary - self.summary_mean) * self.summary_scale))
        grid = summary[:, None]
        offer: Tensors = ()
        if self.names:
            slots, gist, offer = self.names(*ranking, self.embedding.weight, self.word_bias, self.drop)
            grid, summary = torch.cat([grid, slots], 1), summary + gist
        if self.config.has_attention:
            # Standardising the weights and not the cells costs nothing once the graph's constants are folded.
            weight = self.cell_input.weight * self.cell_scale
            cells = functional.linear(cells, weight, self.cell_input.bias - (weight * self.cell_mean).sum(1))
            if self.config.bidirectional and cells.shape[1]:
                with torch.autocast(cells.device.type, enabled=False):
                    cells = cells + self.spatial(cells.float())[0]
            # The summary is one more thing to attend to, for words that are about no one place.
            grid = self.drop(self.grid_norm(torch.cat([grid, cells], 1)))
        memory, state = self.begin(grid, summary)
        return Started((*memory, *offer), state, ranking)

    def forward(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        """Tokens (B, K, T) -> logits (B, K, T, V + offered forms), attention (B, K, T, N), the next state."""
        features, attention, state = self.advance(tokens, memory, state)
        return self.logits(*features), attention, state

    def advance(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensors, Tensor, Tensors]:
        """`forward` up to the arguments of `logits`, which training needs only where there is no padding."""
        offer = self.offer(memory)
        words = offer.embed(tokens, self.embedding) if offer else self.embedding(tokens)
        hidden, attention, state = self.read(words * self.config.width**0.5, memory, state)
        hidden = self.output_norm(hidden)
        return (hidden, *(offer.score(hidden) if offer else ())), attention, state

    def logits(self, hidden: Tensor, copies: Tensor | None = None, twins: Tensor | None = None) -> Tensor:
        words = functional.linear(hidden, self.embedding.weight, self.word_bias)
        if copies is None or twins is None:
            return words
        return torch.cat([words.scatter_(-1, twins, NEVER), copies.to(words.dtype)], -1)

    def as_words(self, tokens: Tensor, started: Started) -> Tensor:
        """Tokens (B, K, T), with each copied name replaced by the word that it is read like."""
        if not self.names:
            return tokens
        likes = self.names.read_like[started.ranking[0][:, :OFFERED]].flatten(1).long()
        places = tokens - self.embedding.num_embeddings
        return torch.where(
            places < 0, tokens, likes.gather(1, places.clamp(min=0).flatten(1)).view_as(tokens)
        )

    def offer(self, memory: Tensors) -> Offer | None:
        return Offer(*memory[-len(Offer._fields) :]) if self.names else None

    def begin(self, grid: Tensor, summary: Tensor) -> tuple[Tensors, Tensors]:
        """The decoder's own memory and state, from the projected grid (B, G, W) and summary (B, W)."""
        raise NotImplementedError

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        """Embedded tokens (B, K, T, W) -> hidden (B, K, T, W), attention (B, K, T, N) and the next state."""
        raise NotImplementedError

    def drop(self, values: Tensor) -> Tensor:
        return dropout(values, self.config.dropout) if self.training else values


def dropout(values: Tensor, rate: float) -> Tensor:
    """On a CPU, draws one random byte for each value, where PyTorch's own dropout draws a float."""
    if values.device.type != "cpu":
        return functional.dropout(values, rate)
    threshold = round(256 * rate)
    if not threshold:
        return values
    words = torch.empty(values.numel() // 8 + 1, dtype=torch.int64)
    noise = words.random_(-(2**63), None).view(torch.uint8)[: values.numel()].view(values.shape)
    return values * (noise >= threshold).view(torch.uint8).to(values.dtype).mul_(256 / (256 - threshold))
