"""RAW, the previews in JPEG and HEIC, JPEG XL and huge PNGs."""

import io
import struct

import numpy as np
import pytest
from camera_files import (
    BYTE,
    LONG,
    TEXT,
    camera_jpeg,
    cr2,
    cr3,
    dng,
    encoded,
    fitted,
    heic,
    orf,
    png,
    png_chunk,
    raf,
    rw2,
)
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from test_images import exif, under_a_memory_cap

from captioner.errors import PhotoError
from captioner.images import jpeg, jxl, load_pixels, loading, open_photo, photo_format, picture_digest, pixels
from captioner.images.regions import Region
from captioner.records import properties
from captioner.records.embedded import read_embedded
from captioner.records.packets import Packet

CELLS = np.random.default_rng(1).integers(40, 216, (4, 6, 3), dtype=np.uint8)
SCENE = Image.fromarray(CELLS).resize((720, 480), Image.Resampling.BICUBIC)
PREVIEW, OTHER = fitted(SCENE, 360), ImageOps.invert(SCENE)
RATED = Packet(b"").changed({properties.RATING: ["4"]}).content

RAWS = {
    "dng": lambda preview, orientation=1: dng(OTHER, [preview], orientation),
    "nef": lambda preview, orientation=1: dng(OTHER, [preview], orientation, make="NIKON CORPORATION"),
    "arw": lambda preview, orientation=1: dng(OTHER, [preview], orientation, make="SONY"),
    "cr2": cr2,
    "cr3": cr3,
    "raf": raf,
    "orf": orf,
    "rw2": rw2,
}


def distance(first, second):
    return np.abs(load_pixels(first, 32).astype(int) - load_pixels(second, 32)).mean()


def turned(image, orientation):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(encoded(image, "PNG", exif=exif(orientation)))))


def written(path, content):
    path.write_bytes(content)
    return path


@pytest.fixture
def large(monkeypatch):
    """Small pictures are treated as a camera's are."""
    monkeypatch.setattr(loading, "REDUCED_DECODING_PIXELS", 1000)


@pytest.mark.parametrize("orientation", [1, 3, 6, 8])
@pytest.mark.parametrize("kind", RAWS)
def test_a_raw_file_gives_its_preview_upright_from_a_path_bytes_or_a_file(tmp_path, kind, orientation):
    content = RAWS[kind](PREVIEW, orientation)
    path = written(tmp_path / "caf\udce9" if orientation == 8 else tmp_path / f"é.{kind}", content)
    image = open_photo(path, 224)
    assert photo_format(path) == "RAW"
    assert image.size == turned(PREVIEW, orientation).size
    assert distance(image, turned(SCENE, orientation)) < 2
    with path.open("rb") as file:
        for photo in (content, file):
            assert np.array_equal(open_photo(photo, 224), image)
            assert picture_digest(photo) == picture_digest(path)
    assert picture_digest(content) != picture_digest(RAWS[kind](ImageOps.mirror(PREVIEW), orientation))


def test_the_smallest_preview_that_shows_the_whole_picture_well_is_taken():
    with_bars = ImageOps.pad(OTHER, (320, 240))
    content = dng(OTHER, [OTHER, fitted(OTHER, 160), with_bars, PREVIEW])
    assert distance(open_photo(content, 224), SCENE) < 2


def test_a_preview_that_is_upright_already_is_not_turned_again():
    upright = turned(PREVIEW, 6)
    assert distance(open_photo(dng(SCENE, [upright], 6), 224), upright) < 2


@pytest.mark.parametrize("previews", [[], [fitted(OTHER, 160)], [encoded(OTHER)[:2000]]])
def test_without_a_usable_preview_the_sensors_data_is_developed(previews):
    image = open_photo(dng(SCENE, previews, 6), 224)
    assert image.size == (240, 360)
    seen, expected = (load_pixels(each, 32).ravel() for each in (image, turned(SCENE, 6)))
    assert np.corrcoef(seen, expected)[0, 1] > 0.95


def test_a_region_gets_more_than_a_small_preview_has(large):
    stripes = np.full((480, 720, 3), 60, np.uint8)
    stripes[:, np.arange(720) % 8 < 4] = 200
    picture = Image.fromarray(stripes)
    picture.paste(SCENE.crop((0, 0, 720, 200)))
    small = fitted(picture, 90)
    for content in (dng(picture, [small]), camera_jpeg(picture, preview=small), heic(picture, [90])):
        assert Region(0.5, 0.6, 0.6, 0.7).pixels(content, 48).std() > 40


def test_a_camera_that_libraw_does_not_know_still_gives_its_preview():
    assert open_photo(cr2(PREVIEW), 2000).size == PREVIEW.size


@pytest.mark.parametrize("kind", ["dng", "nef", "arw", "cr2", "cr3", "raf", "orf"])
def test_a_raw_file_that_was_cut_short_is_refused_though_its_preview_is_whole(tmp_path, kind):
    content = RAWS[kind](PREVIEW)
    with pytest.raises(PhotoError, match=rf"a\.{kind}: .*damaged or truncated"):
        load_pixels(written(tmp_path / f"a.{kind}", content[: len(content) // 6]), 224)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=100)
@given(st.sampled_from(sorted(RAWS)), st.floats(0, 1), st.binary(max_size=4))
def test_a_damaged_raw_file_gives_pixels_or_a_photo_error(tmp_path_factory, kind, share, damage):
    content = RAWS[kind](fitted(SCENE, 48))
    place = int(share * min(len(content), 4500))
    path = written(
        tmp_path_factory.getbasetemp() / "damaged", content[:place] + damage + content[place + 2 :]
    )
    read_embedded(str(path))
    try:
        assert load_pixels(path, 8).shape == (8, 8, 3)
    except PhotoError as error:
        assert error.name == str(path)
        assert "\n" not in str(error)


def test_a_tiff_from_a_camera_or_with_layers_is_not_raw(tmp_path):
    tags = Image.Exif()
    tags.update({271: "Canon", 272: "Canon EOS 6D"})
    path = written(tmp_path / "a.tif", encoded(SCENE, "TIFF", exif=tags))
    assert photo_format(path) == "TIFF"
    assert np.array_equal(open_photo(path, 224), SCENE)


def test_what_people_wrote_in_a_raw_file_is_found_and_is_no_change_of_picture(tmp_path):
    iptc = b"\x1c\x02\x19\x00\x03fox"
    tags = {700: (BYTE, RATED), 315: (TEXT, "Ann"), 33723: (LONG, struct.unpack("<II", iptc))}
    pairs = {"dng": dng(SCENE, [PREVIEW], tags=tags), "cr3": cr3(PREVIEW, xmp=RATED)}
    for kind, content in pairs.items():
        packet = read_embedded(str(written(tmp_path / kind, content))).packet
        assert (packet.text(properties.RATING), packet.text(properties.CREATOR)) == ("4", "Ann")
        assert picture_digest(content) == picture_digest(RAWS[kind](PREVIEW))
    assert read_embedded(str(tmp_path / "dng")).packet.text(properties.KEYWORDS) == "fox"


def marked(image):
    """To tell which of the two was read."""
    copy = image.copy()
    copy.paste("white", (0, image.height // 2, image.width, image.height))
    return copy


def test_a_cameras_jpeg_is_read_from_its_preview_alike_by_path_and_as_an_image(tmp_path, large):
    path = written(tmp_path / "a.jpg", camera_jpeg(SCENE, orientation=6, preview=marked(PREVIEW)))
    assert distance(open_photo(path, 224), turned(marked(SCENE), 6)) < 3
    with Image.open(path) as image:
        assert np.array_equal(load_pixels(image, 224), load_pixels(path, 224))


def test_a_small_jpeg_is_never_read_from_its_copies():
    assert np.array_equal(
        open_photo(camera_jpeg(SCENE, PREVIEW, PREVIEW), 100), open_photo(camera_jpeg(SCENE), 100)
    )


@pytest.mark.parametrize(
    "copy",
    [
        fitted(OTHER, 360),
        PREVIEW.rotate(180),
        ImageOps.mirror(PREVIEW),
        PREVIEW.convert("L"),
        ImageOps.pad(PREVIEW, (360, 270), centering=(0, 0)),
        fitted(SCENE, 160),
        Image.new("RGB", (360, 240)),
    ],
    ids=["another", "turned", "mirrored", "recoloured", "bars", "small", "blank"],
)
def test_a_copy_that_does_not_show_the_picture_is_passed_over(large, copy):
    assert np.array_equal(
        open_photo(camera_jpeg(SCENE, preview=copy), 224), open_photo(camera_jpeg(SCENE), 224)
    )


def test_what_an_editor_painted_out_is_not_seen_in_the_thumbnail_that_it_kept(large):
    original = Image.open(io.BytesIO(camera_jpeg(SCENE, PREVIEW, PREVIEW)))
    edited = encoded(marked(original), exif=original.info["exif"])
    assert distance(open_photo(edited, 224), marked(SCENE)) < 3


def test_a_cut_jpeg_is_refused_but_a_cut_preview_is_no_harm(large):
    with pytest.raises(PhotoError, match="truncated"):
        open_photo(camera_jpeg(SCENE, preview=PREVIEW)[:9000], 224)
    assert distance(open_photo(camera_jpeg(SCENE, preview=marked(PREVIEW))[:-1000], 224), SCENE) < 2


@pytest.mark.parametrize("mode", ["RGB", "L", "CMYK"])
def test_a_progressive_jpeg_at_an_eighth_needs_only_its_first_scans(large, mode):
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (30, 40, 3), np.uint8))
    picture, options = noise.resize((320, 240)).convert(mode), {"quality": 95, "subsampling": 0}
    content = encoded(picture, progressive=True, exif=exif(6), **options)
    assert len(jpeg.Jpeg(io.BytesIO(content)).block_means().file.getvalue()) < len(content) / 4
    assert np.array_equal(open_photo(content, 30), open_photo(encoded(picture, exif=exif(6), **options), 30))
    with pytest.raises(PhotoError, match="truncated"):
        open_photo(content[: len(content) // 2], 30)


def test_a_heic_is_read_from_its_thumbnail_if_that_is_large_enough(large):
    content = heic(SCENE, [300], exif=exif(6).tobytes())
    assert open_photo(content, 200).size == (200, 300)
    assert open_photo(content, 201).size == (240, 360)
    assert distance(open_photo(content, 200), turned(SCENE, 6)) < 3
    assert np.array_equal(open_photo(Image.open(io.BytesIO(content)), 200), open_photo(content, 200))
    with pytest.raises(PhotoError, match="truncated"):
        open_photo(content[:-100], 200)


def test_an_hdr_heic_shows_its_white_as_white():
    colours = {"color_primaries": 9, "matrix_coefficients": 9, "transfer_characteristics": 16}
    content = heic(Image.new("RGB", (64, 64), (148,) * 3), **colours)  # 203 nits
    assert 225 < load_pixels(content, 8).mean() < 245


def test_an_edit_anywhere_in_a_large_file_changes_its_digest():
    picture = np.zeros((1000, 1000, 3), np.uint8)
    before = picture_digest(encoded(Image.fromarray(picture), "TIFF"))
    assert picture_digest(encoded(Image.fromarray(picture), "TIFF", description="Rex")) == before
    picture[-1, -1] = 1
    assert picture_digest(encoded(Image.fromarray(picture), "TIFF")) != before


@pytest.fixture
def with_jxl():
    pytest.importorskip("pillow_jxl")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "L", "LA", "I;16"])
@pytest.mark.parametrize("boxed", [False, True])
def test_a_lossless_jpeg_xl_has_the_pixels_of_its_png(with_jxl, mode, boxed):
    small = fitted(SCENE, 60)
    picture = Image.fromarray(np.asarray(small)[..., 0].astype("u2") * 257) if mode == "I;16" else small
    picture = picture.convert(mode)
    content = encoded(picture, "JXL", lossless=True, effort=1, use_container=boxed)
    assert np.array_equal(open_photo(content, 224), open_photo(encoded(picture, "PNG"), 224))
    with pytest.raises(PhotoError, match="damaged or truncated"):
        open_photo(content[: len(content) // 2], 224)


def test_a_jpeg_packed_as_jpeg_xl_keeps_its_pixels_and_its_turn(with_jxl, tmp_path):
    path = written(tmp_path / "a.jpg", encoded(PREVIEW, exif=exif(6)))
    with Image.open(path) as image:
        assert np.array_equal(
            open_photo(encoded(image, "JXL", lossless_jpeg=True), 224), open_photo(path, 224)
        )


@pytest.mark.parametrize("compressed", [False, True])
def test_what_people_wrote_in_a_jpeg_xl_is_found(with_jxl, tmp_path, compressed):
    tags, small = Image.Exif(), fitted(SCENE, 60)
    tags[315] = "Ann"
    content = encoded(small, "JXL", exif=tags.tobytes(), xmp=RATED, compress_metadata=compressed)
    packet = read_embedded(str(written(tmp_path / "a.jxl", content))).packet
    assert (packet.text(properties.RATING), packet.text(properties.CREATOR)) == ("4", "Ann")
    assert picture_digest(content) == picture_digest(encoded(small, "JXL"))


@pytest.mark.parametrize("size", [(8, 8), (64, 48), (48, 256), (61, 45), (600, 400), (9000, 3)])
def test_a_jpeg_xl_that_is_too_large_is_refused_from_its_header(with_jxl, monkeypatch, size):
    content = encoded(Image.new("L", size), "JXL", effort=1)
    monkeypatch.setattr(pixels, "MAX_PIXELS", 1)
    monkeypatch.setattr("pillow_jxl.Decoder", None)
    with pytest.raises(PhotoError, match=f"{size[0]} x {size[1]} pixels is too large"):
        open_photo(content, 224)


def test_without_its_extra_jpeg_xl_names_it(monkeypatch):
    monkeypatch.setattr(jxl, "is_installed", lambda: False)
    with pytest.raises(PhotoError, match=r'pip install "\.\[jxl\]"'):
        open_photo(b"\xff\x0a" + bytes(20), 224)


def whole_and_in_strips(content):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loading, "REDUCED_DECODING_PIXELS", 0)
        whole = open_photo(content, 4)
        patch.setattr(pixels, "HUGE_PIXELS", 0)
        patch.setattr("captioner.images.png._STRIP_PIXELS", 1)
        return np.asarray(whole), np.asarray(open_photo(content, 4))


@pytest.mark.parametrize(("colour", "channels"), [(0, 1), (2, 3), (4, 2), (6, 4)])
@pytest.mark.parametrize("bits", [8, 16])
def test_a_png_has_the_same_pixels_in_strips_whatever_its_filters(colour, channels, bits):
    random = np.random.default_rng(bits + colour)
    rows = [bytes([row % 5]) + random.bytes(19 * channels * bits // 8) for row in range(43)]
    assert np.array_equal(*whole_and_in_strips(png(19, 43, rows, bits, colour)))
    with pytest.raises(PhotoError, match="truncated"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(pixels, "HUGE_PIXELS", 0)
        whole_and_in_strips(png(19, 43, rows, bits, colour)[:-60])


def test_a_png_in_strips_keeps_its_palette_and_a_turn_that_follows_its_pixels():
    content = encoded(fitted(SCENE, 48).quantize(200), "PNG", transparency=bytes(range(200)))
    late = content[:-12] + png_chunk(b"eXIf", exif(6).tobytes()[6:]) + content[-12:]
    whole, in_strips = whole_and_in_strips(late)
    assert whole.shape == (6, 4, 3)
    assert np.array_equal(whole, in_strips)


def test_a_huge_png_takes_little_memory(tmp_path):
    written(tmp_path / "a.png", png(8000, 5000, [b"\0" + b"\x80" * 8000] * 5000, colour=0))
    assert under_a_memory_cap(tmp_path, 30, "a.png") == ["128.0"]
