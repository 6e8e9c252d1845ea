"""A pretrained network that turns a photo into a grid of features and one vector that sums it up."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.layers import AttentionPool2d, Mlp
from timm.models import VGG
from torch import Tensor, nn

from captioner.model.pretrained import SIGLIP
from captioner.networks.vision_transformer import merged_features


class Encoder(nn.Module):
    pixel_mean: Tensor
    pixel_deviation: Tensor

    def __init__(
        self,
        architecture: str,
        mean: Sequence[float],
        deviation: Sequence[float],
        merges: Sequence[int] = (),
        before_pooling: bool = False,
    ) -> None:
        super().__init__()
        self.network: Any = timm.create_model(architecture)
        self.merges = merges
        self.before_pooling = before_pooling and isinstance(self.network, VGG)
        if self.before_pooling:
            _cut_before_pooling(self.network)
        if (
            architecture == SIGLIP.architecture
        ):  # it was trained with the approximation, which timm leaves out
            for module in self.network.modules():
                if isinstance(module, Mlp):
                    module.act = nn.GELU("tanh")
        self.register_buffer("pixel_mean", 255 * torch.tensor(mean).view(3, 1, 1), persistent=False)
        self.register_buffer("pixel_deviation", 255 * torch.tensor(deviation).view(3, 1, 1), persistent=False)
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """Bytes (B, size, size, 3) -> cells (B, N, C) in reading order, and the summary (B, S)."""
        planes = (pixels.permute(0, 3, 1, 2).float() - self.pixel_mean) / self.pixel_deviation
        if self.merges:
            return merged_features(self.network, planes, self.merges)
        features = self.network.forward_features(planes)
        if features.ndim == 3:  # a vision transformer's tokens
            summary = self.network.forward_head(features, pre_logits=True)
            return features[:, self.network.num_prefix_tokens :], summary
        if getattr(self.network, "output_fmt", None) == "NHWC":
            features = features.permute(0, 3, 1, 2)
        cells = features.flatten(2).transpose(1, 2)
        head = getattr(self.network, "head", None)
        return cells, _attention_pool(head, cells) if isinstance(head, AttentionPool2d) else _mean(cells)


def _cut_before_pooling(vgg: Any) -> None:
    del vgg.features[-1], vgg.feature_info[-1], vgg.pre_logits
    vgg.reset_classifier(0)


def _mean(cells: Tensor) -> Tensor:
    """As a product, because ONNX Runtime's mean sums in an order that depends on the batch and threads."""
    count = cells.shape[1]
    return (cells.new_full((1, count), 1 / count) @ cells)[:, 0]


def _attention_pool(pool: AttentionPool2d, cells: Tensor) -> Tensor:
    """CLIP's image embedding (Radford et al. 2021), at a twentieth of the usual arithmetic.

    There is one query, so the key projection is applied to it and not to each cell, and the value
    projection to each head's mixture of cells. The key bias shifts all scores alike and drops out.
    """
    assert pool.q and pool.k and pool.v
    tokens = torch.cat([_mean(cells)[:, None], cells], 1) + pool.pos_embed
    by_head = (pool.num_heads, pool.head_dim)
    query = pool.q(tokens[:, 0]).unflatten(1, by_head) * pool.scale
    probe = _for_each_head(query, pool.k.weight.unflatten(0, by_head))
    # Tokens first, so that threads share out rows. Sharing out columns changes the order of the sums.
    mixtures = (tokens @ probe.transpose(1, 2)).transpose(1, 2).softmax(-1) @ tokens
    values = _for_each_head(mixtures, pool.v.weight.unflatten(0, by_head).transpose(1, 2))
    return pool.proj(values.flatten(1) + pool.v.bias)


def _for_each_head(rows: Tensor, weights: Tensor) -> Tensor:
    """(B, H, I) x (H, I, O) -> (B, H, O).

    A lone row takes a kernel that sums in another order. A spare row keeps one photo equal to a batch.
    """
    return (torch.cat([rows[:1], rows]).transpose(0, 1) @ weights).transpose(0, 1)[1:]
