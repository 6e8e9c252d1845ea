"""How words are chosen."""

from collections.abc import Sequence
from dataclasses import dataclass

from captioner.errors import UsageError

MAX_BEAM = 64
MAX_WORDS = 100
MAX_PROMPT_CHARACTERS = 10_000
MAX_PREFIX_PIECES = 2 * MAX_WORDS  # a punctuation mark is no word, but it takes a step of the search
TEMPERATURES = 1e-6, 1e6  # beyond these, float32 overflows
HYPOTHESES_IN_A_BATCH = 48


@dataclass(frozen=True)
class Options:
    beam: int = 3
    """Hypotheses kept at each step; 1 is greedy. Widened to `n_best` where that is larger."""
    n_best: int = 1
    """Captions to return. All but the first are in `Caption.alternatives`."""
    min_length: int = 1
    max_length: int | None = None
    """In words, the prefix included. By default, enough for the captions that the model was trained on."""
    prefix: str = ""
    """Words that every caption starts with."""
    avoid: Sequence[str] = ()
    """Words that are never generated, nor are their plurals."""
    sample: bool = False
    """Draw each word at random from the model's probabilities, in place of a beam search."""
    temperature: float = 0.7
    seed: int = 0
    grammar: bool = True
    """Keep English captions from looping or stopping in mid-phrase, and end an `hf:` one's loop."""
    min_confidence: float | None = None
    """A caption whose confidence is below this is unsure. By default, the model's own threshold."""
    prompt: str = ""
    """What to ask of an `hf:` model. Ours take none."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "avoid", (self.avoid,) if isinstance(self.avoid, str) else tuple(self.avoid))
        object.__setattr__(self, "prompt", self.prompt.strip())
        if len(self.prompt) > MAX_PROMPT_CHARACTERS:
            raise UsageError(f"the prompt is over the limit of {MAX_PROMPT_CHARACTERS:,} characters")
        limits = {"beam": MAX_BEAM, "n_best": MAX_BEAM, "min_length": MAX_WORDS, "max_length": MAX_WORDS}
        for name, limit in limits.items():
            value = getattr(self, name)
            if value is not None and not 1 <= value <= limit:
                raise UsageError(f"{name.replace('_', ' ')} must be from 1 to {limit}, not {value}")
        if self.max_length is not None and self.min_length > self.max_length:
            raise UsageError(f"min length {self.min_length} is above max length {self.max_length}")
        if not TEMPERATURES[0] <= self.temperature <= TEMPERATURES[1]:
            raise UsageError(f"temperature must be above 0, from 1e-6 to 1e6, not {self.temperature}")
        if not 0 <= (self.min_confidence or 0) <= 1:
            raise UsageError(f"min confidence must be from 0 to 1, not {self.min_confidence}")
        if self.seed < 0:
            raise UsageError(f"seed must be 0 or more, not {self.seed}")


def batch_size(options: Options) -> int:
    """How many photos are best captioned together."""
    return max(1, HYPOTHESES_IN_A_BATCH // max(options.n_best, 3, 1 if options.sample else options.beam))
