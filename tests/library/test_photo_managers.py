"""What a photographer has written, inside a photo or beside it, as photo managers will see it."""

import io
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
from library_helpers import contents, edit, photos, records, saved, text
from PIL import ExifTags, Image, PngImagePlugin

from captioner.io.files import cache_folder
from captioner.library.catalogue import FILE_NAME
from captioner.records.embedded import is_boilerplate, read_embedded
from captioner.records.packets import Packet
from captioner.records.properties import ALT_TEXT, CREATOR, DESCRIPTION, RATING

pytestmark = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")

IN_XMP = [
    "-XMP:Rating=5",
    "-XMP:Label=Red",
    "-XMP:Subject=Füchse",
    "-XMP:Creator=Ann",
    "-XMP:Rights=© Ann",
    "-XMP:Title=Dusk",
]
IN_IPTC = [
    "-IPTC:Keywords=Füchse",
    "-IPTC:By-line=Ann",
    "-IPTC:CopyrightNotice=© Ann",
    "-IPTC:ObjectName=Dusk",
]
IN_EXIF = [
    "-EXIF:Rating=5",
    "-XPKeywords=Füchse",
    "-EXIF:Artist=Ann",
    "-EXIF:Copyright=© Ann",
    "-XPTitle=Dusk",
]
BARE = Packet(b"").changed({DESCRIPTION: ["A café 1."], ALT_TEXT: ["A café 1."]}).content


def photo(name, *tags):
    """The fake model calls it "A café 1."."""
    Path(name).parent.mkdir(exist_ok=True)
    Image.new("RGB", (64, 48), (1, 1, 1)).save(name, lossless=True)
    if tags:
        subprocess.run(["exiftool", "-q", "-overwrite_original", *tags, name], check=True)


def tags(*paths):
    return json.loads(subprocess.check_output(["exiftool", "-j", *paths]))


def shown_by_immich(name):
    """It lays the sidecar over the file's own tags, and prefers ImageDescription."""
    own, sidecar = tags(name, f"{name}.xmp")
    return (own | sidecar).get("ImageDescription") or sidecar["Description"]


def imported_by_darktable(folder):
    """From the library that darktable-cli builds as it imports the photos."""
    settings = Path(f"darktable-{len(list(Path().glob('darktable-*')))}").absolute()
    core = [
        "--library",
        settings / "library.db",
        "--configdir",
        settings,
        "--cachedir",
        settings,
        "--disable-opencl",
    ]
    settings.mkdir()
    command = ["darktable-cli", folder, settings / "out.jpg", "--width", "8", "--core", *core]
    subprocess.run([*command, "--conf", "write_sidecar_files=never"], check=True, capture_output=True)
    queries = {
        "stars and place": "SELECT flags & 7, datetime_taken, latitude FROM images WHERE id = ?",
        "labels": "SELECT color FROM color_labels WHERE imgid = ?",
        "texts": "SELECT value FROM meta_data WHERE id = ?",
        "keywords": "SELECT name FROM tagged_images JOIN tags ON tagid = tags.id"
        " WHERE imgid = ? AND name NOT LIKE 'darktable%'",
    }
    with closing(sqlite3.connect(settings / "library.db")) as library:
        library.execute("ATTACH ? AS data", (str(settings / "data.db"),))
        return {
            name: {key: set(library.execute(query, (number,))) for key, query in queries.items()}
            for number, name in library.execute("SELECT id, filename FROM images").fetchall()
        }


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
def test_darktable_imports_all_that_it_did_before_and_the_caption(caption):
    shot = [
        "-DateTimeOriginal=2020:02:17 14:47:46",
        "-GPSLatitude=49.8",
        "-GPSLatitudeRef=N",
        "-GPSLongitude=9.9",
        "-GPSLongitudeRef=E",
    ]
    photo("p/xmp.jpg", *IN_XMP, *shot)
    photo("p/older.jpg", *IN_IPTC, "-IPTC:CodedCharacterSet=UTF8", "-EXIF:Rating=4")
    shutil.copy("p/xmp.jpg", "p/mended.jpg")
    before = imported_by_darktable("p")
    assert [each[0] for each in before["xmp.jpg"]["stars and place"]] == [5]
    assert (before["xmp.jpg"]["labels"], before["xmp.jpg"]["keywords"]) == ({(0,)}, {("Füchse",)})
    assert before["xmp.jpg"]["texts"] == {("Ann",), ("© Ann",), ("Dusk",)}
    Path("p/mended.jpg.xmp").write_bytes(BARE)
    caption("p --sidecar xmp")
    after = imported_by_darktable("p")
    for name, found in before.items():
        assert after[name].pop("texts") >= found.pop("texts") | {("A café 1.",)}
        assert after[name] == found


@pytest.mark.skipif(not shutil.which("darktable-cli"), reason="needs darktable")
def test_darktable_imports_our_keywords_beside_the_photographers(caption):
    photo("p/xmp.jpg", *IN_XMP, "-XMP:Subject=CAFÉ", "-XMP:Description=Opening night")
    photo("p/older.jpg", *IN_IPTC, "-IPTC:CodedCharacterSet=UTF8")
    filed = ["-XMP:Subject=Animals", "-XMP:Subject=Fox", "-XMP:HierarchicalSubject=Animals|Fox"]
    photo("p/exported.jpg", *filed)
    photo("p/filed.jpg", "-XMP:Rating=1")
    subprocess.run(["exiftool", "-q", *filed, "p/filed.jpg.xmp"], check=True)
    caption("p --sidecar xmp --keywords")
    found = imported_by_darktable("p")
    for name in ("exported.jpg", "filed.jpg"):
        assert found[name]["keywords"] == {("Animals|Fox",), ("café",), ("red 1",)}
    assert found["xmp.jpg"]["keywords"] == {("Füchse",), ("CAFÉ",), ("red 1",)}
    assert found["older.jpg"]["keywords"] == {("Füchse",), ("café",), ("red 1",)}
    assert ("Opening night",) in found["xmp.jpg"]["texts"]


def test_hierarchical_tags_stay_and_a_keyword_deleted_by_another_program_stays_deleted(caption):
    photos("p/a.jpg")
    fields = ["-Subject=Fox", "-HierarchicalSubject=Animals|Fox", "-TagsList=Animals/Fox", "-Description=Rex"]
    subprocess.run(["exiftool", "-q", *fields, "p/a.jpg.xmp"], check=True)
    caption("p --sidecar xmp --keywords")
    subprocess.run(["exiftool", "-q", "-overwrite_original", "-Subject-=café", "p/a.jpg.xmp"], check=True)
    caption("p --sidecar xmp --keywords")
    expected = {
        "HierarchicalSubject": ["Animals|Fox", "café", "red 1"],
        "TagsList": ["Animals/Fox", "café", "red 1"],
        "Subject": ["Fox", "red 1"],
        "Description": "Rex",
    }
    assert tags("p/a.jpg.xmp")[0].items() >= expected.items()


def test_a_new_sidecar_starts_from_the_photos_xmp_iptc_and_exif(caption):
    written = {
        "xmp.jpg": IN_XMP,
        "iptc.jpg": [*IN_IPTC, "-XMP:Rating=5"],
        "exif.jpg": IN_EXIF,
        "iptc.tif": [*IN_IPTC, "-XMP:Rating=5"],
    }
    written |= {f"xmp.{suffix}": IN_XMP for suffix in ("png", "webp", "avif", "heic", "tif")}
    for name, fields in written.items():
        photo(f"p/{name}", *fields)
    before = contents("p")
    caption("p --sidecar xmp")
    expected = {"Rating": 5, "Subject": "Füchse", "Creator": "Ann", "Rights": "© Ann", "Title": "Dusk"}
    for found in tags(*(f"p/{name}.xmp" for name in written)):
        assert found.items() >= expected.items()
        assert found["Description"].startswith("A café")
    assert contents("p").items() >= before.items()


def test_metadata_after_a_pngs_pixels_is_found():
    information = PngImagePlugin.PngInfo()
    information.add_itxt("XML:com.adobe.xmp", Packet(b"").changed({RATING: ["5"]}).content.decode())
    Image.new("RGB", (4, 4)).save("a.png", pnginfo=information)
    content = Path("a.png").read_bytes()
    start, end = content.index(b"iTXt") - 4, content.index(b"IDAT") - 4
    Path("a.png").write_bytes(content[:start] + content[end:-12] + content[start:end] + content[-12:])
    assert read_embedded("a.png").packet.text(RATING) == "5"


def test_an_exported_photos_edits_are_not_handed_back_to_darktable(caption):
    Path("p").mkdir()
    edits = b'darktable:history_end="10" xmlns:darktable="http://darktable.sf.net/" rdf:about'
    packet = Packet(b"").changed({RATING: ["5"]}).content.replace(b"rdf:about", edits)
    Image.new("RGB", (8, 8), "white").save("p/a.jpg", xmp=packet)
    caption("p --sidecar xmp")
    assert b"history_end" not in Path("p/a.jpg.xmp").read_bytes()
    assert tags("p/a.jpg.xmp")[0]["Rating"] == 5


def test_damaged_metadata_costs_only_itself(caption):
    Path("p").mkdir()
    exif = Image.Exif()
    exif[ExifTags.Base.Artist] = "Ann\x01"
    Image.new("RGB", (8, 8), "white").save("p/a.jpg", xmp=b"<broken", exif=exif)
    Image.new("RGB", (8, 8), "white").save("p/b.jpg", exif=b"Exif\0\0broken")
    caption("p --sidecar xmp")
    assert tags("p/a.jpg.xmp")[0]["Creator"].strip() == "Ann"


@pytest.mark.parametrize("field", ["XMP:Description", "IPTC:Caption-Abstract", "EXIF:ImageDescription"])
def test_a_photos_own_description_counts_as_done_until_it_is_overwritten(caption, model, field):
    photo("p/a.jpg", f"-{field}=Opening night")
    assert "0 captioned, 1 already done, 0 failed" in caption("p --sidecar xmp").err
    caption("p --sidecar xmp --output out.jsonl")
    assert (list(contents("p")), records("out.jsonl")) == (["a.jpg"], [("a.jpg", "Opening night")])
    for flags in ("--overwrite", "--output other.jsonl"):
        caption(f"p --sidecar xmp {flags}")
        assert shown_by_immich("p/a.jpg") == "A café 1."
    assert saved() == ["Opening night"]


def test_a_cameras_boilerplate_is_no_description_and_does_not_hide_ours(caption):
    photo("p/a.jpg", "-ImageDescription=OLYMPUS DIGITAL CAMERA         ")
    caption("p --sidecar xmp")
    assert shown_by_immich("p/a.jpg") == "A café 1."
    caption("p --sidecar xmp --overwrite --prefix New")
    assert (shown_by_immich("p/a.jpg"), saved()) == ("New 1.", [])


def test_boilerplate_is_told_from_short_descriptions():
    cameras = [
        "SONY DSC",
        "KONICA MINOLTA DIGITAL CAMERA",
        r"DCIM\100GOPRO\GOPR0042.JPG",
        "default",
        "dav",
        "   ",
        "<KENOX S630  / Samsung S630>",
    ]
    people = ["Rex", "My first digital camera", "Sony Center, Berlin", "1984", "❤️", "猫", "Dave"]
    assert [each for each in cameras + people if is_boilerplate(each)] == cameras


@pytest.mark.parametrize("name", ["fox.xmp", "fox.XMP"])
def test_the_sidecar_that_is_there_is_used(caption, model, name):
    photos("p/fox.jpg")
    Path("p", name).write_bytes(Packet(b"").changed({RATING: ["5"]}).content)
    for _ in range(2):
        caption("p --sidecar xmp")
    assert (model.seen, sorted(contents("p"))) == ([], sorted(["fox.jpg", name]))
    assert tags(f"p/{name}")[0].items() >= {"Rating": 5, "Description": "A café 1."}.items()


def test_photos_that_share_a_sidecar_each_get_a_copy_of_it(caption):
    photos("p/fox.jpg", "p/fox.png")
    shared = Packet(b"").changed({RATING: ["5"]}).content
    Path("p/fox.xmp").write_bytes(shared)
    caption("p --sidecar xmp")
    found = [(each["Rating"], each["Description"]) for each in tags("p/fox.jpg.xmp", "p/fox.png.xmp")]
    assert (found, Path("p/fox.xmp").read_bytes()) == ([(5, "A café 1."), (5, "A café 2.")], shared)


def test_a_bare_sidecar_that_hides_a_description_is_reported(caption):
    photo("p/a.jpg", "-XMP:Description=Opening night", "-XMP:Rating=5")
    Path("p/a.jpg.xmp").write_bytes(BARE)
    for _ in range(2):
        assert "has 'A café 1.' and p/a.jpg has 'Opening night'" in caption("p --sidecar xmp").err
    assert Path("p/a.jpg.xmp").read_bytes() == BARE


def test_a_rating_given_later_is_not_hidden_by_a_sidecar_that_is_only_ours(caption, model):
    photo("p/a.jpg")
    caption("p --sidecar xmp")
    photo("p/a.jpg", "-XMP:Rating=5")
    caption("p --sidecar xmp")
    (found,) = tags("p/a.jpg.xmp")
    assert (model.seen, found["Rating"], found["MachineWritten"]) == ([], 5, True)


def test_our_text_says_that_a_machine_wrote_it_until_a_person_corrects_it(caption):
    photo("p/a.jpg", "-ImageDescription=SONY DSC")
    caption("p --sidecar xmp")
    assert (
        tags("p/a.jpg.xmp")[0].items()
        >= {"CaptionWriter": "captioner (machine-generated)", "MachineWritten": True}.items()
    )
    subprocess.run(
        ["exiftool", "-q", "-overwrite_original", "-Description=Our Rex", "p/a.jpg.xmp"], check=True
    )
    caption("p --sidecar xmp")
    (found,) = tags("p/a.jpg.xmp")
    assert not found.keys() & {"CaptionWriter", "MachineWritten"}
    assert [found[key] for key in ("Description", "ImageDescription", "AltTextAccessibility")] == [
        "Our Rex"
    ] * 3


def test_the_mark_tells_our_text_where_the_catalogue_cannot(caption):
    photos("p/a.jpg", "p/b.jpg")
    caption("p --sidecar xmp")
    edit("p/b.jpg.xmp", "A café 2.", "Our Rex")
    (cache_folder() / FILE_NAME).unlink()
    caption("p --sidecar xmp --overwrite --prefix New")
    assert (text("p/a.jpg.xmp"), saved()) == ("New 1.", ["Our Rex"])


def test_the_copy_follows_the_photo_until_someone_edits_the_sidecar(caption, model):
    def after(*changes, file="p/a.jpg"):
        subprocess.run(["exiftool", "-q", "-overwrite_original", *changes, file], check=True)
        caption("p --sidecar xmp")
        (found,) = tags("p/a.jpg.xmp")
        return found["Rating"], found["Subject"], found["Description"]

    photo("p/a.jpg", "-Rating=5", "-Subject=Fox")
    caption("p --sidecar xmp")
    assert after("-Rating=2") == (2, "Fox", "A café 1.")
    assert after("-all=") == (2, "Fox", "A café 1.")
    assert after("-Rating=3", file="p/a.jpg.xmp") == (3, "Fox", "A café 1.")
    assert after("-Rating=1", "-Subject=Hen") == (3, "Fox", "A café 1.")
    assert model.seen == []


def test_another_photo_does_not_inherit_the_old_ones_fields(caption):
    photo("p/a.jpg", "-Rating=5", "-Subject=Fox")
    caption("p --sidecar xmp")
    photos("p/a.jpg", first=7)
    caption("p --sidecar xmp")
    (found,) = tags("p/a.jpg.xmp")
    assert (found["Description"], found.keys() & {"Rating", "Subject"}) == ("A café 7.", set())


@pytest.mark.parametrize("after_pixels", [False, True])
def test_a_pngs_own_text_is_read(after_pixels):
    Image.new("RGB", (8, 6)).save("a.png")
    content, chunks = Path("a.png").read_bytes(), io.BytesIO()
    for keyword in (b"Description\0Opening night", b"Author\0Ren\xe9e"):
        PngImagePlugin.putchunk(chunks, b"tEXt", keyword)
    place = content.index(b"IEND" if after_pixels else b"IDAT") - 4
    Path("a.png").write_bytes(content[:place] + chunks.getvalue() + content[place:])
    found = read_embedded("a.png")
    assert (found.description, found.packet.text(CREATOR)) == ("Opening night", "Renée")
