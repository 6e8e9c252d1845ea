import io

import numpy as np
import pytest
from camera_files import box, clip, fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from test_camera_files import OTHER, RATED, SCENE, distance, turned, written

from captioner.errors import PhotoError
from captioner.images import load_pixels, loading, open_photo, picture_digest, video
from captioner.images.regions import Region
from captioner.records import properties
from captioner.records.embedded import read_embedded

av = pytest.importorskip("av")

SHOWN, TITLE, BLACK = fitted(SCENE, 96), fitted(OTHER, 96), Image.new("RGB", (96, 64))
CONTAINERS = {
    "mp4": "libx264",
    "mov": "mpeg4",
    "matroska": "libx264",
    "webm": "libvpx",
    "avi": "mpeg4",
    "asf": "wmv2",
    "flv": "flv",
    "mpegts": "libx264",
    "mpeg": "mpeg2video",
}


@pytest.mark.parametrize("format", CONTAINERS)
def test_a_video_gives_a_frame_from_its_middle_from_a_path_bytes_or_a_file(tmp_path, monkeypatch, format):
    monkeypatch.setattr(loading, "_COPIED_BYTES", 0)
    content = clip([TITLE] * 10 + [SHOWN] * 45 + [TITLE] * 5, format, CONTAINERS[format])
    path = written(tmp_path / "http:%d.mp4", content)
    assert distance(path, SHOWN) < 5
    with path.open("rb") as file:
        file.seek(7)
        for photo in (content, file):
            assert np.array_equal(load_pixels(photo, 32), load_pixels(path, 32))
            assert picture_digest(photo) == picture_digest(path)
        assert file.tell() == 7


@pytest.mark.parametrize("format", ["mp4", "mpegts"])
@pytest.mark.parametrize("key_every", [10, 1000])
@pytest.mark.parametrize(
    "frames",
    [
        [BLACK] * 42 + [SHOWN] * 18,
        [SHOWN] * 12 + [BLACK] * 48,
        [TITLE] * 4 + [SHOWN] * 56,
        [BLACK] * 3 + [SHOWN] * 2,
        [SHOWN] * 3,
    ],
    ids=["black opening", "black ending", "title", "short", "shorter"],
)
def test_black_and_titles_are_passed_over(frames, key_every, format):
    assert distance(clip(frames, format, key_every=key_every), SHOWN) < 5


def test_a_video_that_is_all_black_gives_black():
    assert load_pixels(clip([BLACK] * 30), 8).max() < 3


@pytest.mark.parametrize(
    ("degrees", "mirrored", "orientation"), [(-90, False, 6), (180, False, 3), (90, False, 8), (0, True, 2)]
)
def test_a_phones_video_comes_upright(degrees, mirrored, orientation):
    content = clip([SHOWN] * 3, prepare=lambda stream: stream.set_display_rotation(degrees, hflip=mirrored))
    assert open_photo(content, 224).size == turned(SHOWN, orientation).size
    assert distance(content, turned(SHOWN, orientation)) < 5


@pytest.mark.parametrize(("transfer", "levels"), [(16, (97, 148)), (18, (97, 191))], ids=["PQ", "HLG"])
def test_hdr_is_shown_as_on_an_ordinary_screen(transfer, levels):
    """The levels are those of ITU-R BT.2408 for a grey card and for white."""

    def prepare(stream):
        context = stream.codec_context
        context.pix_fmt, context.color_trc, context.color_primaries = "yuv420p10le", transfer, 9

    card = Image.new("RGB", (96, 64), (levels[0],) * 3)
    card.paste((levels[1],) * 3, (48, 0, 96, 64))
    grey, white = np.asarray(open_photo(clip([card] * 3, prepare=prepare), 224))[32, [10, 80], 1]
    assert 95 < grey < 120
    assert 225 < white < 245


def test_a_region_gets_all_the_pixels_that_it_needs():
    content = clip([SCENE] * 2)
    assert (open_photo(content, 100).size, open_photo(content, 400).size) == ((180, 120), (720, 480))
    assert distance(Region(0.5, 0.5, 1, 1).pixels(content, 224), SCENE.crop((360, 240, 720, 480))) < 5


def test_a_video_is_known_by_its_frames_and_not_by_its_metadata(tmp_path):
    content = clip([BLACK] * 20 + [SHOWN] * 5, key_every=1000)
    rated = written(tmp_path / "a.mp4", content + box("be7acfcb97a942e89c71999491e3afac", RATED))
    assert read_embedded(str(rated)).packet.text(properties.RATING) == "4"
    assert picture_digest(rated) == picture_digest(content)
    assert picture_digest(content) != picture_digest(clip([BLACK] * 20 + [TITLE] * 5, key_every=1000))


@pytest.mark.parametrize("format", ["mp4", "mov"])
def test_a_video_that_was_cut_short_says_so(tmp_path, format):
    content = clip([SHOWN, TITLE] * 20, format)
    for length in (20, len(content) // 2, len(content) - 600):
        with pytest.raises(PhotoError, match=r"a\.mp4: .*(damaged or truncated|no video track)"):
            load_pixels(written(tmp_path / "a.mp4", content[:length]), 224)


def test_sound_alone_says_so():
    with av.open(file := io.BytesIO(), "w", format="mp4") as container:
        stream = container.add_stream("aac", 8000, layout="mono")
        silence = av.AudioFrame.from_ndarray(np.zeros((1, 2048), "f4"), "fltp", "mono")
        silence.sample_rate = 8000
        container.mux([*stream.encode(silence), *stream.encode()])
    with pytest.raises(PhotoError, match="no video track"):
        load_pixels(file, 224)


@settings(max_examples=60)
@given(st.sampled_from(sorted(CONTAINERS)), st.floats(0, 1), st.binary(max_size=4))
def test_a_damaged_video_gives_pixels_or_a_photo_error(format, share, damage):
    content = clip([SHOWN] * 3, format, CONTAINERS[format])
    place = int(share * len(content))
    try:
        assert load_pixels(content[:place] + damage + content[place + 2 :], 8).shape == (8, 8, 3)
    except PhotoError as error:
        assert "video" in error.cause or "too large" in error.cause


@pytest.mark.parametrize("disguise", ["", "\0\0\0\x08free", "\0\0\0\0\0\0\0\0AVI \n"])
@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile private.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nprivate.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_does_not_lead_to_another_file(tmp_path, monkeypatch, playlist, disguise):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "private.ts", clip([SHOWN] * 10, "mpegts"))
    for name in ("a.mp4", "a.m3u8"):
        with pytest.raises(PhotoError):
            load_pixels(written(tmp_path / name, (disguise + playlist).encode()), 8)


def test_without_its_extra_a_video_names_it(monkeypatch):
    monkeypatch.setattr(video, "is_installed", lambda: False)
    with pytest.raises(PhotoError, match=r'pip install "\.\[video\]"'):
        open_photo(clip([SHOWN]), 224)
