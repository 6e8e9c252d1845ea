import io
from dataclasses import replace

import numpy as np
import pytest
from ball_captioner import BALL, BallCaptioner, ball_photo
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from captioner import overlay
from captioner.errors import UsageError
from captioner.images import open_photo

GREY = (128, 128, 128)


def brightest(picture):
    """The middle of the brightest pixels, as shares of the width and height."""
    light = np.asarray(picture.convert("L"))
    rows, columns = np.nonzero(light >= light.max() - 2)
    return (columns.mean() + 0.5) / picture.width, (rows.mean() + 0.5) / picture.height


@pytest.fixture
def scene(tmp_path):
    path = ball_photo(tmp_path / "ball.jpg")
    return open_photo(path, 640), BallCaptioner("fake").caption(path)


@given(st.data(), st.integers(2, 14), st.integers(2, 14), st.integers(60, 300), st.integers(60, 300))
def test_heat_lands_on_the_attended_cell(data, rows, columns, width, height):
    row, column = data.draw(st.integers(0, rows - 1)), data.draw(st.integers(0, columns - 1))
    attention = np.zeros((rows, columns))
    attention[row, column] = 1
    picture = overlay.heat_map(Image.new("RGB", (width, height), GREY), attention)
    x, y = brightest(picture)
    assert picture.size == (width, height)
    assert (int(y * rows), int(x * columns)) == (row, column)


def test_heat_is_on_an_off_centre_object_in_a_wide_rotated_photo(scene):
    photo, caption = scene
    picture = overlay.heat_map(photo, caption.attention[caption.words.index("ball")])
    assert picture.size == (900, 300)
    assert brightest(picture) == pytest.approx(BALL, abs=0.06)
    light = np.asarray(picture.convert("L"), dtype=int)
    assert light.max() > np.median(light) + 80


def test_even_attention_lights_nothing():
    picture = overlay.heat_map(Image.new("RGB", (70, 70), GREY), np.full((7, 7), 1 / 49))
    assert np.asarray(picture.convert("L")).max() < GREY[0]


def test_the_map_is_smooth():
    attention = np.zeros((7, 7))
    attention[3, 3] = 1
    picture = overlay.heat_map(Image.new("RGB", (700, 700), GREY), attention)
    assert np.abs(np.diff(np.asarray(picture, dtype=int), axis=1)).max() <= 6


@settings(max_examples=12)
@given(st.sampled_from([(1, 1), (3000, 2), (2, 3000), (640, 480), (300, 900)]), st.integers(1, 30))
def test_any_shape_of_photo_gets_a_sheet_of_modest_size(size, length):
    photo = Image.new("RGB", size, GREY)
    sheet = overlay.word_panels(photo, BallCaptioner("fake").explain(photo, "ball " * length))
    assert 100 < sheet.width < 4000 and 50 < sheet.height < 3000


def test_the_sheet_holds_the_photo_and_each_words_map_in_order(scene, monkeypatch):
    photo, caption = scene
    marks = iter(range(1, 100))
    monkeypatch.setattr(
        overlay, "heat_map", lambda image, _: Image.new("RGB", image.size, (1, 2, next(marks)))
    )
    pixels = np.asarray(overlay.word_panels(photo, caption)).reshape(-1, 3)
    found = pixels[(pixels[:, 0] == 1) & (pixels[:, 1] == 2), 2]
    _, firsts, areas = np.unique(found, return_index=True, return_counts=True)
    assert list(areas) == [320 * 107] * len(caption.words)
    assert list(firsts) == sorted(firsts)


def test_the_animation_has_the_photo_and_then_a_frame_for_each_word(scene):
    with Image.open(io.BytesIO(overlay.animation(*scene))) as animation:
        assert animation.n_frames == 1 + len(scene[1].words)
        animation.seek(3)
        assert brightest(animation.convert("RGB").crop((0, 0, 480, 160))) == pytest.approx(BALL, abs=0.08)


def test_a_caption_without_attention_says_so(scene):
    photo, caption = scene
    with pytest.raises(UsageError, match="no attention"):
        overlay.word_panels(photo, replace(caption, attention=None))


@pytest.mark.parametrize("draw", [overlay.animation, lambda *scene: overlay.word_panels(*scene).tobytes()])
def test_each_accented_letter_is_drawn_as_itself(scene, draw):
    photo, caption = scene

    def drawn(word):
        return draw(photo, replace(caption, words=[word], probabilities=[1], attention=caption.attention[:1]))

    words = ["é,", "è,", "ł,", "ệ,", "ж,", "λ,", "\U0010fffd,"]  # the last is a box in any font
    assert len(set(map(drawn, words))) == len(words)
    assert drawn("e\u0301,") == drawn("é,")
