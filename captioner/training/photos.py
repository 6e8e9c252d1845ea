"""Photos for an encoder that is being trained, decoded and augmented ahead of the steps that need them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from captioner.errors import PhotoError
from captioner.images import load_pixels, open_photo
from captioner.io.parallel import core_count, ordered_map

SMALLEST_CROP = 0.8  # of each side; a smaller crop cuts off what the captions name
MOST_WORKERS = 8

Pixels = dict[Path, np.ndarray]
# For each of a step's photos, the seed of its augmentation.
Seeds = dict[Path, tuple[int, ...]]

log = logging.getLogger(__name__)


def readable_photos(paths: Sequence[Path], size: int) -> set[Path]:
    """The others are reported now, so that none stops the run later."""

    def check(path: Path) -> Path | None:
        try:
            open_photo(path, size)
        except PhotoError as error:
            log.warning("Left out %s", error)
            return None
        return path

    distinct = dict.fromkeys(paths)
    checked = ordered_map(check, distinct, core_count())
    return {path for path in tqdm(checked, "Checking", len(distinct), unit="photo", disable=None) if path}


def augmented_photos(steps: Sequence[Seeds], size: int) -> Iterator[Pixels]:
    """Each step's photos, from worker processes."""
    # Arrays come through a pipe. Tensors would need shared memory, of which a container has little.
    loader = DataLoader(
        _Steps(steps, size),
        batch_size=None,
        num_workers=min(core_count(), MOST_WORKERS),
        collate_fn=_as_it_is,
    )
    for loaded in loader:
        if isinstance(loaded, PhotoError):
            raise loaded
        yield loaded


@dataclass
class _Steps(Dataset):
    steps: Sequence[Seeds]
    size: int

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, index: int) -> Pixels | PhotoError:
        try:
            return {path: augmented(path, self.size, seed) for path, seed in self.steps[index].items()}
        except PhotoError as error:  # raised here, it would reach the user as a worker's traceback
            return error


def _as_it_is(loaded: object) -> object:
    return loaded


def augmented(path: Path, size: int, seed: Sequence[int]) -> np.ndarray:
    random = np.random.default_rng(seed)
    photo = open_photo(path, size)
    whole = np.array(photo.size)
    kept = np.ceil(whole * random.uniform(SMALLEST_CROP, 1, 2))
    corner = np.floor((whole - kept) * random.random(2))
    pixels = load_pixels(photo.crop((*corner, *(corner + kept))), size)
    pixels = np.asarray(ImageEnhance.Brightness(Image.fromarray(pixels)).enhance(random.uniform(0.8, 1.2)))
    return pixels[:, ::-1] if random.random() < 0.5 else pixels
