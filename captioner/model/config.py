"""A model's architecture and preprocessing, as its `config.json` holds them."""

from dataclasses import dataclass

from captioner.errors import UsageError

DEFAULT_ENCODER = "resnet50_clip.openai"
DEFAULT_ENCODER_REVISION = "ec3d92cf63a5f9d591f0d611b736895966c73076"


@dataclass(frozen=True)
class EncoderConfig:
    architecture: str
    """timm's name for the network."""
    repository: str | None
    """The hub repository of its pretrained weights. None where the model folder holds them all."""
    revision: str | None
    size: int
    """The whole frame is resized to this many pixels a side."""
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    rows: int
    columns: int
    channels: int
    summary_width: int


@dataclass(frozen=True)
class DecoderConfig:
    kind: str = "transformer"
    """transformer, or the recurrent cell: lstm, gru or rnn."""
    context: str = "attention"
    """How a recurrent decoder sees the photo: attention, each_step or initial."""
    layers: int = 3
    width: int = 384
    heads: int = 6
    bidirectional: bool = False
    """Run a bidirectional LSTM over the grid's cells before the decoder attends to them."""
    dropout: float = 0.15

    def __post_init__(self) -> None:
        if self.kind not in ("transformer", "lstm", "gru", "rnn"):
            raise UsageError(f"the decoder must be transformer, lstm, gru or rnn, not {self.kind!r}")
        if self.context not in ("attention", "each_step", "initial"):
            raise UsageError(f"context must be attention, each_step or initial, not {self.context!r}")
        if not self.has_attention and (self.kind == "transformer" or self.bidirectional):
            raise UsageError('the transformer and the bidirectional layer need context = "attention"')
        if min(self.layers, self.width, self.heads) < 1 or self.width % 2:
            raise UsageError("layers, width and heads must be 1 or more, and width must be even")
        if self.kind == "transformer" and self.width % self.heads:
            raise UsageError(f"width {self.width} must be a multiple of heads ({self.heads})")
        if not 0 <= self.dropout < 1:
            raise UsageError(f"dropout must be from 0 to below 1, not {self.dropout}")

    @property
    def has_attention(self) -> bool:
        return self.context == "attention"


@dataclass(frozen=True)
class ModelConfig:
    encoder: EncoderConfig
    decoder: DecoderConfig
    max_length: int
    """The default limit on a caption's words."""
