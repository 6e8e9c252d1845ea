import io
import os
import struct
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES, load_pixels, loading, open_photo

PICTURE = np.random.default_rng(0).integers(0, 256, (45, 61, 3), dtype=np.uint8)
GREY = PICTURE[..., 0]


def pixels(photo):
    return np.asarray(open_photo(photo, 224))


def saved(path, image, **settings):
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **settings)
    return path


def exif(orientation):
    tags = Image.Exif()
    tags[274] = orientation
    return tags


def real_photos(shared):
    return [path for path in sorted((shared / "formats").iterdir()) if path.suffix in PHOTO_SUFFIXES]


def test_every_real_file_opens_alike_by_path_and_as_an_image(shared):
    assert len(real_photos(shared)) == 25
    for path in real_photos(shared):
        with Image.open(path) as image:
            assert np.array_equal(load_pixels(path, 224), load_pixels(image, 224)), path.name
            assert image.tell() == 0


def test_real_files_come_upright(shared):
    upright = load_pixels(shared / "formats/Landscape_1.jpg", 32).astype(int)
    for number in range(2, 9):  # they are darker than the first, by 13; mirrored, they differ by 38
        assert np.abs(load_pixels(shared / f"formats/Landscape_{number}.jpg", 32) - upright).mean() < 16
    assert open_photo(shared / "formats/iphone.heic", 224).size == (240, 320)


@pytest.mark.parametrize(
    "name",
    [
        "progressive.jpg",
        "rgba.png",
        "animated.gif",
        "animated.webp",
        "parrots.avif",
        "iphone.heic",
        "hopper.bmp",
        "rgb16.tiff",
    ],
)
def test_half_a_real_file_is_refused(shared, tmp_path, name):
    content = (shared / "formats" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) // 2])
    with pytest.raises(PhotoError, match=f"{name}: .*truncated"):
        load_pixels(tmp_path / name, 224)


@pytest.mark.parametrize("format", ["PNG", "WEBP", "TIFF", "BMP"])
def test_a_lossless_copy_of_a_jpeg_has_its_pixels_whatever_it_is_called(tmp_path, format):
    jpeg = saved(tmp_path / "a.jpg", PICTURE)
    copy = saved(tmp_path / "copy.JPG", pixels(jpeg), format=format, lossless=True)
    assert np.array_equal(load_pixels(copy, 224), load_pixels(jpeg, 224))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["png", "tif", "webp"])
@pytest.mark.parametrize("reduced", [False, True])
def test_orientation_is_applied_once(tmp_path, monkeypatch, orientation, suffix, reduced):
    if reduced:
        monkeypatch.setattr(loading, "REDUCED_DECODING_PIXELS", 1000)
        monkeypatch.setattr("captioner.images.pixels.STRIP_ROWS", 16)
    upright = ImageOps.exif_transpose(Image.open(saved(tmp_path / "a.png", PICTURE, exif=exif(orientation))))
    expected = np.asarray(upright.reduce(4) if reduced else upright)
    path = saved(tmp_path / f"b.{suffix}", PICTURE, exif=exif(orientation), lossless=True)
    with Image.open(io.BytesIO(path.read_bytes())) as image:
        for photo in (path, image, np.asarray(upright), open_photo(path, 100)):
            assert np.array_equal(open_photo(photo, 10), expected)


def test_a_large_jpeg_is_reduced_alike_by_path_and_as_an_image_which_stays_as_it_was(tmp_path):
    large = Image.fromarray(PICTURE).resize((2000, 1800), Image.Resampling.BICUBIC)
    path = saved(tmp_path / "a.jpg", large, exif=exif(6))
    assert open_photo(path, 224).size == (225, 250)
    with Image.open(path) as image:
        assert np.array_equal(pixels(image), pixels(path))
        image.load()
        assert (image.size, image.getexif()[274]) == ((2000, 1800), 6)
        assert np.abs(pixels(image).astype(int) - pixels(path)).mean() < 1.5


def test_the_callers_image_is_never_returned_and_threads_may_share_it(tmp_path):
    with Image.open(saved(tmp_path / "a.png", PICTURE)) as image, ThreadPoolExecutor(4) as pool:
        for opened in pool.map(open_photo, [image] * 8, [224] * 8):
            assert opened is not image
            assert np.array_equal(opened, PICTURE)


def test_damaged_exif_does_not_lose_the_photo(tmp_path):
    assert np.array_equal(pixels(saved(tmp_path / "a.png", PICTURE, exif=b"Exif\0\0nonsense")), PICTURE)


def test_transparency_goes_on_white(tmp_path):
    rgba = np.array([[[0, 0, 0, 0], [10, 20, 30, 255], [0, 0, 0, 128]]], dtype=np.uint8)
    palette = Image.fromarray(np.array([[0, 1, 2]], dtype=np.uint8))
    palette.putpalette(rgba[..., :3].tobytes())
    indexed = saved(tmp_path / "p.png", palette, transparency=bytes([0, 255, 128]))
    for photo in (rgba, Image.fromarray(rgba), saved(tmp_path / "a.png", rgba), indexed):
        assert pixels(photo).tolist() == [[[255, 255, 255], [10, 20, 30], [127, 127, 127]]]


def test_every_kind_of_grey_gives_the_same_pixels(tmp_path):
    deep = GREY.astype(np.uint16) * 257
    arrays = [GREY, GREY[..., None], deep, deep.astype(">u2"), GREY.astype(int), GREY / 255, GREY * 1.0]
    files = [
        saved(tmp_path / "a.png", deep),
        saved(tmp_path / "a.tif", deep),
        saved(tmp_path / "f.tif", (GREY / 255).astype("f4")),
    ]
    for photo in [*arrays, *files, Image.fromarray(deep), Image.fromarray(deep.astype(np.int32))]:
        assert np.array_equal(pixels(photo), np.stack([GREY] * 3, axis=-1))


def test_colour_arrays_of_any_type_and_layout_are_read_and_left_alone():
    for array in (PICTURE.astype("f4") / 255, PICTURE.astype("u2") * 257, np.asfortranarray(PICTURE)):
        before = array.copy()
        assert np.array_equal(pixels(array), PICTURE)
        assert np.array_equal(array, before)


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        (PICTURE.transpose(2, 0, 1), r"shape .* not \(3, 45, 61\)"),
        (PICTURE[None], "shape"),
        (PICTURE[:0], "no pixels"),
        (PICTURE / 64 - 2, "run from -2"),
        (PICTURE * np.nan, "run from nan"),
        (PICTURE.astype(complex), "complex"),
        (42, "a path, bytes, a binary file, a PIL image or a NumPy array"),
        (b"bytes", "<bytes>: not a JPEG"),
        (b"", "is empty"),
        (io.StringIO("text"), 'open it with "rb"'),
    ],
)
def test_what_is_not_a_picture_says_why(photo, cause):
    with pytest.raises(PhotoError, match=cause):
        load_pixels(photo, 224)


@pytest.mark.parametrize("suffix", ["gif", "png", "webp"])
def test_an_animation_gives_its_middle_frame(tmp_path, suffix):
    first, *rest = [Image.new("RGB", (8, 8), (level, 0, 0)) for level in (0, 50, 100, 150, 200)]
    path = saved(tmp_path / f"a.{suffix}", first, save_all=True, append_images=rest, lossless=True)
    with Image.open(path) as image:
        assert pixels(path)[0, 0, 0] == pixels(image)[0, 0, 0] == 100
        image.seek(3)
        assert pixels(image)[0, 0, 0] == 150


def test_unusable_files_are_named_with_the_cause(tmp_path):
    (tmp_path / "empty.jpg").touch()
    (tmp_path / "script.jpg").write_text("%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n")
    os.mkfifo(tmp_path / "pipe.jpg")
    causes = {"empty": "is empty", "script": "not a JPEG", "pipe": "not a regular", "missing": "No such file"}
    for name, cause in causes.items():
        with pytest.raises(PhotoError, match=f"{name}.jpg: .*{cause}"):
            load_pixels(tmp_path / f"{name}.jpg", 224)


@pytest.mark.filterwarnings("ignore")
@given(
    st.sampled_from(["JPEG", "PNG", "WEBP", "GIF", "TIFF", "BMP"]),
    st.integers(30, 400),
    st.binary(max_size=4),
)
def test_a_damaged_file_gives_pixels_or_a_photo_error(tmp_path_factory, format, place, damage):
    content = saved(io.BytesIO(), PICTURE, format=format).getvalue()
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(content[:place] + damage + content[place + 2 :])
    try:
        assert load_pixels(path, 8).shape == (8, 8, 3)
    except PhotoError as error:
        assert error.name == str(path)
        assert "\n" not in str(error)


def flat_jpeg(path, width, height):
    """Built from the bytes of one grey tile, since encoding one this large would take gigabytes."""
    tile = saved(io.BytesIO(), Image.new("RGB", (16, 16), (128, 128, 128)), format="JPEG").getvalue()
    size, scan = tile.index(b"\xff\xc0") + 5, tile.index(b"\xff\xda") + 14
    header = tile[:size] + struct.pack(">HH", height, width) + tile[size + 4 : scan]
    assert len(tile[scan:-2]) == 4  # 32 bits with no padding, so it can be repeated
    path.write_bytes(header + tile[scan:-2] * (width * height // 256) + b"\xff\xd9")


def png_header(path, width, height):
    content = bytearray(saved(io.BytesIO(), PICTURE, format="PNG").getvalue())
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)


def under_a_memory_cap(folder, megabytes, *names):
    """Each photo's mean level or its error, with so much memory to spare."""
    if sys.platform != "linux":
        pytest.skip("needs Linux's resource limits")
    script = """if True:
        import pathlib, re, resource, sys
        from captioner.errors import PhotoError
        from captioner.images import load_pixels
        used = int(re.search(r"VmData:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) * 1024
        resource.setrlimit(resource.RLIMIT_DATA, (used + int(sys.argv[1]) * 2**20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
        for path in sys.argv[2:]:
            try:
                print(load_pixels(path, 224).mean())
            except PhotoError as error:
                print(error)
    """
    command = [sys.executable, "-W", "error", "-c", script, str(megabytes), *names]
    return subprocess.check_output(command, cwd=folder, text=True).splitlines()


def test_200_megapixels_work_and_more_are_refused_under_a_cap_on_memory_and_time(tmp_path):
    flat_jpeg(tmp_path / "phone.jpg", 16320, 12240)
    png_header(tmp_path / "bomb.png", 60_000, 60_000)
    png_header(tmp_path / "thread.png", 1, 200_000_000)
    printed = under_a_memory_cap(tmp_path, 100, "phone.jpg", "bomb.png", "thread.png")
    assert printed[0] == "128.0"
    assert printed[1].startswith("bomb.png: 60000 x 60000 pixels is too large; the limit is 250 megapixels")
    assert "too large" in printed[2]


def test_too_little_memory_is_not_called_damage(tmp_path):
    grey = Image.new("RGB", (4000, 3000), (128, 128, 128))
    sound = {"a.jpg": {"progressive": True}, "a.png": {"compress_level": 1}, "a.webp": {"method": 0}}
    for name, settings in sound.items():
        assert load_pixels(saved(tmp_path / name, grey, **settings), 8).mean() == 128
    (tmp_path / "cut.jpg").write_bytes(jpeg(progressive=True)[:-200])
    *causes, cut = under_a_memory_cap(tmp_path, 20, *sound, "cut.jpg")
    assert causes == [f"{name}: too little memory to decode it; free some and try again" for name in sound]
    assert "damaged or truncated" in cut


def test_pillow_s_size_guard_is_never_touched_and_refuses_no_jpeg(tmp_path, monkeypatch):
    class Watched(type(Image)):
        def __setattr__(self, name, value):
            assigned.append(name)
            super().__setattr__(name, value)

    assigned = []
    flat_jpeg(tmp_path / "photo.jpg", 64, 64)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    Image.__class__ = Watched
    try:
        assert load_pixels(tmp_path / "photo.jpg", 8).mean() == 128
    finally:
        Image.__class__ = Watched.__base__
    assert assigned == ["__class__"]


def jpeg(picture=PICTURE, **settings):
    return saved(io.BytesIO(), picture, format="JPEG", **settings).getvalue()


JPEG_KINDS = [{}, {"progressive": True}, {"restart_marker_blocks": 1}, {"subsampling": 0, "optimize": True}]


@pytest.mark.parametrize("settings", JPEG_KINDS)
@pytest.mark.parametrize("reduced", [False, True])
def test_a_jpeg_that_lacks_only_its_end_marker_is_read(monkeypatch, settings, reduced):
    if reduced:
        monkeypatch.setattr(loading, "REDUCED_DECODING_PIXELS", 1000)
    whole = jpeg(exif=exif(6), **settings)
    for cut in (whole[:-1], whole[:-2]):
        assert np.array_equal(open_photo(cut, 10), open_photo(whole, 10))


@pytest.mark.parametrize("settings", JPEG_KINDS)
def test_a_jpeg_cut_anywhere_is_refused_unless_every_pixel_is_there(settings):
    whole = jpeg(PICTURE[:20, :20], **settings)
    expected = pixels(whole)
    for length in range(3, len(whole)):
        try:
            assert np.array_equal(pixels(whole[:length]), expected), length
        except PhotoError as error:
            assert "truncated" in error.cause


def test_a_jpeg_has_pillow_s_own_pixels_with_junk_between_its_segments():
    whole = jpeg(exif=exif(1), comment=b"\xff\xda\xff\xc0")
    untidy = whole.replace(b"\xff\xdb", b"junk\xff\x00\xff\xff\xdb", 1)
    assert np.array_equal(pixels(untidy), Image.open(io.BytesIO(whole)))


def test_bytes_files_and_streams_give_the_pixels_of_the_path(tmp_path):
    path = saved(tmp_path / "a.jpg", PICTURE, exif=exif(6))
    content = path.read_bytes()
    reading, writing = os.pipe()
    os.write(writing, content)
    os.close(writing)
    just_written = saved(io.BytesIO(), PICTURE, format="JPEG", exif=exif(6))
    with path.open("rb") as file, os.fdopen(reading, "rb") as stream, ThreadPoolExecutor(4) as pool:
        file.seek(5)
        photos = [content, bytearray(content), memoryview(content), just_written, stream, *[file] * 8]
        assert all(np.array_equal(found, pixels(path)) for found in pool.map(pixels, photos))
        assert file.tell() == 5
    with pytest.raises(PhotoError, match=r"a\.jpg: .*closed file"):
        pixels(file)
