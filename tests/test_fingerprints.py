"""How a model knows its training photos again."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from captioner.datasets import Example

FIVE = ("A dog.",) * 5


def example(path, captions=("A dog.",)):
    return Example(0, path.name, path, captions)


def photo(path, seed=0, **settings):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8)).save(
        path, **settings
    )
    return path


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs ExifTool")
def test_rating_describing_and_renaming_change_nothing_in_any_format(tmp_path):
    suffixes = ["jpg", "png", "webp", "tif", "gif", "heic", "avif"]
    paths = [photo(tmp_path / f"a.{suffix}", seed) for seed, suffix in enumerate(suffixes)]
    paths.append(photo(tmp_path / "progressive.jpg", 9, progressive=True))
    before = [(example(path).fingerprint, path.read_bytes()) for path in paths]
    subprocess.run(["exiftool", "-q", "-Rating=5", "-Comment=Mine", "-Artist=Me", *paths], check=True)
    for path, (fingerprint, content) in zip(paths, before, strict=True):
        assert path.read_bytes() != content
        assert example(path.rename(path.with_stem("renamed"))).fingerprint == fingerprint, path.name
    assert len({fingerprint for fingerprint, _ in before}) == len(paths)


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
def test_pictures_that_differ_only_at_the_bottom_are_told_apart(tmp_path, suffix):
    picture = np.random.default_rng(0).integers(0, 256, (640, 640, 3), np.uint8)
    Image.fromarray(picture).save(tmp_path / f"a.{suffix}")
    picture[-16:, -16:] = 0
    Image.fromarray(picture).save(tmp_path / f"b.{suffix}")
    assert len({example(path).fingerprint for path in tmp_path.iterdir()}) == 2


def test_flickr8k_and_flickr30k_agree_on_a_photo(tmp_path):
    small = example(photo(tmp_path / "8k/1000268201_693b08cb0e.jpg", 1))
    assert example(photo(tmp_path / "Images/1000268201.jpg", 2), FIVE).fingerprint == small.fingerprint
    assert example(photo(tmp_path / "flickr30k-images/1000268201.jpg", 3)).fingerprint == small.fingerprint
    assert example(tmp_path / "Images/1000268201.jpg").is_among({small.fingerprint})


@pytest.mark.parametrize(("name", "captions"), [("1000012345.jpg", ("A dog.",)), ("12345.jpg", FIVE)])
def test_other_numbered_photos_are_known_by_their_pictures(tmp_path, name, captions):
    mine, yours = (example(photo(tmp_path / str(seed) / name, seed), captions) for seed in (1, 2))
    assert not mine.is_among({yours.fingerprint})
    assert example(photo(tmp_path / "copy.jpg", 1)).is_among({mine.fingerprint})


def test_models_of_the_first_release_know_their_photos(tmp_path):
    """The numbers are those that version 0.1.0 gives."""
    pixel = b"GIF87a\1\0\1\0\x80\0\0\0\0\0\xff\xff\xff,\0\0\0\0\1\0\1\0\0\2\2D\1\0;"
    stored = {
        "000000000042.jpg": 4549881798961857124,
        "1000268201_693b08cb0e.jpg": 2631592587053784473,
        "1000268201.jpg": 4348614629323409927,
        "mine.gif": 4348614629323409927,
    }
    for name, fingerprint in stored.items():
        (tmp_path / name).write_bytes(pixel)
        assert example(tmp_path / name, FIVE).is_among({fingerprint})
        assert not example(tmp_path / name, FIVE).is_among({fingerprint + 1})
