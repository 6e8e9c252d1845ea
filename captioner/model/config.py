"""A model's architecture and preprocessing, as its `config.json` holds them."""

from dataclasses import dataclass

from captioner.errors import UsageError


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
    merges: tuple[int, ...] = ()
    """For a vision transformer, the tokens that each layer merges away."""
    int8_rows: bool = False
    """Whether matrix products run in int8, each row on its own scale. That needs no calibration."""
    sha256: str = ""
    """Of the hub's file, for an encoder that `pretrained` does not list."""
    before_pooling: bool = False
    """Whether a VGG stops before its last pooling, where its grid is twice as fine."""


@dataclass(frozen=True)
class DecoderConfig:
    kind: str = "transformer"
    """transformer, or the recurrent cell: lstm, gru or rnn."""
    context: str = "attention"
    """How a recurrent decoder sees the photo: attention, each_step, initial, or the paper's soft or hard."""
    layers: int = 3
    width: int = 384
    heads: int = 6
    bidirectional: bool = False
    """Run a bidirectional LSTM over the grid's cells before the decoder attends to them."""
    dropout: float = 0.15
    attention_width: int = 512
    """Of soft and hard attention's hidden layer."""

    def __post_init__(self) -> None:
        if self.kind not in ("transformer", "lstm", "gru", "rnn"):
            raise UsageError(f"the decoder must be transformer, lstm, gru or rnn, not {self.kind!r}")
        if self.context not in ("attention", "each_step", "initial", "soft", "hard"):
            raise UsageError(
                f"context must be attention, each_step, initial, soft or hard, not {self.context!r}"
            )
        if self.as_published and (self.kind, self.layers, self.bidirectional) != ("lstm", 1, False):
            raise UsageError(f'context = "{self.context}" needs one lstm layer, and no bidirectional one')
        if not self.has_attention and (self.kind == "transformer" or self.bidirectional):
            raise UsageError('the transformer and the bidirectional layer need context = "attention"')
        if min(self.layers, self.width, self.heads, self.attention_width) < 1 or self.width % 2:
            raise UsageError("layers, heads and the widths must be 1 or more, and width must be even")
        if self.kind == "transformer" and self.width % self.heads:
            raise UsageError(f"width {self.width} must be a multiple of heads ({self.heads})")
        if not 0 <= self.dropout < 1:
            raise UsageError(f"dropout must be from 0 to below 1, not {self.dropout}")

    @property
    def has_attention(self) -> bool:
        return self.context == "attention" or self.as_published

    @property
    def as_published(self) -> bool:
        """Whether this is Show, Attend and Tell's own decoder."""
        return self.context in ("soft", "hard")


@dataclass(frozen=True)
class Style:
    """How the model's captions are searched for."""

    max_length: int = 20
    """The default limit on a caption's words."""
    grammar: str = "none"
    """The filter that suits its captions: english, none, or strict for an English model of format 1."""
    name_bonus: float = 0.0
    """Times its chance, what copying a name adds to a caption's log-probability."""
    min_confidence: float = 0.0
    """A caption whose confidence is below this is unsure."""
    length_penalty: float = 0.7
    """A caption's log-probability is divided by its length to this power, so more favours longer ones."""
    repeat_penalty: float = 0.0
    """What naming a thing twice takes from a caption's log-probability, while the grammar is on."""

    def __post_init__(self) -> None:
        if self.grammar not in ("english", "strict", "none"):
            raise UsageError(f"the grammar must be english, strict or none, not {self.grammar!r}")
