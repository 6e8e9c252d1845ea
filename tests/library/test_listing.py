import os

from PIL import Image

from captioner.library.listing import walk


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def test_photos_are_found_in_order_and_junk_is_not(tmp_path):
    photos = ["B.JPG", "a b.v2.HeIc", "sub/a.NEF", "sub/deep/猫.png", "z.jpg/inside.webp"]
    junk = [
        ".hidden.jpg",
        "._B.JPG",
        ".git/a.jpg",
        "__MACOSX/a.jpg",
        "sub/@eaDir/a.jpg",
        "B.JPG.attention.jpg",
    ]
    make(tmp_path, *reversed(photos), *junk, "B.txt", "B.JPG.xmp", "notes.txt", "a b.v2.MOV")
    listing = walk(tmp_path)
    assert listing.photos == photos
    assert listing.others == ["a b.v2.MOV", "notes.txt"]


def test_content_decides_where_the_extension_says_nothing(tmp_path):
    formats = {
        "download": "JPEG",
        "scan.2019": "PNG",
        "a.jpg_original": "JPEG",
        "a.xyz": "TIFF",
    }
    for name, format in formats.items():
        Image.new("RGB", (4, 4)).save(tmp_path / name, format)
    (tmp_path / "cars").write_text("BMW and others are not bitmaps")
    os.mkfifo(tmp_path / "pipe")
    assert walk(tmp_path).photos == ["download", "scan.2019"]


def test_links_are_followed_but_never_round_a_loop_or_twice(tmp_path):
    make(tmp_path, "library/real/a.jpg", "elsewhere/b.jpg", "private/c.jpg")
    links = {
        "alias": "real",
        "real/back": "..",
        "up": "..",
        "out": "../elsewhere",
        "self": "self",
        "dead.jpg": "gone",
    }
    for name, target in links.items():
        (tmp_path / "library" / name).symlink_to(target)
    assert walk(tmp_path / "library").photos == ["dead.jpg", "out/b.jpg", "real/a.jpg"]


def test_a_folder_that_cannot_be_listed_is_reported(tmp_path, monkeypatch):
    make(tmp_path, "locked/a.jpg", "open/b.jpg")
    scandir = os.scandir

    def refusing(folder):
        if str(folder).endswith("locked"):
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    listing = walk(tmp_path)
    assert listing.photos == ["open/b.jpg"]
    assert [str(failure) for failure in listing.failures] == [f"{tmp_path}/locked: Permission denied"]
