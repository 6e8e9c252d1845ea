"""The only place where a file becomes pixels."""

import os

import numpy as np
from PIL import Image, ImageOps

from captioner.errors import PhotoError

Photo = str | os.PathLike[str] | Image.Image | np.ndarray

# Smaller JPEGs are decoded in full, so that they give the very pixels of a lossless copy.
REDUCED_DECODING_PIXELS = 3_000_000


def open_photo(photo: Photo, at_least: int) -> Image.Image:
    """The upright photo in RGB. A large one may come reduced, but not below `at_least` pixels a side."""
    if isinstance(photo, np.ndarray):
        return Image.fromarray(photo).convert("RGB")
    if isinstance(photo, Image.Image):
        return photo.convert("RGB")
    try:
        with Image.open(photo) as image:
            if image.width * image.height > REDUCED_DECODING_PIXELS:
                image.draft("RGB", (at_least, at_least))
            return ImageOps.exif_transpose(image).convert("RGB")
    except OSError as error:
        raise PhotoError(os.fspath(photo), str(error)) from error


def load_pixels(photo: Photo, size: int) -> np.ndarray:
    """The whole frame squeezed to (size, size, 3) bytes, as the encoder takes it."""
    return np.asarray(open_photo(photo, size).resize((size, size), Image.Resampling.BICUBIC, reducing_gap=1.4))
