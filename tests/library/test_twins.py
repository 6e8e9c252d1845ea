"""RAW files and videos in a folder, alone and beside a still with the same stem."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from camera_files import cr3, dng
from library_helpers import contents, edit, photos, records, saved, text
from PIL import Image
from test_photo_managers import imported_by_darktable

from captioner.datasets import read_dataset
from captioner.library.listing import walk
from captioner.records import subjects
from captioner.records.packets import Packet, Property
from captioner.records.properties import CREATOR, DESCRIPTION, HIERARCHY, KEYWORDS, RATING

EXPOSURE = Property("crs", "http://ns.adobe.com/camera-raw-settings/1.0/", "Exposure2012")
LIGHTROOMS = Packet(b"").changed({EXPOSURE: ["+0.70"], RATING: ["5"], KEYWORDS: ["Rex"]}).content


def raw(name, red=254):
    """The fake model captions it with that number, which is one that JPEG keeps."""
    Path(name).parent.mkdir(exist_ok=True)
    picture = Image.new("RGB", (336, 224), (red,) * 3)
    Path(name).write_bytes(dng(picture, [picture]) if name.endswith("dng") else cr3(picture))


def packet(path):
    return Packet(Path(path).read_bytes())


def settled(caption, model, line):
    """What the folder holds, once a second run has been seen to change nothing."""
    caption(line)
    before = contents("p")
    caption(line)
    assert (model.seen, contents("p"), saved()) == ([], before, [])
    return sorted(before)


@pytest.mark.parametrize(
    ("there", "written"),
    [([], ["a.xmp"]), (["a.xmp"], ["a.xmp"]), (["a.CR3.xmp"],) * 2, (["a.CR3.xmp", "a.xmp"],) * 2],
)
def test_a_raw_file_gets_the_sidecars_that_its_editors_read_and_their_edits_stay(
    caption, model, there, written
):
    raw("p/a.CR3")
    for name in there:
        Path("p", name).write_bytes(LIGHTROOMS)
    assert settled(caption, model, "p --sidecar xmp --keywords") == ["a.CR3", *written]
    for name in written:
        assert text(f"p/{name}") == "A café 254."
        assert "red 254" in subjects.present(packet(f"p/{name}"))
        assert packet(f"p/{name}").text(EXPOSURE if there else CREATOR) == ("+0.70" if there else "Ann")


@pytest.mark.parametrize("still", ["a.AVIF", "a.jpg"], ids=["still first", "RAW first"])
@pytest.mark.parametrize("red", [1, 254], ids=["same caption", "another"])
def test_twins_never_share_a_sidecar(caption, model, still, red):
    photos(f"p/{still}")
    raw("p/a.CR3", red)
    line = "p --sidecar xmp --sidecar txt --keywords"
    expected = sorted([still, f"{still}.xmp", "a.txt", "a.CR3", "a.xmp", "a.CR3.txt"])
    assert settled(caption, model, line) == expected
    caption(f"{line} --overwrite --prefix New")
    assert text("p/a.txt") == text(f"p/{still}.xmp") != "A café 1."
    assert text("p/a.xmp") == text("p/a.CR3.txt") == text("p/a.txt").replace("1", str(red))
    assert subjects.present(packet(f"p/{still}.xmp")) == ("café", "red 1")
    assert saved() == []
    edit("p/a.txt", text("p/a.txt"), "Rex")
    caption(line)
    assert (text(f"p/{still}.xmp"), text("p/a.xmp")) == ("Rex", text("p/a.CR3.txt"))


def test_a_jpeg_keeps_its_own_fields_and_gets_its_twins_marks_but_not_its_edits(caption, model):
    raw("p/a.CR3")
    own = Packet(b"").changed({CREATOR: ["Bo"], KEYWORDS: ["fox"]}).content
    Image.new("RGB", (8, 8), (9,) * 3).save("p/a.jpg", xmp=own)
    Path("p/a.xmp").write_bytes(Packet(LIGHTROOMS).changed({HIERARCHY: ["Pets|Rex"]}).content)
    settled(caption, model, "p --sidecar xmp --keywords")
    found = packet("p/a.jpg.xmp")
    assert [found.text(each) for each in (DESCRIPTION, CREATOR, RATING, EXPOSURE)] == [
        "A café 9.",
        "Bo",
        "5",
        "",
    ]
    assert subjects.present(found) == ("fox", "Rex", "café", "red 9")
    assert subjects.present(found, HIERARCHY) == ("Pets|Rex", "fox", "café", "red 9")
    assert (text("p/a.xmp"), packet("p/a.xmp").text(EXPOSURE)) == ("A café 254.", "+0.70")


def test_what_a_person_wrote_for_the_pair_serves_both(caption, model):
    photos("p/a.jpg")
    raw("p/a.CR3")
    Path("p/a.xmp").write_bytes(Packet(LIGHTROOMS).changed({DESCRIPTION: ["Rex at dusk"]}).content)
    before = contents("p")
    caption("p --sidecar xmp --output out.jsonl")
    assert (model.seen, contents("p")) == ([], before)
    assert records("out.jsonl") == [("a.CR3", "Rex at dusk"), ("a.jpg", "Rex at dusk")]


@pytest.mark.parametrize("first", ["a.jpg", "a.CR3"])
def test_a_correction_outlasts_the_coming_of_a_twin(caption, model, first):
    makers = {"a.jpg": photos, "a.CR3": raw}
    makers.pop(first)(f"p/{first}")
    line = "p --sidecar xmp --sidecar txt --output out.jsonl"
    caption(line)
    edit("p/a.txt", text("p/a.txt"), "Rex")
    caption(line)
    ((second, make),) = makers.items()
    make(f"p/{second}")
    settled(caption, model, line)
    assert text("p/a.txt") == dict(records("out.jsonl"))[first] == "Rex"


@pytest.mark.parametrize("template", ["{caption}", "ohwx, {caption} {keywords}"])
@pytest.mark.parametrize(("first", "stays"), [("a.CR3", True), ("a.CR3", False), ("a.png", False)])
def test_the_models_text_for_one_file_is_not_a_persons_for_the_next_of_that_stem(
    caption, model, template, first, stays
):
    raw("p/a.CR3") if first == "a.CR3" else photos("p/a.png", first=254)
    line = f"p --sidecar xmp --sidecar txt --output out.jsonl --template '{template}'"
    caption(line)
    if not stays:
        Path("p", first).unlink()
    photos("p/a.jpg")
    settled(caption, model, line)
    assert dict(records("out.jsonl")) == {first: "A café 254.", "a.jpg": "A café 1."}
    assert text("p/a.jpg.xmp") == "A café 1."
    assert text("p/a.txt") == template.format(caption="A café 1.", keywords="café, red 1")


@pytest.mark.parametrize("red", [254, 1], ids=["an export", "another scene"])
def test_keywords_that_a_person_edited_are_not_lost_to_the_next_of_that_stem(caption, red):
    raw("p/a.CR3")
    line = "p --sidecar txt --template 'ohwx, {caption} {keywords}'"
    caption(line)
    edit("p/a.txt", "red 254", "Rex")
    photos("p/a.jpg", first=red)
    caption(line)
    edited = "ohwx, A café 254. café, Rex"
    assert (text("p/a.txt"), saved()) == (
        (edited, []) if red == 254 else ("ohwx, A café 1. café, red 1", [edited])
    )
    assert text("p/a.CR3.txt") == "ohwx, A café 254. café, red 254"


def test_a_moved_photo_does_not_fetch_the_caption_of_the_next_of_its_stem(caption):
    photos("p/a.png", first=7)
    caption("p --sidecar txt")
    Path("p/a.png").rename("p/b.png")
    photos("p/a.jpg")
    caption("p --sidecar txt")
    assert (text("p/a.txt"), text("p/b.txt")) == ("A café 1.", "A café 7.")


@pytest.mark.parametrize(("culled", "kept", "red"), [("a.jpg", "a.CR3", 254), ("a.CR3", "a.jpg", 1)])
def test_culling_one_of_a_pair_leaves_the_other_its_own(caption, culled, kept, red):
    photos("p/a.jpg")
    raw("p/a.CR3")
    Path("p/a.xmp").write_bytes(LIGHTROOMS)
    line = "p --sidecar xmp --sidecar txt --keywords"
    caption(line)
    before = Path("p/a.jpg.xmp").read_bytes(), Path("p/a.xmp").read_bytes()
    Path("p", culled).unlink()
    caption(f"{line} --output out.jsonl")
    assert records("out.jsonl") == [(kept, f"A café {red}.")]
    assert (Path("p/a.jpg.xmp").read_bytes(), Path("p/a.xmp").read_bytes()) == before


@pytest.mark.parametrize("endings", [[".CR3.xmp"], [".CR3.xmp", ".xmp"]])
def test_each_editors_sidecar_follows_a_raw_file_under_the_name_that_it_reads(caption, model, endings):
    raw("p/a.CR3")
    for ending in endings:
        Path(f"p/a{ending}").write_bytes(Packet(b"").changed({EXPOSURE: [ending]}).content)
    caption("p --sidecar xmp")
    Path("p/a.CR3").rename("p/b.CR3")
    before = contents("p")
    settled(caption, model, "p --sidecar xmp")
    assert contents("p") == {f"b{name[1:]}": content for name, content in before.items()}


def test_a_renamed_pair_takes_its_sidecars_along(caption, model):
    photos("p/a.jpg")
    raw("p/a.CR3")
    Path("p/a.xmp").write_bytes(LIGHTROOMS)
    caption("p --sidecar xmp")
    for suffix in ("jpg", "CR3"):
        Path(f"p/a.{suffix}").rename(f"p/b.{suffix}")
    caption("p --sidecar xmp")
    assert (model.seen, sorted(contents("p"))) == ([], ["b.CR3", "b.jpg", "b.jpg.xmp", "b.xmp"])
    assert (text("p/b.xmp"), packet("p/b.xmp").text(EXPOSURE)) == ("A café 254.", "+0.70")


def test_a_dng_leaves_the_short_name_to_the_file_that_it_was_made_from(caption, model):
    raw("p/a.CR3")
    raw("p/a.dng", 9)
    assert settled(caption, model, "p --sidecar xmp") == ["a.CR3", "a.dng", "a.dng.xmp", "a.xmp"]


def test_a_live_photo_is_one_photo_and_other_videos_leave_a_stills_sidecar_alone(caption, model):
    pytest.importorskip("av")
    photos("p/a.HEIC", "p/a.MOV", "p/b.png", "p/b.mp4", "p/c.mov")
    assert walk(Path("p")).others == ["a.MOV"]
    found = settled(caption, model, "p --sidecar txt")
    sidecars = {name: text(f"p/{name}")[-2] for name in found if name.endswith("txt")}
    assert sidecars == {"a.txt": "1", "b.txt": "3", "b.mp4.txt": "4", "c.txt": "5"}


def test_a_damaged_raw_file_is_named_and_its_sidecar_is_left_alone(caption):
    raw("p/a.CR3")
    Path("p/a.CR3").write_bytes(Path("p/a.CR3").read_bytes()[:-9])
    Path("p/a.xmp").write_bytes(LIGHTROOMS)
    before = contents("p")
    err = caption("p --sidecar xmp", 1).err
    assert "p/a.CR3: the RAW file is damaged or truncated: 9 bytes are missing" in err
    assert contents("p") == before


def test_a_data_set_takes_the_still_of_a_pair():
    photos("p/a.JPG", "q/a.JPG")
    raw("p/a.dng")
    raw("q/a.dng")
    Path("p/a.txt").write_text("A fox.")
    Path("q/metadata.jsonl").write_text(json.dumps({"file_name": "a", "text": "A fox."}))
    for folder in "pq":
        assert [example.path.name for example in read_dataset(Path(folder)).examples] == ["a.JPG"]


def test_the_summary_names_the_extras_that_are_missing():
    Path("p").mkdir()
    for name in ("a.mp4", "b.MOV", "c.jxl"):
        Path("p", name).touch()
    script = """if True:
        import sys
        sys.modules["av"] = sys.modules["pillow_jxl"] = None
        import captioner
        print(captioner.caption_folder("p", output="out.jsonl"))
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith(
        '3 passed over (2 video, 1 JPEG XL); pip install ".[video]" reads video;'
        ' pip install ".[jxl]" reads JPEG XL\n'
    )


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
def test_darktable_imports_the_caption_from_the_name_that_lightroom_reads(caption):
    raw("p/a.dng")
    caption("p --sidecar xmp")
    assert sorted(contents("p")) == ["a.dng", "a.xmp"]
    assert ("A café 254.",) in imported_by_darktable("p")["a.dng"]["texts"]
