"""Someone else's model, behind the interface of ours."""

import math
import os
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from captioner.decoding.answers import as_caption, check_options
from captioner.decoding.options import Options
from captioner.errors import PhotoError, UsageError
from captioner.images import Photo, open_photo
from captioner.images.regions import Region
from captioner.inference.model import DEFAULTS, Captioner
from captioner.model.snapshots import Snapshot, is_hub_name
from captioner.results import Caption

HUB_SIDE = 1536  # a large photo is reduced no further, so that its text can still be read


def require_own_model(model: Captioner | str | os.PathLike[str] | None, feature: str) -> None:
    """For what is built on our encoder, decoder or names. A model's name will do, before any download."""
    name = model.name if isinstance(model, HubCaptioner) else model
    if is_hub_name(name):
        raise _refusal(name, feature)


def _refusal(name: object, feature: str) -> UsageError:
    return UsageError(f"{name}: {feature} needs one of captioner's own models, such as large")


class HubCaptioner(Captioner):
    """Someone else's model. It gives words and their probabilities, and no attention, keywords or summary."""

    def __init__(self, name: str, snapshot: Snapshot, device: str, threads: int | None) -> None:
        from captioner.runtime.hub_runtime import HubModel

        self.name, self.digest, self._threads = name, snapshot.digest, threads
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

    def explain(self, photo: Photo, text: str, *, region: Sequence[float] | None = None) -> Caption:
        raise _refusal(self.name, "explaining a sentence")

    def describe_features(
        self, cells: np.ndarray, summaries: np.ndarray, options: Options = DEFAULTS
    ) -> list[Caption]:
        raise _refusal(self.name, "describing features")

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
