"""A loaded model of our own, over either runtime."""

import io
import os
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from typing import Any

import numpy as np

from captioner.decoding.options import MAX_WORDS, Options, batch_size
from captioner.decoding.request import Request, Writer
from captioner.decoding.search import Decoder, Hypothesis, search
from captioner.errors import PhotoError, UsageError
from captioner.images import Photo, load_pixels
from captioner.images.regions import Region
from captioner.io.parallel import batches, core_count, ordered_map
from captioner.model.checkpoint import Checkpoint
from captioner.model.confidence import confidence, scene_chance, screened_out
from captioner.model.keywords import keywords
from captioner.model.names import Ranking
from captioner.model.pieces import plain_words
from captioner.results import Caption
from captioner.runtime import Encode

DEFAULTS = Options()
MERGED_SPREAD = 0.8  # in cells


class Captioner:
    """A loaded model. Threads may share it, and it can be pickled for other processes."""

    load_again: Callable[[str], "Captioner"]
    """Set by `load`. Given the name, it opens this very model in any process."""

    def __init__(
        self,
        name: str,
        checkpoint: Checkpoint,
        encode: Encode,
        decoder: Decoder,
        *,
        threads: int | None = None,
    ) -> None:
        self.name, self._threads = name, threads
        self.digest = checkpoint.digest
        self.has_attention = checkpoint.decoder.has_attention
        self._encode, self._decoder = encode, decoder
        self._geometry = checkpoint.encoder.config
        self._writer = Writer(
            vocabulary=checkpoint.vocabulary, names=checkpoint.names, style=checkpoint.style
        )
        self._fingerprints = checkpoint.trained_on
        self._confidence = checkpoint.confidence

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle says where the model is, and the process that opens it loads its own."""
        return self.load_again, (self.name,)

    @property
    def threads(self) -> int:
        return self._threads or core_count()

    @cached_property
    def trained_on(self) -> frozenset[int]:
        """The fingerprints of the training photos."""
        return frozenset(self._fingerprints.tolist())

    def caption(
        self, photo: Photo, options: Options = DEFAULTS, *, region: Sequence[float] | None = None
    ) -> Caption:
        """Describe a file, its bytes, a PIL image or an array. Raises PhotoError if it cannot be read.

        With `region`, (left, top, right, bottom) as fractions of the upright photo, describe only that.
        """
        return self._describe_one(photo, self._request(options), region)

    def caption_many(self, photos: Iterable[Photo], options: Options = DEFAULTS) -> Iterator[Caption]:
        """Describe photos lazily and in order, on all cores. Raises PhotoError on reaching a bad one."""
        return map(_raised, self.try_many(photos, options))

    def try_many(
        self, photos: Iterable[Photo], options: Options = DEFAULTS
    ) -> Iterator[Caption | PhotoError]:
        """Like `caption_many`, but yields a bad photo's error in its place and goes on."""
        if isinstance(photos, str | os.PathLike | bytes | bytearray | io.IOBase):
            raise UsageError("expected several photos, and not one; put it in a list")
        return self._try_many(photos, options)

    def _try_many(self, photos: Iterable[Photo], options: Options) -> Iterator[Caption | PhotoError]:
        request = self._request(options)
        # Each worker takes a batch from file to caption, so no core waits for another's stage.
        describe = partial(self._try_batch, request)
        return chain.from_iterable(ordered_map(describe, batches(photos, batch_size(options)), self.threads))

    def try_batch(self, photos: Sequence[Photo], options: Options = DEFAULTS) -> list[Caption | PhotoError]:
        """Like `try_many`, as one batch in the calling thread, for a program with workers of its own."""
        return self._try_batch(self._request(options), photos)

    def explain(self, photo: Photo, text: str, *, region: Sequence[float] | None = None) -> Caption:
        """Where the model looks for each word of your sentence. A word that it lacks has probability 0."""
        length = len(plain_words(text))
        if not 1 <= length <= MAX_WORDS:
            raise UsageError(f"the sentence must have from 1 to {MAX_WORDS} words, not {length}")
        request = Request(Options(prefix=text), self._writer, whole=True)
        return self._describe_one(photo, request, region)

    def _request(self, options: Options) -> Request:
        if options.prompt:
            raise UsageError(f"{self.name} takes no --prompt; use --prefix, or a model such as hf:OWNER/NAME")
        return Request(options, self._writer)

    def _try_batch(self, request: Request, photos: Sequence[Photo]) -> list[Caption | PhotoError]:
        loaded = [self._try_loading(photo) for photo in photos]
        good = [pixels for pixels in loaded if isinstance(pixels, np.ndarray)]
        captions = iter(self._describe(good, request) if good else ())
        return [outcome if isinstance(outcome, PhotoError) else next(captions) for outcome in loaded]

    def _try_loading(self, photo: Photo) -> np.ndarray | PhotoError:
        try:
            return load_pixels(photo, self._geometry.size)
        except PhotoError as error:
            return error

    def describe_features(
        self, cells: np.ndarray, summaries: np.ndarray, options: Options = DEFAULTS
    ) -> list[Caption]:
        """For photos that have been through the encoder already."""
        return self._decode(cells, summaries, self._request(options), summaries)

    def _describe_one(self, photo: Photo, request: Request, edges: Sequence[float] | None) -> Caption:
        if edges is None:
            return self._describe([load_pixels(photo, self._geometry.size)], request)[0]
        region = Region.of(edges)
        return _placed(self._describe([region.pixels(photo, self._geometry.size)], request)[0], region)

    def _describe(self, pixels: Sequence[np.ndarray], request: Request) -> list[Caption]:
        stacked = np.stack(pixels)
        return self._decode(*self._encode(stacked), request, stacked)

    def _decode(
        self, cells: np.ndarray, summaries: np.ndarray, request: Request, photos: np.ndarray
    ) -> list[Caption]:
        options, opening = request.options, self._decoder.start(cells, summaries)
        # Seeded by the photo itself, so that a sample does not depend on the photo's place in a batch.
        seeds = [(options.seed, zlib.crc32(photo.tobytes())) for photo in photos] if options.sample else []
        scenes = [scene_chance(self._confidence, summary) for summary in summaries]
        found = search(self._decoder, opening, request.plan(opening.ranking, scenes), seeds)
        return [
            self._caption(found[row][: options.n_best], request, summary, opening.ranking.of(row))
            for row, summary in enumerate(summaries)
        ]

    def _caption(
        self, hypotheses: Sequence[Hypothesis], request: Request, summary: np.ndarray, ranking: Ranking
    ) -> Caption:
        best, *others = hypotheses
        wording = request.wording(best, ranking)
        blank = bool(screened_out(self._confidence, summary))
        evidence = self._writer.names, summary, ranking, wording.text, best.log_probabilities
        sureness = 0.0 if blank else confidence(self._confidence, *evidence)
        return Caption(
            text=wording.text,
            words=wording.words,
            probabilities=wording.probabilities,
            confidence=sureness,
            unsure=blank or sureness < request.min_confidence,
            attention=self._maps(wording.attention) if self.has_attention else None,
            context=summary.copy(),
            alternatives=tuple(self._caption([other], request, summary, ranking) for other in others),
            keywords=[] if blank else keywords(self._writer.names, ranking, wording.text),
        )

    def _maps(self, attention: np.ndarray) -> np.ndarray:
        maps = attention.reshape(len(attention), self._geometry.rows, self._geometry.columns)
        if not self._geometry.merges:
            return maps
        # The cells of a merged token tie, wherever they lie. Spreading each a little favours the object.
        places = np.arange(self._geometry.rows, dtype=np.float32)
        spread = np.exp(-(((places[:, None] - places) / MERGED_SPREAD) ** 2) / 2)
        spread /= spread.sum(0)
        return spread @ maps @ spread.T


def _placed(caption: Caption, region: Region) -> Caption:
    return replace(
        caption,
        attention=None if caption.attention is None else region.placed(caption.attention),
        alternatives=tuple(_placed(other, region) for other in caption.alternatives),
    )


def _raised(outcome: Caption | PhotoError) -> Caption:
    if isinstance(outcome, PhotoError):
        raise outcome
    return outcome
