"""High dynamic range as an ordinary screen shows it. Taken as it is stored, it looks grey and washed out."""

import numpy as np
from PIL import Image

PQ, HLG = 16, 18  # transfer characteristics, as ITU-T H.273 numbers them
_WHITE_NITS = 203  # ITU-R BT.2408
_KNEE = 0.6
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)
_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_BAND_ROWS = 256


def as_standard(image: Image.Image, transfer: int | None) -> Image.Image:
    """An RGB image in sRGB, if it was in BT.2100."""
    if transfer not in (PQ, HLG):
        return image
    pixels = np.array(image)
    for top in range(0, image.height, _BAND_ROWS):
        pixels[top : top + _BAND_ROWS] = _tone_mapped(pixels[top : top + _BAND_ROWS], transfer)
    return Image.fromarray(pixels)


def _tone_mapped(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """The curves are those of ITU-R BT.2100, tables 4 and 5."""
    signal = np.linspace(0, 1, 256, dtype=np.float32)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        nits = (10_000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (1 / 0.1593018))[
            pixels
        ]
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)[pixels]
        nits = 1000 * scene * (scene @ _LUMINANCE)[..., None] ** 0.2
    light = (nits @ _BT2020_TO_BT709.T / _WHITE_NITS).clip(0)
    excess = (light - _KNEE).clip(0)
    light += excess / (1 + excess / (1 - _KNEE)) - excess  # highlights close in on white
    encoded = np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.rint(255 * encoded).astype(np.uint8)
