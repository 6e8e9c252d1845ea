"""A pre-norm Transformer decoder (Vaswani et al. 2017) with a key-value cache."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.networks.decoder import Decoder, Tensors, dropout


class Block(nn.Module):
    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        width, self.heads, self.dropout = config.width, config.heads, config.dropout
        self.scale = (width // self.heads) ** -0.5
        self.self_norm, self.cross_norm, self.feed_norm = (nn.LayerNorm(width) for _ in range(3))
        self.self_input, self.self_output = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.cross_query, self.cross_output = nn.Linear(width, width), nn.Linear(width, width)
        self.cross_input = nn.Linear(width, 2 * width)
        self.feed_input, self.feed_output = nn.Linear(width, 3 * width), nn.Linear(3 * width, width)

    def remember(self, grid: Tensor) -> Tensors:
        """The grid's keys (B, H, D, G) and values (B, H, G, D)."""
        keys, values = self.cross_input(grid).chunk(2, -1)
        return self._split(keys).transpose(-1, -2).contiguous(), self._split(values).contiguous()

    def forward(
        self, hidden: Tensor, mask: Tensor, memory: Tensors, cache: Tensors
    ) -> tuple[Tensor, Tensor, Tensors]:
        """Returns the new hidden (B, K, T, W), cross-attention scores (B, H, K x T, G) and cache."""
        query, key, value = (
            self._split(part) for part in self.self_input(self.self_norm(hidden)).chunk(3, -1)
        )
        keys, values = torch.cat([cache[0], key], 3), torch.cat([cache[1], value], 3)
        weights = (query @ keys.transpose(-1, -2) * self.scale + mask).softmax(-1)
        hidden = self._add(hidden, self.self_output(self._merge(weights @ values)))

        # A photo's hypotheses are only more queries, so its keys and values are never tiled.
        query = self._split(self.cross_query(self.cross_norm(hidden)).flatten(1, 2))
        scores = query @ memory[0] * self.scale
        seen = self._merge(scores.softmax(-1) @ memory[1]).reshape(hidden.shape)
        hidden = self._add(hidden, self.cross_output(seen))

        hidden = self._add(hidden, self.feed_output(functional.relu(self.feed_input(self.feed_norm(hidden)))))
        return hidden, scores, (keys, values)

    def _add(self, hidden: Tensor, change: Tensor) -> Tensor:
        return hidden + (dropout(change, self.dropout) if self.training else change)

    def _split(self, values: Tensor) -> Tensor:
        return values.unflatten(-1, (self.heads, -1)).transpose(-2, -3)

    def _merge(self, values: Tensor) -> Tensor:
        return values.transpose(-2, -3).flatten(-2)


class TransformerDecoder(Decoder):
    """Memory is the summary, then each layer's grid keys and values. State is each layer's cache."""

    frequencies: Tensor

    def __init__(self, config: DecoderConfig, encoder: EncoderConfig, words: int, names: int = 0) -> None:
        super().__init__(config, encoder, words, names)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.register_buffer("frequencies", 200 ** -torch.linspace(0, 1, config.width // 2), persistent=False)

    def begin(self, grid: Tensor, summary: Tensor) -> tuple[Tensors, Tensors]:
        memory = [part for block in self.blocks for part in block.remember(grid)]  # type: ignore[operator]
        # The cache opens with one slot of zeros: a head can rest there, and no array is ever empty.
        empty = summary.new_zeros(
            summary.shape[0], 1, self.config.heads, 1, self.config.width // self.config.heads
        )
        return (summary, *memory), tuple(empty.clone() for _ in memory)

    def read(self, words: Tensor, memory: Tensors, state: Tensors) -> tuple[Tensor, Tensor, Tensors]:
        _, hypotheses, new, _ = words.shape
        past = state[0].shape[3]
        slots = torch.arange(past + new, device=words.device)
        positions = torch.arange(new, device=words.device) + past
        mask = torch.where(slots > positions[:, None], -torch.inf, 0.0).to(state[0].dtype)
        angles = positions[:, None] * self.frequencies
        hidden = words + torch.cat([angles.sin(), angles.cos()], -1) + memory[0][:, None, None]
        hidden = self.drop(hidden)

        caches: list[Tensor] = []
        for layer, block in enumerate(self.blocks):
            pair = slice(2 * layer, 2 * layer + 2)
            hidden, scores, cache = block(hidden, mask, memory[1:][pair], state[pair])
            caches += cache
        # The map is the last layer's attention among the cells, averaged over its heads.
        attention = scores[..., self.first_cell :].float().softmax(-1).mean(1).unflatten(1, (hypotheses, new))
        return hidden, attention, tuple(caches)
