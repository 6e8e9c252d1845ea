"""The text towers that were trained beside the pretrained encoders, and share their summaries' space."""

from open_clip.transformer import QuickGELU, TextTransformer
from torch import Tensor, nn

from captioner.model.pretrained import CLIP, Pretrained


class TextEncoder(nn.Module):
    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        self.network = _clip() if pretrained == CLIP else _siglip()
        self.eval()

    def forward(self, tokens: Tensor) -> Tensor:
        """(B, T) -> (B, S)"""
        return self.network(tokens)


def _clip() -> TextTransformer:
    return TextTransformer(output_dim=1024, act_layer=QuickGELU)


def _siglip() -> TextTransformer:
    return TextTransformer(
        context_length=64,
        vocab_size=32000,
        width=768,
        heads=12,
        output_dim=768,
        no_causal_mask=True,
        pool_type="last",
        proj_bias=True,
        act_layer=lambda: nn.GELU("tanh"),
        norm_layer=lambda width: nn.LayerNorm(width, eps=1e-6),
    )
