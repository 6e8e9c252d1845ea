"""The bundled models, through the Python API."""

import itertools
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont

import captioner
from captioner import Options, PhotoError, UsageError
from captioner.datasets import read_dataset
from captioner.demo.page import EXAMPLES
from captioner.evaluation.grounding import peak
from captioner.evaluation.metrics import score
from captioner.model.checkpoint import load_checkpoint
from captioner.model.names import mentioned

FLOORS = {"transformer": 1.0, "large": 1.1, "lstm": 0.95}


@pytest.fixture(scope="module", params=FLOORS)
def bundled(request):
    return captioner.load(request.param)


@pytest.fixture(scope="module")
def model():
    return captioner.load()


@pytest.fixture(scope="module")
def photo(sample_photos):
    return sample_photos[0]


def test_each_bundled_model_holds_its_score_and_writes_whole_sentences(bundled, shared):
    examples = read_dataset(shared / "sample").split("val")
    captions = list(bundled.caption_many(example.path for example in examples))
    texts = [caption.text for caption in captions]
    assert score(texts, [example.captions for example in examples])["CIDEr"] > FLOORS[bundled.name]
    assert not bundled.trained_on & {example.fingerprint for example in examples}
    assert sum(caption.unsure for caption in captions) <= 6
    side = 14 if bundled.name == "large" else 7
    for caption in captions:
        assert caption.text == " ".join(caption.words)[0].upper() + " ".join(caption.words)[1:] + "."
        assert caption.words[-1] not in ("a", "the", "of", "with", "and", "on", "in")
        assert caption.attention.shape == (len(caption.probabilities), side, side)
        np.testing.assert_allclose(caption.attention.sum((1, 2)), 1, rtol=1e-4)


@pytest.mark.parametrize("options", [Options(), Options(beam=1), Options(sample=True, seed=4)])
def test_a_caption_is_the_same_alone_in_a_batch_and_across_threads(bundled, sample_photos, options):
    photos = sample_photos[:6]
    with ThreadPoolExecutor(3) as pool:
        alone = list(pool.map(lambda path: bundled.caption(path, options), photos))
    batched = list(bundled.caption_many(photos[::-1], options))[::-1]
    assert [one.text for one in alone] == [one.text for one in batched]
    # To the last bit, because int8 rounding can grow any difference into another word.
    assert [one.probabilities for one in alone] == [one.probabilities for one in batched]
    np.testing.assert_array_equal([one.context for one in alone], [one.context for one in batched])


@pytest.mark.parametrize("name", ["transformer", "large"])
def test_a_caption_does_not_depend_on_the_number_of_cores(name, sample_photos, monkeypatch):
    def described(cores):
        monkeypatch.setattr("captioner.runtime.onnx_runtime.core_count", lambda: cores)
        model = captioner.load(name)
        captions = [model.caption(sample_photos[0]), *model.caption_many(sample_photos[:3])]
        return [(caption.context.tolist(), caption.probabilities) for caption in captions]

    assert described(1) == described(3) == described(64)


def test_a_path_an_image_and_an_array_agree(model, photo):
    with Image.open(photo) as image:
        captions = [model.caption(given) for given in (photo, str(photo), image, np.asarray(image))]
    assert len({(caption.text, caption.confidence) for caption in captions}) == 1


def test_caption_many_is_lazy(model, photo):
    assert next(model.caption_many(itertools.repeat(photo))).text == model.caption(photo).text


def test_a_bad_photo_keeps_its_place(model, photo, tmp_path):
    photos = [photo, tmp_path / "absent.jpg", photo]
    first, error, last = model.try_many(photos)
    assert isinstance(error, PhotoError) and "absent.jpg" in str(error)
    assert first.text == last.text
    captions = model.caption_many(photos)
    assert next(captions).text == first.text
    with pytest.raises(PhotoError):
        next(captions)


def test_n_best_gives_different_captions(model, photo):
    caption = model.caption(photo, Options(n_best=5))
    assert len({one.text for one in (caption, *caption.alternatives)}) == 5


def test_lengths_are_kept(model, photo):
    assert len(model.caption(photo, Options(max_length=4)).words) <= 4
    assert len(model.caption(photo, Options(min_length=25)).words) >= 25


def test_a_prefix_is_kept_as_typed_even_with_unknown_words(model, photo):
    caption = model.caption(photo, Options(prefix="Zxqv's photo of"))
    assert caption.text.startswith("Zxqv's photo of ")
    assert caption.probabilities[0] == 0
    assert model.caption(photo, Options(prefix="ohwx_d0g,")).text.startswith("ohwx_d0g, ")


def test_a_name_that_is_not_in_the_vocabulary_is_copied_with_its_maps(bundled, sample_photos):
    checkpoint = load_checkpoint(bundled.name)
    copied_only = {name.singular for name in checkpoint.names.entries} - set(checkpoint.vocabulary.words)
    captions = list(bundled.caption_many(sample_photos))
    assert any(mentioned(caption.text) & copied_only for caption in captions)
    assert all(len(caption.attention) == len(caption.text.split()) for caption in captions)


def test_avoiding_a_word_covers_its_plural_and_the_names_that_hold_it(model):
    twice = np.hstack([np.asarray(Image.open(EXAMPLES / "cat.jpg"))] * 2)
    caption = model.caption(twice, Options(avoid=["cat"], n_best=8))
    assert not {"cat", "cats"} & {word for one in (caption, *caption.alternatives) for word in one.words}


@pytest.mark.parametrize(
    "fields",
    [
        {"prefix": "ohwx_d0g,"},
        {"sample": True, "temperature": 1.5},
        {"avoid": ["cat", "cup", "man", "woman"]},
        {"min_length": 25},
        {"max_length": 2},
    ],
)
def test_steering_the_words_does_not_make_a_known_photo_unsure(model, sample_photos, fields):
    assert not any(caption.unsure for caption in model.caption_many(sample_photos, Options(**fields)))


def test_min_confidence_decides_what_is_unsure(model, photo):
    confidence = model.caption(photo).confidence
    marks = [model.caption(photo, Options(min_confidence=confidence + gap)).unsure for gap in (-1e-3, 1e-3)]
    assert marks == [False, True]


def test_avoided_words_never_appear(model, photo):
    usual = model.caption(photo).words
    assert not set(usual) & set(model.caption(photo, Options(avoid=[word.upper() for word in usual])).words)


def test_a_seed_repeats_its_sample_and_others_differ(model, photo):
    texts = [
        model.caption(photo, Options(sample=True, temperature=1, seed=seed)).text for seed in (1, 1, 2, 3, 4)
    ]
    assert texts[0] == texts[1]
    assert len(set(texts)) > 1


def test_explaining_a_caption_gives_its_own_probabilities_and_attention(bundled, photo):
    caption = bundled.caption(photo)
    explained = bundled.explain(photo, caption.text)
    assert explained.text == caption.text
    np.testing.assert_allclose(explained.probabilities, caption.probabilities, atol=0.02)
    np.testing.assert_allclose(explained.attention, caption.attention, atol=0.02)


def test_a_page_gets_a_true_general_sentence(bundled):
    page = Image.new("L", (1240, 1754), 250)
    for line in range(40):
        text = f"{line}. The tenant shall give one month's notice in writing before leaving the premises."
        ImageDraw.Draw(page).text((90, 90 + 39 * line), text, 20, ImageFont.load_default(26))
    assert {"page", "text", "document"} & set(bundled.caption(page).words)


@pytest.mark.parametrize("left", [0, 600])
def test_attention_finds_an_off_centre_cat_in_a_wide_rotated_photo(bundled, tmp_path, left):
    scene = Image.new("RGB", (900, 400), "olivedrab")
    scene.paste(Image.open(EXAMPLES / "cat.jpg").resize((300, 200)), (left, 0))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    scene.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=exif)
    x, y = peak(bundled.explain(tmp_path / "turned.jpg", "a cat").attention[1])
    assert left <= 900 * x <= left + 300
    assert 400 * y <= 200


def test_blank_frames_and_noise_are_unsure(bundled):
    pictures = [Image.new("RGB", (640, 480), colour) for colour in ("black", "white", "teal")]
    pictures.append(np.random.default_rng(5).integers(0, 256, (480, 640, 3), np.uint8))
    assert [(one.unsure, one.confidence) for one in bundled.caption_many(pictures)] == [(True, 0)] * 4


@pytest.mark.parametrize(
    "fields",
    [
        {"beam": 0},
        {"beam": 10**6},
        {"min_length": 9, "max_length": 3},
        {"temperature": 0},
        {"temperature": 1e300},
        {"temperature": 1e-320},
        {"seed": -1},
        {"min_confidence": 2},
    ],
)
def test_impossible_options_are_refused(fields):
    with pytest.raises(UsageError):
        Options(**fields)


def test_impossible_requests_are_refused(model, photo):
    with pytest.raises(UsageError, match="punctuation marks"):
        model.caption(photo, Options(prefix="A" + "," * 2000))
    with pytest.raises(UsageError, match="prefix has 3 words"):
        model.caption(photo, Options(prefix="a big dog", max_length=2))
    with pytest.raises(UsageError, match="not 0"):
        model.explain(photo, "...")
    with pytest.raises(UsageError, match="in a list"):
        model.caption_many(str(photo))


def test_a_prepared_model_needs_no_network_and_no_heavy_import(model):
    program = """
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(3))
import numpy, captioner
captioner.load().caption(numpy.zeros((9, 9, 3), "uint8"))
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert not {"torch", "timm", "gradio", "onnx", "huggingface_hub"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
