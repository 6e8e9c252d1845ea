"""Captioning one rectangle of a photo."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

import captioner
from captioner import Options, UsageError
from captioner.images.regions import Region

spans = st.lists(st.floats(0, 1), min_size=2, max_size=2, unique=True).map(sorted)
RIGHT_HALF = (0.5, 0, 1, 1)


@pytest.fixture(scope="module")
def model():
    return captioner.load()


@pytest.fixture(scope="module")
def pair(sample_photos):
    """Two photos side by side, and the one on the right."""
    left, right = (Image.open(path).convert("RGB").resize((320, 240)) for path in sample_photos[:2])
    return Image.fromarray(np.hstack([left, right])), right


def test_a_region_is_described_as_a_photo_of_it_alone_and_its_maps_lie_in_place(model, pair):
    both, right = pair
    alone, part = model.caption(right), model.caption(both, Options(n_best=2), region=RIGHT_HALF)
    assert (part.text, part.keywords) == (alone.text, alone.keywords)
    np.testing.assert_allclose(part.attention, np.dstack([0 * alone.attention, alone.attention]), atol=1e-6)
    assert part.alternatives[0].attention.shape[1:] == part.attention.shape[1:]
    assert model.explain(both, "A cat", region=RIGHT_HALF).attention[:, :, :7].sum() == 0


def test_a_region_is_of_the_upright_photo(model, pair, tmp_path):
    both, right = pair
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    both.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.png", exif=exif)
    assert model.caption(tmp_path / "turned.png", region=RIGHT_HALF).text == model.caption(right).text


@given(spans, spans)
def test_any_regions_maps_sum_to_one_within_it(across, down):
    region = Region.of((across[0], down[0], across[1], down[1]))
    (placed,) = region.placed(np.full((1, 7, 7), 1 / 49, np.float32))
    assert placed.sum() == pytest.approx(1, abs=1e-4)
    for (start, end), totals in ((across, placed.sum(0)), (down, placed.sum(1))):
        cells = np.flatnonzero(totals > 1e-4)
        assert start - 1e-6 <= (cells[0] + 1) / len(totals) and cells[-1] / len(totals) <= end + 1e-6
    assert region.pixels(np.zeros((9, 5, 3), np.uint8), 8).shape == (8, 8, 3)


@pytest.mark.parametrize(
    "region", [(0, 0, 1), (0.6, 0, 0.4, 1), (10, 10, 200, 200), (0, 0, 1, float("nan")), "left", 3]
)
def test_a_wrong_region_is_refused(model, pair, region):
    with pytest.raises(UsageError, match="region must be"):
        model.caption(pair[0], region=region)
