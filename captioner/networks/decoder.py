"""What the decoders share: reading the grid, the word embeddings, and the contract.

Shapes: B photos, K hypotheses for each, T new tokens, N cells, V words, W the decoder's width.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.config import DecoderConfig, EncoderConfig

Tensors = tuple[Tensor, ...]


class Decoder(nn.Module):
    """Holds nothing while it decodes, so threads can share it."""

    cell_mean: Tensor
    cell_scale: Tensor
    summary_mean: Tensor
    summary_scale: Tensor

    def __init__(self, config: DecoderConfig, encoder: EncoderConfig, words: int) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.embedding = nn.Embedding(words, width)
        nn.init.normal_(self.embedding.weight, std=0.5 * width**-0.5)
        self.word_bias = nn.Parameter(torch.zeros(words))
        self.output_norm = nn.LayerNorm(width)
        for name, size in (("cell", encoder.channels), ("summary", encoder.summary_width)):
            self.register_buffer(f"{name}_mean", torch.zeros(size))
            self.register_buffer(f"{name}_scale", torch.ones(1))
        self.summary_input = nn.Linear(encoder.summary_width, width)
        if config.has_attention:
            self.cell_input = nn.Linear(encoder.channels, width)
            self.grid_norm = nn.LayerNorm(width)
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

    def start(self, cells: Tensor, summary: Tensor) -> tuple[Tensors, Tensors]:
        """Cells (B, N, C) and summary (B, S) -> memory that leads with (B,), and state with (B, 1).

        N may be 0, for training on captions whose photo is known only by a summary.
        """
        summary = self.summary_input(self.drop((summary - self.summary_mean) * self.summary_scale))
        grid = summary[:, None]
        if self.config.has_attention:
            # Standardising the weights and not the cells costs nothing once the graph's constants are folded.
            weight = self.cell_input.weight * self.cell_scale
            cells = functional.linear(cells, weight, self.cell_input.bias - (weight * self.cell_mean).sum(1))
            if self.config.bidirectional and cells.shape[1]:
                with torch.autocast(cells.device.type, enabled=False):
                    cells = cells + self.spatial(cells.float())[0]
            # The summary is one more thing to attend to, for words that are about no one place.
            grid = self.drop(self.grid_norm(torch.cat([grid, cells], 1)))
        return self.begin(grid, summary)

    def forward(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        """Tokens (B, K, T) -> logits (B, K, T, V), attention (B, K, T, N) and the next state."""
        hidden, attention, state = self.advance(tokens, memory, state)
        return self.logits(hidden), attention, state

    def begin(self, grid: Tensor, summary: Tensor) -> tuple[Tensors, Tensors]:
        """`start`, from the projected grid (B, 1 + N, W) and summary (B, W)."""
        raise NotImplementedError

    def advance(self, tokens: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        """`forward` short of the logits, which training needs only where there is no padding."""
        raise NotImplementedError

    def logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(self.output_norm(hidden), self.embedding.weight, self.word_bias)

    def embed(self, tokens: Tensor) -> Tensor:
        return self.embedding(tokens) * self.config.width**0.5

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
