"""Keywords in records and in XMP. The fake model's are "café" and "red N"."""

import csv
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from library_helpers import contents, edit, forget, keywords, photos, saved, text, wait_for_clock
from PIL import Image

import captioner
from captioner.datasets import read_dataset
from captioner.records import Record, read_records, subjects
from captioner.records.formats import FORMATS
from captioner.records.packets import Packet
from captioner.records.properties import DESCRIPTION, HIERARCHY, KEYWORDS, RATING, TAGS_LIST
from captioner.records.sidecars import open_sidecar

OUTPUTS = ["p/out.jsonl", "p/out.csv", "p/out.json", "p/out.tsv"]
every_output = pytest.mark.parametrize("output", OUTPUTS)


@pytest.fixture(params=[*OUTPUTS, "p/a.jpg.xmp"])
def place(request):
    return request.param


@pytest.fixture
def flags(place):
    return "p --sidecar xmp" if place.endswith(".xmp") else f"p --output {place}"


def set_keywords(place, words):
    """As a person does, for the first photo."""
    path = Path(place)
    wait_for_clock()
    if path.suffix == ".xmp":
        path.write_bytes(Packet(path.read_bytes()).changed({KEYWORDS: words}).content)
    else:
        spell = (lambda each: json.dumps(each, ensure_ascii=False)) if "json" in path.suffix else ", ".join
        edit(path, spell(keywords(place)), spell(words))


def with_fields(name, fields, red=1):
    Path(name).parent.mkdir(exist_ok=True)
    Image.new("RGB", (8, 6), (red, 0, 0)).save(
        name, "WEBP", lossless=True, xmp=Packet(b"").changed(fields).content
    )


def test_the_terminal_shows_them_only_when_asked(caption, model):
    photos("p/a.jpg", "p/b.jpg")
    assert caption("p/a.jpg").out == "A café 1.\n"
    assert caption("p/a.jpg --keywords").out == "A café 1.\nkeywords: café, red 1\n"
    assert caption("p --keywords --n-best 2").out.startswith(
        "a.jpg\tA café 1.\tChoice 2.\tkeywords: café, red 1\n"
    )
    assert "keywords" not in caption("p --format jsonl").out
    record = model.caption("p/a.jpg", captioner.Options()).to_record("a.jpg", keywords=True)
    assert json.loads(caption("p/a.jpg --keywords --format jsonl").out) == record
    assert "only through --template" in caption("p --keywords --sidecar txt").err


def test_python_takes_the_same_argument():
    photos("p/a.jpg")
    captioner.caption_folder("p", sidecar="xmp")
    counts = captioner.caption_folder("p", sidecar="xmp", keywords=True)
    assert (counts.captioned, counts.given_keywords, keywords("p/a.jpg.xmp")) == (0, 1, ["café", "red 1"])


@every_output
def test_adding_them_later_gives_the_same_file_as_asking_at_once(caption, model, output):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output} --n-best 2 --keywords")
    at_once = Path(output).read_bytes()
    Path(output).unlink()
    caption(f"p --output {output} --n-best 2")
    later = caption(f"p --output {output} --n-best 2 --keywords --prefix Unused")
    assert "0 captioned, 2 already done (2 given keywords)" in later.err
    assert Path(output).read_bytes() == at_once


@pytest.mark.parametrize("remembered", [True, False])
def test_a_rerun_needs_no_model_and_changes_nothing(caption, model, flags, remembered):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"{flags} --keywords")
    before = contents("p")
    if not remembered:
        forget()
    for extra in ("--keywords", ""):
        caption(f"{flags} {extra}")
        assert (model.seen, contents("p")) == ([], before)


@pytest.mark.parametrize("left", [["red 1", "Rex"], []])
def test_a_deleted_keyword_stays_deleted(caption, model, place, flags, left):
    photos("p/a.jpg")
    caption(f"{flags} --keywords")
    set_keywords(place, left)
    caption(f"{flags} --keywords")
    assert (model.seen, keywords(place)) == ([], left)
    edit(place, "A café 1.", "Our Rex")
    caption(f"{flags} --keywords --sidecar txt")
    assert (model.seen, keywords(place), text("p/a.txt")) == ([], left, "Our Rex")


def test_a_deleted_keyword_does_not_come_back_by_way_of_another_file(caption):
    photos("p/a.jpg")
    caption("p --sidecar xmp --keywords")
    set_keywords("p/a.jpg.xmp", ["red 1"])
    forget()
    caption("p --sidecar xmp --output out.csv --keywords")
    assert keywords("p/a.jpg.xmp") == keywords("out.csv") == ["red 1"]
    Path("p/a.jpg.xmp").unlink()
    caption("p --sidecar xmp --output out.csv --keywords")
    assert keywords("p/a.jpg.xmp") == ["red 1"]


def test_overwriting_replaces_ours_and_keeps_a_persons(caption, model, place, flags):
    photos("p/a.jpg")
    caption(f"{flags} --keywords")
    set_keywords(place, ["café", "Rex", "Bar"])
    model.keywords = ("bar", "cup")
    caption(f"{flags} --overwrite")
    assert keywords(place) == ["café", "Rex", "Bar"]
    caption(f"{flags} --overwrite --keywords")
    assert keywords(place) == ["Rex", "Bar", "cup", "red 1"]
    model.keywords = ()
    caption(f"{flags} --overwrite --keywords")
    assert (keywords(place), saved()) == (["Rex", "Bar", "red 1"], [])


@pytest.mark.parametrize(("extra", "expected"), [("--keywords", ["café", "red 7"]), ("", [])])
def test_another_photo_does_not_inherit_ours(caption, place, flags, extra, expected):
    photos("p/a.jpg")
    caption(f"{flags} --keywords")
    photos("p/a.jpg", first=7)
    caption(f"{flags} {extra}")
    assert keywords(place) == expected
    caption(f"{flags} --keywords")
    assert keywords(place) == ["café", "red 7"]


def test_a_retouched_or_renamed_photo_keeps_them_as_they_were_left(caption, model, place, flags):
    photos("p/a.jpg")
    caption(f"{flags} --keywords")
    set_keywords(place, ["red 1"])
    Image.new("RGB", (4, 3), (1, 0, 0)).save("p/a.jpg", "PNG")
    caption(f"{flags} --keywords")
    Path("p/a.jpg").rename("p/b.jpg")
    caption(f"{flags} --keywords")
    assert (model.seen, keywords(place.replace("a.jpg", "b.jpg"), "b.jpg")) == ([], ["red 1"])


def test_an_unsure_photos_keywords_stay_in_its_record_until_it_is_vouched_for(caption):
    photos("p/a.jpg", first=0)
    command = "p --sidecar xmp --output out.jsonl --keywords"
    caption(command)
    assert (list(contents("p")), keywords("out.jsonl")) == (["a.jpg"], ["café", "red 0"])
    caption(f"{command} --keep-unsure")
    assert keywords("p/a.jpg.xmp") == ["café", "red 0"]
    caption(f"{command} --overwrite")
    assert list(contents("p")) == ["a.jpg"]
    edit("out.jsonl", "true", "false")
    caption(command)
    assert keywords("p/a.jpg.xmp") == ["café", "red 0"]


def test_a_described_photo_that_the_model_does_not_know_gets_none(caption, model):
    with_fields("p/a.jpg", {DESCRIPTION: ["Night"]}, red=0)
    assert "no keywords added" in caption("p --sidecar xmp --keywords").err
    caption("p --sidecar xmp --keywords")
    assert (model.seen, list(contents("p"))) == ([], ["a.jpg"])
    caption("p --sidecar xmp --keywords --keep-unsure")
    assert (text("p/a.jpg.xmp"), keywords("p/a.jpg.xmp")) == ("Night", ["café", "red 0"])


@pytest.mark.parametrize("others", [{}, {RATING: ["5"]}])
def test_a_sidecar_made_for_keywords_goes_on_showing_the_photos_description(caption, others):
    for description, red in [("Opening night", 1), ("Second night", 1), ("Third night", 1), ("A fox", 7)]:
        with_fields("p/a.jpg", {DESCRIPTION: [description]} | others, red)
        assert "different texts" not in caption("p --sidecar xmp --keywords").err
        assert (text("p/a.jpg.xmp"), keywords("p/a.jpg.xmp")) == (description, ["café", f"red {red}"])
        assert b"MachineWritten" not in Path("p/a.jpg.xmp").read_bytes()


def test_the_photos_own_keywords_are_followed_and_never_become_ours(caption, model):
    photos("p/a.jpg")
    caption("p --sidecar xmp --keywords")
    for own in (["Fox"], ["Hen", "café"]):
        with_fields("p/a.jpg", {KEYWORDS: own})
        caption("p --sidecar xmp --keywords")
        assert keywords("p/a.jpg.xmp") == list(dict.fromkeys([*own, "café", "red 1"]))
        assert list(subjects.present(open_sidecar("p/a.jpg.xmp").packet, HIERARCHY)) == keywords(
            "p/a.jpg.xmp"
        )
    model.keywords = ()
    caption("p --sidecar xmp --keywords --overwrite")
    assert keywords("p/a.jpg.xmp") == ["Hen", "café", "red 1"]


def test_a_first_list_in_a_persons_sidecar_does_not_hide_the_photos(caption):
    with_fields("p/a.jpg", {KEYWORDS: ["CAFÉ", "Fox"], HIERARCHY: ["Animals|Fox"]})
    Path("p/a.jpg.xmp").write_bytes(Packet(b"").changed({RATING: ["5"], DESCRIPTION: ["Ours"]}).content)
    caption("p --sidecar xmp --keywords")
    assert (text("p/a.jpg.xmp"), keywords("p/a.jpg.xmp")) == ("Ours", ["CAFÉ", "Fox", "red 1"])
    assert subjects.present(open_sidecar("p/a.jpg.xmp").packet, HIERARCHY) == ("Animals|Fox", "CAFÉ", "red 1")


@pytest.mark.parametrize("separator", ",;\t")
def test_a_spreadsheets_file_gains_the_column_and_keeps_its_own(caption, separator):
    photos("p/a.jpg", "p/b.jpg")
    lines = [
        "My list",
        "File Name|Text|Confidence|Unsure|Note",
        'a.jpg|Our Rex|"0,6"|FALSE|"two\nlines"',
        "||||",
    ]
    Path("p/out.csv").write_bytes("\r\n".join([*lines, "b.jpg|Fog"]).replace("|", separator).encode())
    caption("p --output p/out.csv --keywords")
    with Path("p/out.csv").open(encoding="utf-8", newline="") as file:
        assert list(csv.reader(file, delimiter=separator)) == [
            ["My list"],
            ["File Name", "Text", "Confidence", "Unsure", "Note", "keywords"],
            ["a.jpg", "Our Rex", "0,6", "FALSE", "two\nlines", "café, red 1"],
            [""] * 5,
            ["b.jpg", "Fog", "", "", "", "café, red 2"],
        ]


def test_a_persons_own_column_is_added_to_and_a_deleted_column_is_filled_again(caption):
    photos("p/a.jpg")
    caption("p --output out.csv")
    plain = Path("out.csv").read_bytes()
    edit("out.csv", "unsure", "unsure,Keywords")
    edit("out.csv", '"false"', '"false",Rex; Café')
    caption("p --output out.csv --keywords")
    assert keywords("out.csv") == ["Rex", "Café", "red 1"]
    Path("out.csv").write_bytes(plain)
    caption("p --output out.csv --keywords")
    assert keywords("out.csv") == ["café", "red 1"]


@pytest.mark.parametrize("typed", ['[" Rex ", "", null, "red 1"]', '"Rex; red 1,"'])
def test_a_list_typed_loosely_in_json_reaches_the_sidecars_clean(caption, typed):
    photos("p/a.jpg")
    caption("p --output out.jsonl --keywords")
    edit("out.jsonl", '["café", "red 1"]', typed)
    caption("p --output out.jsonl --keywords --sidecar xmp --sidecar txt --template '{caption} {keywords}'")
    assert (keywords("p/a.jpg.xmp"), text("p/a.txt")) == (["Rex", "red 1"], "A café 1. Rex, red 1")


def test_a_cell_of_keywords_is_never_a_formula(caption, model):
    photos("p/a.jpg")
    model.keywords = ("=1+1",)
    caption("p --output out.csv --keywords")
    assert b'"\'=1+1, red 1"' in Path("out.csv").read_bytes()
    assert keywords("out.csv") == ["=1+1", "red 1"]


@every_output
def test_data_sets_and_results_read_the_caption_alone(caption, output):
    photos("p/a.jpg", "p/b.jpg", "p/c.jpg")
    photos("p/d.jpg", first=0)
    caption(f"p --output {output} --keywords")
    captions = [(f"A café {red}.",) for red in (1, 2, 3, 0)]
    assert [record.captions for record in read_records(Path(output))] == captions
    assert [example.captions for example in read_dataset(output).examples] == captions[:3]


# Only the catalogue can tell that a line of plain text has been cut.
@pytest.mark.parametrize(
    ("output", "remembered"), [*((each, True) for each in OUTPUTS), *((each, False) for each in OUTPUTS[:3])]
)
def test_a_file_cut_within_its_keywords_is_finished(caption, monkeypatch, output, remembered):
    monkeypatch.setattr("os.fsync", lambda _: None)
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output} --keywords")
    whole = Path(output).read_bytes()
    for inside in (b"af\xc3", b"re"):
        Path(output).write_bytes(whole[: whole.rindex(inside, 0, whole.rindex(b"red 2") + 2) + len(inside)])
        if not remembered:
            forget()
        caption(f"p --output {output} --keywords")
        assert Path(output).read_bytes() == whole


def test_a_last_keyword_deleted_in_an_editor_that_ends_no_line_is_not_a_cut(caption):
    photos("p/a.jpg")
    caption("p --output out.tsv --keywords")
    edit("out.tsv", ", red 1\n", "")
    caption("p --output out.tsv --keywords")
    assert keywords("out.tsv") == ["café"]


words = st.lists(st.text("aAéÉß<&\"'=-猫 ", min_size=1, max_size=3).map(str.strip).filter(bool), max_size=5)


@given(theirs=words, first=words, second=words)
def test_whatever_we_add_and_take_away_a_persons_keywords_stay(theirs, first, second):
    packet = Packet(b"").changed({KEYWORDS: theirs})
    for ours in (first, second, []):
        packet = subjects.with_keywords(packet, ours)
        found = list(subjects.present(packet))
        new = [word.casefold() for word in found[len(theirs) :]]
        assert found[: len(theirs)] == theirs
        assert sorted(new) == sorted({*map(str.casefold, ours)} - {*map(str.casefold, theirs)})
    assert packet.names() <= {KEYWORDS.name, HIERARCHY.name}
    assert {*subjects.present(packet, HIERARCHY)} <= {*theirs}


@pytest.mark.parametrize(("tree", "separator"), [(HIERARCHY, "|"), (TAGS_LIST, "/")])
@given(paths=st.lists(words.filter(bool), min_size=1, max_size=3), theirs=words, first=words, second=words)
def test_a_persons_hierarchy_stays_and_ours_come_and_go_at_its_top(
    tree, separator, paths, theirs, first, second
):
    entries = tuple(map(separator.join, paths))
    packet = Packet(b"").changed({tree: entries, KEYWORDS: theirs})
    for new in (first, second, []):
        packet = subjects.with_keywords(packet, new)
        assert subjects.present(packet, tree) == entries + (subjects.added(packet) or ())


def test_a_keyword_of_ours_that_a_person_has_filed_is_theirs():
    packet = subjects.with_keywords(Packet(b""), ["fox", "snow"])
    packet = packet.changed({HIERARCHY: ["Animals|fox", "snow"], KEYWORDS: ["Animals", "fox", "snow"]})
    packet = subjects.with_keywords(packet, ["dog"])
    assert subjects.present(packet) == ("Animals", "fox", "dog")
    assert subjects.present(packet, HIERARCHY) == ("Animals|fox", "dog")


@pytest.mark.parametrize("format", FORMATS)
@given(first=words, second=words)
def test_any_keywords_read_back_and_outlast_a_correction(format, first, second):
    layout = FORMATS[format](keywords=True)
    record = Record("a.jpg", None, ("A dog.",), confidence=0.5, keywords=tuple(first))
    line = layout.line(record)
    revised = layout.revised(layout.with_keywords(line, tuple(second)), record._replace(captions=("Rex",)))
    for each, expected in [(line, ("A dog.", tuple(first))), (revised, ("Rex", tuple(second)))]:
        content = f"{layout.head}{each}\n{layout.tail}".removeprefix("\ufeff")
        ((_, _, read),) = layout.read(content.splitlines(keepends=True))
        assert (read.text, read.keywords) == expected
