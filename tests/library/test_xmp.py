import json
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.records import xmp
from captioner.records.packets import RDF, Packet
from captioner.records.properties import ALT_TEXT, DESCRIPTION
from captioner.records.text import one_line

TEXT = "A café with <b>fish</b> & 'chips'."


def has_description(content):
    return bool(xmp.caption(Packet(content)))


def with_caption(content, text, overwrite):
    flags = {"by_machine": True, "replace_all": overwrite, "image_description": False}
    return xmp.with_caption(Packet(content), text, **flags)[0].content


def packet(description):
    return f'<r:RDF xmlns:r="{RDF}" xmlns:d="{DESCRIPTION[1]}" xmlns:o="other">{description}</r:RDF>'.encode()


def texts(content, field):
    path = f"{{{RDF}}}Description/{{{field[1]}}}{field[2]}/{{{RDF}}}Alt/{{{RDF}}}li"
    root = next(ElementTree.fromstring(content).iter(f"{{{RDF}}}RDF"))
    return [(*item.attrib.values(), item.text) for item in root.findall(path)]


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_exiftool_finds_the_caption_and_all_that_real_files_held(shared, tmp_path):
    originals = sorted((shared / "formats").glob("*.xmp"))
    for path in originals:
        (tmp_path / path.name).write_bytes(with_caption(path.read_bytes(), TEXT, overwrite=True))
    (tmp_path / "new.xmp").write_bytes(with_caption(b"", TEXT, overwrite=False))
    paths = [*originals, *sorted(tmp_path.iterdir())]
    found = json.loads(
        subprocess.check_output(["exiftool", "-j", "-G1", "-struct", "-XMP:all", "-Warning", *paths])
    )
    ours = {"XMP-dc:Description": TEXT, "XMP-iptcCore:AltTextAccessibility": TEXT, "SourceFile": ""}
    ours |= {"XMP-photoshop:CaptionWriter": xmp.WRITER, "XMP-captioner:MachineWritten": True}
    assert len(originals) == 3
    for before, after in zip([*found[:3], {}], found[3:], strict=True):
        del after["XMP-captioner:TextDigest"]
        hiding = {key: TEXT for key in before if key == "XMP-tiff:ImageDescription"}
        assert after | {"SourceFile": ""} == before | ours | hiding


def test_real_files_descriptions_are_seen(shared):
    described = [
        path.stem for path in (shared / "formats").glob("*.xmp") if has_description(path.read_bytes())
    ]
    assert described == ["digikam"]


def test_every_other_byte_stays():
    before = packet('<!-- note --><r:Description r:about="uuid:1" o:lines="a&#xA;b > c"/>')
    after = with_caption(before, TEXT, overwrite=False)
    assert after.startswith(before.removesuffix(b"</r:RDF>"))
    assert after.count(b'about="uuid:1"') == 2


@pytest.mark.parametrize(
    ("description", "described"),
    [
        ("<r:Description/>", False),
        ("<r:Description><d:description/></r:Description>", False),
        (
            "<r:Description><d:description><r:Alt><r:li> </r:li></r:Alt></d:description></r:Description>",
            False,
        ),
        ("<r:Description><o:part><d:description>Of a part</d:description></o:part></r:Description>", False),
        ("<r:Description><d:description>Old</d:description></r:Description>", True),
        ("""<r:Description o:a=' d:description="x"' xmlns:e="e" d:description="Old" o:b="2"/>""", True),
    ],
)
def test_every_way_to_hold_a_description_ends_as_one(description, described):
    assert has_description(packet(description)) == described
    after = with_caption(packet(description), TEXT, overwrite=described)
    assert texts(after, DESCRIPTION) == texts(after, ALT_TEXT) == [("x-default", TEXT)]
    assert b"Old" not in after
    assert with_caption(after, TEXT, overwrite=True) == after


def test_other_languages_and_existing_alt_text_are_kept():
    items = '<r:li xml:lang="x-default">Old</r:li><r:li xml:lang="de">Füße &amp; Hände</r:li>'
    before = packet(f"<r:Description><d:description><r:Alt>{items}</r:Alt></d:description></r:Description>")
    after = with_caption(before, TEXT, overwrite=True)
    assert texts(after, DESCRIPTION) == [("x-default", TEXT), ("de", "Füße & Hände")]
    mine = Packet(b"").changed({ALT_TEXT: [TEXT]}).content
    after = with_caption(mine, "New.", overwrite=False)
    assert (texts(after, DESCRIPTION), texts(after, ALT_TEXT)) == (
        [("x-default", "New.")],
        [("x-default", TEXT)],
    )


@given(st.text(st.characters(exclude_characters="\ufffe\uffff")))
def test_any_text_stays_text(text):
    line = one_line(f"A {text}")
    assert texts(with_caption(b"", line, overwrite=False), DESCRIPTION) == [("x-default", line)]


@pytest.mark.parametrize(
    "content",
    [
        b"notes",
        b"<html/>",
        packet("")[:-3],
        b'<!DOCTYPE x [<!ENTITY a "b">]>' + packet(""),
        packet("").decode().encode("utf-16"),
    ],
)
def test_what_is_not_xmp_is_refused(content):
    with pytest.raises(ValueError, match=r"\w"):
        with_caption(content, TEXT, overwrite=True)
