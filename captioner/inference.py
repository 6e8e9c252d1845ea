"""Photos to captions, over either runtime."""

import io
import math
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from captioner.decoding.answers import as_caption, check_options
from captioner.decoding.options import MAX_WORDS, Options
from captioner.decoding.request import Request, Writer
from captioner.decoding.search import Decoder, Hypothesis, search
from captioner.errors import CaptionerError, DamagedGraphError, PhotoError, UsageError, how_to_install
from captioner.images import Photo, load_pixels, open_photo
from captioner.images.regions import Region
from captioner.io.parallel import batches, core_count, ordered_map
from captioner.model.checkpoint import BUNDLED, Checkpoint, load_checkpoint
from captioner.model.confidence import confidence, scene_chance, screened_out
from captioner.model.keywords import keywords
from captioner.model.names import Ranking
from captioner.model.pieces import plain_words
from captioner.model.snapshots import find_snapshot, is_hub_name
from captioner.results import Caption
from captioner.runtime import Encode, open_runtime

DEFAULTS = Options()
HYPOTHESES_IN_A_BATCH = 48
MERGED_SPREAD = 0.8  # in cells
UNPICKLED_MODELS_KEPT = 4
HUB_SIDE = 1536  # a large photo is reduced no further, so that its text can still be read


def load(
    model: str | os.PathLike[str] | None = None, device: str = "cpu", *, threads: int | None = None
) -> "Captioner":
    """Open a bundled model ("transformer", the default, "large" or "lstm"), a folder, or "hf:OWNER/NAME".

    "cpu" runs on ONNX Runtime. "cuda", "mps" and "torch" (the CPU in float32) need PyTorch.
    `threads` is how many cores the model keeps busy; by default, all that the process may use.
    """
    if threads is not None and not (isinstance(threads, int) and threads >= 1):
        raise UsageError(f"threads must be a whole number from 1 up, not {threads!r}")
    name = BUNDLED[0] if model is None else model
    if is_hub_name(name):
        return HubCaptioner(str(name), device, threads)
    checkpoint = load_checkpoint(name)
    try:
        runtime = open_runtime(checkpoint, device, threads)
    except DamagedGraphError as error:
        raise CaptionerError(f"{name}: {error}") from error
    source = os.fspath(name if name in BUNDLED else Path(name).resolve())
    return Captioner(os.fspath(name), checkpoint, *runtime, source=source, device=device, threads=threads)


def require_own_model(model: "Captioner | str | os.PathLike[str] | None", feature: str) -> None:
    """For what is built on our encoder, decoder or names. A model's name will do, before any download."""
    name = model.name if isinstance(model, HubCaptioner) else model
    if is_hub_name(name):
        raise UsageError(f"{name}: {feature} needs one of captioner's own models, such as large")


@lru_cache(UNPICKLED_MODELS_KEPT)  # a pool of processes is sent the model again with every task
def _load_again(source: str, name: str, digest: str, device: str, threads: int | None) -> "Captioner":
    model = load(source, device, threads=threads)
    if model.digest != digest:
        raise CaptionerError(f"{name} is not the model that was pickled: its files have changed since")
    model.name = name
    return model


class Captioner:
    """A loaded model. Threads may share it, and it can be pickled for other processes."""

    def __init__(
        self,
        name: str,
        checkpoint: Checkpoint,
        encode: Encode,
        decoder: Decoder,
        *,
        source: str | None = None,
        device: str = "cpu",
        threads: int | None = None,
    ) -> None:
        self.name = name
        self._source = source or name
        self._device, self._threads = device, threads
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
        return _load_again, (self._source, self.name, self.digest, self._device, self._threads)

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
        size = max(1, HYPOTHESES_IN_A_BATCH // max(request.width, 3))
        describe = partial(self._try_batch, request)
        return chain.from_iterable(ordered_map(describe, batches(photos, size), self.threads))

    def try_batch(self, photos: Sequence[Photo], options: Options = DEFAULTS) -> list[Caption | PhotoError]:
        """Like `try_many`, as one batch in the calling thread, for a program with workers of its own."""
        return self._try_batch(self._request(options), photos)

    def explain(self, photo: Photo, text: str, *, region: Sequence[float] | None = None) -> Caption:
        """Where the model looks for each word of your sentence. A word that it lacks has probability 0."""
        require_own_model(self, "explaining a sentence")
        length = len(plain_words(text))
        if not 1 <= length <= MAX_WORDS:
            raise UsageError(f"the sentence must have from 1 to {MAX_WORDS} words, not {length}")
        request = Request(Options(beam=1, prefix=text), self._writer, whole=True)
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
        require_own_model(self, "describing features")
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


class HubCaptioner(Captioner):
    """Someone else's model. It gives words and their probabilities, and no attention, keywords or summary."""

    def __init__(self, name: str, device: str, threads: int | None) -> None:
        if not all(map(find_spec, ("torch", "timm", "transformers"))):
            raise UsageError(f"{name} needs transformers. {how_to_install('hub')}")
        snapshot = find_snapshot(name)
        from captioner.runtime.hub_runtime import HubModel

        self.name, self._source, self.digest = name, snapshot.source, snapshot.digest
        self._device, self._threads = device, threads
        self.has_attention, self.trained_on = False, frozenset()
        self._model = HubModel(name, snapshot.folder, device, threads)

    def caption(
        self, photo: Photo, options: Options = DEFAULTS, *, region: Sequence[float] | None = None
    ) -> Caption:
        check_options(self.name, options)
        left, top, right, bottom = Region.of((0, 0, 1, 1) if region is None else region)
        image = open_photo(photo, math.ceil(HUB_SIDE / max(min(right - left, bottom - top), 1e-6)))
        corner = math.floor(left * image.width), math.floor(top * image.height)
        image = image.crop((*corner, math.ceil(right * image.width), math.ceil(bottom * image.height)))
        best, *others = self._model.answers(image, options)
        return as_caption(best, options, tuple(as_caption(other, options) for other in others))

    def try_batch(self, photos: Sequence[Photo], options: Options = DEFAULTS) -> list[Caption | PhotoError]:
        return list(self._try_many(photos, options))

    def _try_many(self, photos: Iterable[Photo], options: Options) -> Iterator[Caption | PhotoError]:
        """One at a time, since padding would make a caption depend on the photos beside it."""
        check_options(self.name, options)

        def outcome(photo: Photo) -> Caption | PhotoError:
            try:
                return self.caption(photo, options)
            except PhotoError as error:
                return error

        return map(outcome, photos)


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
