"""Photos to captions, over either runtime."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain

import numpy as np

from captioner.decoding.filters import Grammar
from captioner.decoding.options import MAX_WORDS, Options
from captioner.decoding.search import Decoder, Hypothesis, Plan, search
from captioner.errors import CaptionerError, DamagedGraphError, PhotoError, UsageError
from captioner.images import Photo, load_pixels
from captioner.io.parallel import batches, core_count, ordered_map
from captioner.model.checkpoint import BUNDLED, Checkpoint, load_checkpoint
from captioner.model.confidence import confidence, screened_out
from captioner.model.vocabulary import SPECIAL, UNKNOWN, sentence, split_words
from captioner.results import Caption
from captioner.runtime import Encode, open_runtime

DEFAULTS = Options()
HYPOTHESES_IN_A_BATCH = 48


def load(model: str | os.PathLike[str] | None = None, device: str = "cpu") -> "Captioner":
    """Open a bundled model ("transformer", the default, or "lstm") or a model folder.

    "cpu" runs on ONNX Runtime. "cuda", "mps" and "torch" (the CPU in float32) need PyTorch.
    """
    name = BUNDLED[0] if model is None else model
    checkpoint = load_checkpoint(name)
    try:
        return Captioner(os.fspath(name), checkpoint, *open_runtime(checkpoint, device))
    except DamagedGraphError as error:
        raise CaptionerError(f"{name}: {error}") from error


class Captioner:
    """A loaded model. Threads may share it."""

    def __init__(self, name: str, checkpoint: Checkpoint, encode: Encode, decoder: Decoder) -> None:
        self.name = name
        self.digest = checkpoint.digest
        self.has_attention = checkpoint.decoder.has_attention
        self._encode, self._decoder = encode, decoder
        self._geometry = checkpoint.encoder.config
        self._vocabulary, self._max_length = checkpoint.vocabulary, checkpoint.max_length
        self._trust, self._fingerprints = checkpoint.trust, checkpoint.trained_on
        self._grammar = Grammar(checkpoint.vocabulary)

    @cached_property
    def trained_on(self) -> frozenset[int]:
        """The fingerprints of the training photos."""
        return frozenset(self._fingerprints.tolist())

    def caption(self, photo: Photo, options: Options = DEFAULTS) -> Caption:
        """Describe a file, a PIL image or an array. Raises PhotoError if it cannot be read."""
        plan, pixels = self._plan(options), load_pixels(photo, self._geometry.size)
        return self._describe([pixels], plan, options)[0]

    def caption_many(self, photos: Iterable[Photo], options: Options = DEFAULTS) -> Iterator[Caption]:
        """Describe photos lazily and in order, on all cores. Raises PhotoError on reaching a bad one."""
        return map(_raised, self.try_many(photos, options))

    def try_many(
        self, photos: Iterable[Photo], options: Options = DEFAULTS
    ) -> Iterator[Caption | PhotoError]:
        """Like `caption_many`, but yields a bad photo's error in its place and goes on."""
        if isinstance(photos, str | os.PathLike):
            raise UsageError(f"expected several photos, not the one path {photos}; put it in a list")
        plan = self._plan(options)

        def describe(batch: list[Photo]) -> list[Caption | PhotoError]:
            loaded = [self._try_loading(photo) for photo in batch]
            good = [pixels for pixels in loaded if isinstance(pixels, np.ndarray)]
            captions = iter(self._describe(good, plan, options) if good else ())
            return [outcome if isinstance(outcome, PhotoError) else next(captions) for outcome in loaded]

        # Each worker takes a batch from file to caption, so no core waits for another's stage.
        size = max(1, HYPOTHESES_IN_A_BATCH // max(plan.width, 3))
        return chain.from_iterable(ordered_map(describe, batches(photos, size), core_count()))

    def explain(self, photo: Photo, text: str) -> Caption:
        """Where the model looks for each word of your sentence. A word that it lacks has probability 0."""
        length = len(split_words(text))
        if not 1 <= length <= MAX_WORDS:
            raise UsageError(f"the sentence must have from 1 to {MAX_WORDS} words, not {length}")
        return self.caption(photo, Options(beam=1, prefix=text, max_length=length))

    def _try_loading(self, photo: Photo) -> np.ndarray | PhotoError:
        try:
            return load_pixels(photo, self._geometry.size)
        except PhotoError as error:
            return error

    def _plan(self, options: Options) -> Plan:
        prefix = self._vocabulary.encode(split_words(options.prefix))
        usual = max(self._max_length, options.min_length + 10, len(prefix) + 10)
        max_length = options.max_length or min(usual, MAX_WORDS)
        if len(prefix) > max_length:
            raise UsageError(f"the prefix has {len(prefix)} words, and a caption may have only {max_length}")
        banned = self._vocabulary.forms(split_words(" ".join(options.avoid)))
        if len(banned) == len(self._vocabulary) - len(SPECIAL):
            raise UsageError("the words to avoid are all the words that the model knows")
        width = options.n_best if options.sample else max(options.beam, options.n_best)
        temperature = options.temperature if options.sample else None
        return Plan(width, max_length, options.min_length, prefix, banned, self._grammar, temperature)

    def _describe(self, pixels: Sequence[np.ndarray], plan: Plan, options: Options) -> list[Caption]:
        cells, summaries = self._encode(np.stack(pixels))
        # Seeded by the photo itself, so that a sample does not depend on the photo's place in a batch.
        seeds = [(options.seed, zlib.crc32(photo.tobytes())) for photo in pixels] if options.sample else []
        found = search(self._decoder, cells, summaries, plan, seeds)
        typed = split_words(options.prefix)
        return [
            self._caption(hypotheses[: options.n_best], summary, typed)
            for hypotheses, summary in zip(found, summaries, strict=True)
        ]

    def _caption(self, hypotheses: Sequence[Hypothesis], summary: np.ndarray, typed: list[str]) -> Caption:
        best, *others = hypotheses
        words = typed + self._vocabulary.decode(best.tokens[len(typed) :])
        probabilities = np.where(best.tokens == UNKNOWN, 0, np.exp(best.log_probabilities[:-1]))
        unsure = bool(screened_out(self._trust, summary))
        grid = (len(words), self._geometry.rows, self._geometry.columns)
        return Caption(
            text=sentence(words),
            words=words,
            probabilities=probabilities.tolist(),
            confidence=0.0 if unsure else confidence(self._trust, summary, best.log_probabilities.sum()),
            unsure=unsure,
            attention=best.attention.reshape(grid) if self.has_attention else None,
            context=summary.copy(),
            alternatives=tuple(self._caption([other], summary, typed) for other in others),
        )


def _raised(outcome: Caption | PhotoError) -> Caption:
    if isinstance(outcome, PhotoError):
        raise outcome
    return outcome
