import io

import numpy as np
import pytest
from PIL import Image
from pypdf import PdfReader

from captioner import Caption, UsageError
from captioner.figures import figure, save_figure

PHOTO = np.full((60, 80, 3), 128, np.uint8)


def caption_of(text, attention=True):
    """Word n looks at cell n of a 4 x 4 grid."""
    words = text.split()
    maps = np.eye(16)[np.arange(len(words)) % 16].reshape(-1, 4, 4) if attention else None
    return Caption(text, words, [0.25] * len(words), 0.5, False, maps, np.zeros(1))


def test_a_png_has_a_panel_for_each_word_on_white(tmp_path):
    save_figure(PHOTO, caption_of("A dog runs"), tmp_path / "dog.PNG")
    image = Image.open(tmp_path / "dog.PNG")
    assert image.width / image.info["dpi"][0] == pytest.approx(6.75, abs=0.01)
    pixels = np.asarray(image).astype(int)
    assert pixels[-1, 0].tolist() == [255, 255, 255]
    plain, *panels = np.array_split(pixels[..., 0] - pixels[..., 1], 4, axis=1)
    assert not plain.any()
    for cell, redness in enumerate(panels):
        down, across = np.unravel_index(redness.argmax(), redness.shape)
        assert down < len(redness) / 4 and 4 * across // redness.shape[1] == cell


def test_a_pdf_holds_its_words_as_text_in_an_embedded_font():
    (page,) = PdfReader(io.BytesIO(figure(PHOTO, caption_of("Cafe\u0301 (Würzburg) собака"), "pdf"))).pages
    assert page.extract_text().replace("0.25", " ").split() == ["Café", "(Würzburg)", "собака"]
    assert all("/FontFile2" in font["/FontDescriptor"] for font in page["/Resources"]["/Font"].values())
    assert len(page.images) == 4


@pytest.mark.parametrize("shape", [(400, 2, 3), (2, 400, 3), (1, 1, 3)])
def test_any_shape_and_a_long_word_stay_on_the_page(shape):
    content = figure(np.full(shape, 255, np.uint8), caption_of("a b c d " + "w" * 60), "png")
    pixels = np.asarray(Image.open(io.BytesIO(content)))
    assert len(pixels) < 600
    assert (pixels[-55:, round(pixels.shape[1] * 0.83) : round(pixels.shape[1] * 0.838)] == 255).all()


@pytest.mark.parametrize(
    ("caption", "name", "message"),
    [
        (caption_of("A dog"), "dog.svg", "must end in"),
        (caption_of("A dog", attention=False), "dog.pdf", "no attention"),
        (caption_of("犬"), "dog.pdf", "font has no '犬'"),
    ],
)
def test_what_cannot_be_drawn_is_refused(caption, name, message, tmp_path):
    with pytest.raises(UsageError, match=message):
        save_figure(PHOTO, caption, tmp_path / name)
    assert not list(tmp_path.iterdir())
