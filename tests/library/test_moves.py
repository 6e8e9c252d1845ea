"""Photos are replaced, edited, rated, renamed and moved."""

import shutil
import subprocess
from pathlib import Path

import pytest
from library_helpers import contents, edit, photos, records, saved, text
from PIL import Image

from captioner.library.identity import identify

LINE = "p --output out.jsonl --sidecar txt --sidecar xmp"
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")


def said(name):
    """What all three places say of the photo."""
    photo = Path("p", name)
    (agreed,) = {dict(records("out.jsonl"))[name], text(photo.with_suffix(".txt")), text(f"{photo}.xmp")}
    return agreed


@pytest.fixture
def library(caption):
    photos("p/a.jpg", "p/b.jpg")
    caption(LINE)


def test_another_photo_under_an_old_name_is_captioned_afresh(caption, model, library):
    photos("p/a.jpg", first=7)
    caption(LINE)
    assert (model.seen, said("a.jpg"), saved()) == (["a.jpg"], "A café 7.", [])


def test_each_place_is_renewed_when_its_turn_comes(caption, library):
    photos("p/a.jpg", first=7)
    for flags in ("", "--sidecar txt", "--output out.jsonl", "--sidecar xmp"):
        caption(f"p {flags}")
    assert said("a.jpg") == "A café 7."


@pytest.mark.parametrize("synchronised", [True, False])
@pytest.mark.parametrize("place", ["out.jsonl", "p/a.txt"])
def test_the_replaced_photos_correction_is_saved(caption, library, place, synchronised):
    edit(place, "A café 1.", "Our Rex")
    if synchronised:
        caption(LINE)
    photos("p/a.jpg", first=7)
    caption(LINE)
    assert (said("a.jpg"), saved()) == ("A café 7.", ["Our Rex"])


def test_text_written_for_the_new_photo_stays(caption, library):
    photos("p/a.jpg", first=7)
    edit("p/a.txt", "A café 1.", "Our Rex")
    caption(LINE)
    assert said("a.jpg") == "Our Rex"


def test_a_resized_photo_keeps_its_correction(caption, library):
    edit("p/a.txt", "A café 1.", "Our Rex")
    caption(LINE)
    Image.open("p/a.jpg").resize((4, 3)).save("p/a.jpg", "PNG")
    assert "the picture has changed, but a person's text in out.jsonl was kept" in caption(LINE).err
    assert (said("a.jpg"), saved()) == ("Our Rex", [])


def test_a_photo_that_only_people_have_captioned_keeps_their_text_when_it_changes(caption):
    photos("p/a.jpg")
    Path("p/a.txt").write_text("Our Rex")
    caption("p --sidecar txt")
    photos("p/a.jpg", first=7)
    assert "the picture has changed" in caption("p --sidecar txt").err
    assert text("p/a.txt") == "Our Rex"


def test_a_new_picture_that_is_unsure_loses_the_old_ones_sidecars(caption, library):
    photos("p/a.jpg", first=0)
    caption(LINE)
    assert [name for name in contents("p") if name.startswith("a")] == ["a.jpg"]


@pytest.mark.parametrize("synchronised", [True, False])
@pytest.mark.parametrize("new_name", ["c.jpg", "2024/a.jpg"])
@pytest.mark.parametrize("place", ["out.jsonl", "p/a.txt", "p/a.jpg.xmp"])
def test_a_moved_photo_takes_its_correction_along(caption, model, library, place, new_name, synchronised):
    edit(place, "A café 1.", "Our Rex")
    if synchronised:
        caption(LINE)
    Path("p/2024").mkdir()
    Path("p/a.jpg").rename(f"p/{new_name}")
    assert "no longer" not in caption(LINE).err
    assert (model.seen, said(new_name), len(records("out.jsonl"))) == ([], "Our Rex", 2)
    assert not list(Path("p").glob("a.*"))


def test_a_moved_photo_takes_its_other_columns_and_its_rating_along(caption, library):
    edit("out.jsonl", '"A café 1."', '"A café 1.", "by": "Ann"')
    edit(
        "p/a.jpg.xmp", 'rdf:about=""', 'rdf:about="" xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="5"'
    )
    sidecar = Path("p/a.jpg.xmp").read_bytes()
    Path("p/a.jpg").rename("p/c.jpg")
    photos("p/a.jpg", first=7)
    caption(LINE)
    assert (said("a.jpg"), said("c.jpg")) == ("A café 7.", "A café 1.")
    assert [line[15:20] for line in Path("out.jsonl").read_text("utf-8").splitlines() if "Ann" in line] == [
        "c.jpg"
    ]
    assert Path("p/c.jpg.xmp").read_bytes() == sidecar
    assert b"Rating" not in Path("p/a.jpg.xmp").read_bytes()


@pytest.mark.parametrize("suffixes", [[".jpg"], [".txt", ".jpg.xmp", ".jpg"]])
def test_two_photos_may_swap_names(caption, model, library, suffixes):
    edit("p/a.txt", "A café 1.", "Our Rex")
    caption(LINE)
    for suffix in suffixes:
        for old, new in ("ax", "ba", "xb"):
            Path(f"p/{old}{suffix}").rename(f"p/{new}{suffix}")
    caption(LINE)
    assert (model.seen, said("a.jpg"), said("b.jpg")) == ([], "A café 2.", "Our Rex")


def test_a_moved_library_still_knows_our_text_from_a_persons(caption, library):
    edit("p/a.txt", "A café 1.", "Our Rex")
    Path("p").rename("q")
    caption("q --sidecar txt --overwrite --prefix New")
    assert saved() == ["Our Rex"]


def test_a_sidecar_outside_the_folders_given_or_beside_a_raw_twin_is_copied_and_left(caption, library):
    Path("p/b.NEF").touch()
    edit("p/b.txt", "A café 2.", "Rex")
    Path("q").mkdir()
    Path("p/a.jpg").rename("q/a.jpg")
    Path("p/b.jpg").rename("p/c.jpg")
    caption("q --sidecar txt --prefix New")
    caption("p --sidecar txt --prefix New")
    assert [text(f"{name}.txt") for name in ("p/a", "q/a", "p/b", "p/c")] == ["A café 1."] * 2 + ["Rex"] * 2


def test_a_deleted_caption_does_not_follow_its_photo(caption, library):
    Path("p/a.txt").unlink()
    Path("p/a.jpg").rename("p/c.jpg")
    caption("p --sidecar txt --prefix New")
    assert text("p/c.txt") == "New 1."


@needs_exiftool
def test_rating_a_photo_is_no_change_in_any_format(caption, model, monkeypatch):
    Path("p").mkdir()
    names = [
        f"p/{red}.{suffix}"
        for red, suffix in enumerate(["jpg", "png", "webp", "avif", "heic", "tif", "gif"], 1)
    ]
    for red, name in enumerate(names, 1):
        Image.new("RGB", (64, 48), (30 * red, 0, 0)).save(name)
    caption("p --sidecar txt")
    before, pictures = contents("p"), list(map(identify, names))
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-XMP:Rating=5", "-Artist=Ann", *names], check=True
    )
    assert all(Path(name).read_bytes() != before[name[2:]] for name in names)
    assert "7 already done, 0 failed" in caption("p --sidecar txt --prefix New").err
    assert (model.seen, len(set(pictures) - {None})) == ([], 7)
    monkeypatch.setattr("captioner.images.identity.load_pixels", None)
    assert list(map(identify, names[2:5])) == pictures[2:5], "these are slow to decode"


@needs_exiftool
def test_rating_an_iphones_photo_is_no_change(shared):
    subprocess.run(
        ["exiftool", "-q", "-Rating=5", "-Artist=Ann", "-o", "a.heic", shared / "formats/iphone.heic"],
        check=True,
    )
    assert identify("a.heic") == identify(str(shared / "formats/iphone.heic")) is not None
