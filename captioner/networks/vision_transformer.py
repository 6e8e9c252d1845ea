"""timm's vision transformers, run with fewer tokens in the later layers.

Shapes: B photos, N cells, T tokens, C channels, H heads.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor


def merged_features(network: Any, planes: Tensor, merges: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Cells (B, N, C) and the summary (B, S), with `merges[layer]` tokens merged away in each layer.

    Each merge joins tokens that look most alike (Bolya et al. 2023). A cell ends with the features of the
    token that it went into, so the grid stays whole and a map over it stays true to the photo.
    """
    tokens = network.norm_pre(network._pos_embed(network.patch_embed(planes)))
    members = torch.eye(tokens.shape[1], device=tokens.device).expand(tokens.shape[0], -1, -1)  # (B, T, N)
    log_sizes = None
    for layer, block in enumerate(network.blocks):
        change, keys = _attend(block.attn, block.norm1(tokens), log_sizes)
        tokens = tokens + block.ls1(change)
        if layer < len(merges) and merges[layer]:
            joins = _join_alike(keys, merges[layer])
            weights = joins * members.sum(-1)[:, None]
            sizes = weights.sum(-1, keepdim=True)
            tokens, members = (weights / sizes) @ tokens, joins @ members
            log_sizes = sizes.log().transpose(1, 2)[:, None]
        tokens = tokens + block.ls2(block.mlp(block.norm2(tokens)))
    cells = members.transpose(1, 2) @ network.norm(tokens)
    return cells, network.forward_head(cells, pre_logits=True)


def _attend(attention: Any, tokens: Tensor, log_sizes: Tensor | None) -> tuple[Tensor, Tensor]:
    """Self-attention in which a token counts for as many cells as it holds. Also the keys (B, H, T, D)."""
    parts = attention.qkv(tokens).chunk(3, -1)
    query, key, value = (part.unflatten(-1, (attention.num_heads, -1)).transpose(1, 2) for part in parts)
    scores = (query * attention.scale) @ key.transpose(-1, -2)
    weights = (scores if log_sizes is None else scores + log_sizes).softmax(-1)
    return attention.proj((weights @ value).transpose(1, 2).flatten(2)), key


def _join_alike(keys: Tensor, count: int) -> Tensor:
    """(B, T - count, T), with a 1 where an old token goes into a new one.

    Each even token finds the odd one that is most like it, and the `count` closest pairs are joined.
    """
    looks = keys.transpose(1, 2).flatten(2)
    looks = looks / looks.square().sum(-1, keepdim=True).sqrt()
    likeness, partners = (looks[:, ::2] @ looks[:, 1::2].transpose(1, 2)).max(-1)
    places = torch.arange(looks.shape[1], device=keys.device)
    even, odd = places[::2], places[1::2]
    ranked = likeness.topk(len(even)).indices
    kept = torch.cat([even[ranked[:, count:]], odd.expand(ranked.shape[0], -1)], 1)
    joined, targets = even[ranked[:, :count]], odd[partners.gather(1, ranked[:, :count])]
    moves = (kept[:, :, None] == targets[:, None]).float() @ (joined[:, :, None] == places).float()
    return (kept[:, :, None] == places).float() + moves
