"""Text sidecars as someone who prepares a training set shapes and corrects them."""

import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from library_helpers import contents, edit, forget, photos, records, saved, text
from PIL import Image

import captioner
from captioner.datasets import read_dataset
from captioner.records.template import Parts, Template

TRIGGER = "--template 'ohwx_d0g, {caption} {keywords}'"
COMMAND = f"p --sidecar txt --output out.jsonl {TRIGGER}"


@pytest.fixture(autouse=True)
def library():
    photos("p/a.jpg")


def test_it_shapes_text_sidecars_literally_and_nothing_else(caption):
    caption(f"{COMMAND} --sidecar caption --sidecar xmp")
    assert Path("p/a.txt").read_bytes() == "ohwx_d0g, A café 1. café, red 1\n".encode()
    assert text("p/a.caption") == text("p/a.txt")
    assert (text("p/a.jpg.xmp"), records("out.jsonl")) == ("A café 1.", [("a.jpg", "A café 1.")])
    assert b"red 1" not in Path("out.jsonl").read_bytes() + Path("p/a.jpg.xmp").read_bytes()


def test_the_terminal_shows_what_it_makes(caption):
    assert caption("p/a.jpg --template '{{x}}  {keywords}|{caption}'").out == "{x}  café, red 1|A café 1.\n"


def test_python_takes_it_too_and_training_reads_the_whole_line():
    photos("p/b.jpg", "p/c.jpg", first=2)
    captioner.caption_folder("p", sidecar="txt", template="sks {caption}")
    assert read_dataset("p").examples[0].captions == ("sks A café 1.",)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        *[(field, f"unknown field {field};") for field in ("{tags}", "{Caption}", "{}", "{caption.x}")],
        *[(field, f"unknown field {field};") for field in ("{caption!r}", "{caption:>9}", "{ caption }")],
        ("{caption", "unmatched brace"),
        ("{caption} }", "unmatched brace"),
        ("ohwx", "no field"),
        ("", "no field"),
        ("ohwx\n{caption}", "one line"),
    ],
)
def test_a_faulty_one_is_refused_before_anything_is_written(caption, template, cause):
    assert cause in caption(f"p --sidecar txt --template {shlex.quote(template)}", 2).err
    assert list(contents("p")) == ["a.jpg"]


@pytest.mark.parametrize("flags", ["--sidecar xmp", "--output out.jsonl", "--format jsonl"])
def test_one_that_would_shape_nothing_is_refused(caption, flags):
    assert "add --sidecar txt" in caption(f"p {flags} {TRIGGER}", 2).err


@pytest.mark.parametrize("template", ["ohwx, {caption} {keywords}", "{keywords}", "{keywords}, {caption}"])
def test_a_rerun_changes_nothing_even_without_the_catalogue(caption, model, template):
    command = f"p --sidecar txt --output out.jsonl --template '{template}'"
    caption(command)
    before = contents(".")
    for line in ("p --output out.jsonl", "p --sidecar txt", command):
        assert "different texts" not in caption(line).err
        assert (model.seen, contents(".")) == ([], before)
    forget()
    assert "1 already done, 0 failed, 0 passed over\n" in caption(command).err
    assert (model.seen, contents(".")) == ([], before)


def test_a_new_template_changes_our_sidecars_and_keeps_their_captions(caption, model):
    caption("p --sidecar txt --prefix Old")
    for template, expected, seen in [
        ("sks {caption}", "sks Old 1.", []),
        ("{keywords}", "café, red 1", ["a.jpg"]),
        ("{caption} ({keywords})", "Old 1. (café, red 1)", []),
        ("{caption}", "Old 1.", []),
    ]:
        assert "1 already done (1 updated)" in caption(f"p --sidecar txt --template '{template}'").err
        assert (text("p/a.txt"), model.seen, saved()) == (expected, seen, [])


def test_a_persons_own_sidecar_is_left_and_counted(caption):
    Path("p/a.txt").write_text("Our Rex")
    assert "1 with a person's sidecar, left without the template" in caption(COMMAND).err
    assert (text("p/a.txt"), records("out.jsonl")) == ("Our Rex", [("a.jpg", "Our Rex")])


def test_a_trigger_word_that_a_person_typed_is_not_doubled(caption):
    Path("p/a.txt").write_text("sks, Our Rex")
    caption("p --sidecar txt --sidecar caption --template 'sks, {caption}'")
    assert text("p/a.txt") == text("p/a.caption") == "sks, Our Rex"


@pytest.mark.parametrize(
    ("edited", "recorded"),
    [
        ("ohwx_d0g, Our Rex café, red 1", "Our Rex"),
        ("ohwx_d0g, A café 1. It rains. café, red 1", "A café 1. It rains."),
        ("ohwx_d0g, A café 1. cute, café, red 1", "A café 1."),
        ("ohwx_d0g, A café 1. red 1", "A café 1."),
        ("ohwx_d0g, A café 1.", "A café 1."),
        ("ohwx_d0g, Our Rex. red 1, cute", "Our Rex."),
        ("ohwx_d0g, Our Rex. At home", "Our Rex. At home"),
        ("Our Rex", "Our Rex"),
    ],
)
def test_an_edit_stays_and_only_its_caption_is_copied(caption, model, edited, recorded):
    caption(COMMAND)
    edit("p/a.txt", text("p/a.txt"), edited)
    caption(COMMAND)
    assert (text("p/a.txt"), records("out.jsonl"), model.seen) == (edited, [("a.jpg", recorded)], [])
    caption(f"{COMMAND} --overwrite")
    assert text("p/a.txt") == "ohwx_d0g, A café 1. café, red 1"
    assert edited in saved()


def test_a_corrected_record_is_shaped_with_the_keywords_as_they_were_left(caption, model):
    command = f"{COMMAND} --keywords"
    caption(command)
    edit("out.jsonl", '"café", ', '"cup", ')
    caption(command)
    assert text("p/a.txt") == "ohwx_d0g, A café 1. cup, red 1"
    edit("p/a.txt", "cup, ", "")
    for old, new in [("A café 1.", "Our Rex"), ("Our Rex", "Our Max")]:
        edit("out.jsonl", old, new)
        caption(command)
        assert (text("p/a.txt"), model.seen) == (f"ohwx_d0g, {new} red 1", [])


def test_edited_tags_are_no_caption_and_outlast_a_retouch_and_a_new_trigger(caption):
    caption("p --sidecar txt --output out.jsonl --template 'ohwx, {keywords}'")
    edit("p/a.txt", "café", "cute")
    Image.new("RGB", (4, 3), (1, 0, 0)).save("p/a.jpg", "PNG")
    caption("p --sidecar txt --output out.jsonl --template 'sks, {keywords}'")
    assert (text("p/a.txt"), records("out.jsonl")) == ("sks, cute, red 1", [("a.jpg", "A café 1.")])


def test_a_template_without_the_caption_does_not_displace_a_correction(caption):
    caption(f"p --sidecar txt {TRIGGER}")
    edit("p/a.txt", "A café 1.", "Our Rex")
    assert "left without the template" in caption("p --sidecar txt --template {keywords}").err
    caption("p --sidecar txt --template 'sks {caption}'")
    assert text("p/a.txt") == "sks Our Rex"


def test_a_correction_that_we_copied_is_shaped_later(caption):
    caption("p --sidecar txt --output out.jsonl")
    edit("out.jsonl", "A café 1.", "Our Rex")
    caption("p --sidecar txt --output out.jsonl")
    caption(COMMAND)
    assert (text("p/a.txt"), saved()) == ("ohwx_d0g, Our Rex café, red 1", [])


def test_a_shaped_sidecar_is_still_known_as_the_models(caption, model):
    caption(COMMAND)
    caption(f"{COMMAND} --overwrite --prefix New")
    Path("p/a.jpg").rename("p/b.jpg")
    caption(COMMAND)
    assert (text("p/b.txt"), model.seen) == ("ohwx_d0g, New 1. café, red 1", [])
    photos("p/b.jpg", "p/b.png", first=7)
    caption(COMMAND)
    assert [text("p/b.txt"), text("p/b.png.txt")] == [f"ohwx_d0g, A café {n}. café, red {n}" for n in (7, 8)]
    assert saved() == []


def test_an_unsure_photo_gets_no_sidecar_with_only_the_trigger(caption):
    photos("p/a.jpg", first=0)
    caption(COMMAND)
    assert list(contents("p")) == ["a.jpg"]


literals = st.text("x_,(.*\\{} ", max_size=4).map(lambda text: text.replace("{", "{{").replace("}", "}}"))
sentences = st.from_regex(r"[A-C][a-c{(]{0,3}( [a-c]{1,3}){0,2}\.", fullmatch=True)


@given(
    st.lists(literals, min_size=3, max_size=3),
    st.permutations(["{caption}", "{keywords}"]),
    sentences,
    sentences,
)
def test_a_corrected_caption_is_found_again_in_any_template(around, fields, old, new):
    template = Template(around[0] + fields[0] + around[1] + fields[1] + around[2])
    corrected = Parts(new, "dog, wet grass")
    line = " ".join(template.filled(corrected).split())
    assert template.read(line, [corrected._replace(caption=old)]) == corrected


def test_in_a_copy_of_the_folder_the_template_is_still_no_part_of_the_caption(caption, model):
    photos("p/a.jpg", "p/b.jpg")
    caption("p --sidecar txt --output p/out.jsonl --template 'ohwx, {caption} {keywords}'")
    shutil.copytree("p", "q")
    edit("q/b.txt", "A café 2.", "Our Rex.")
    caption("q --sidecar xmp --output q/out.jsonl")
    assert records("q/out.jsonl") == [("a.jpg", "A café 1."), ("b.jpg", "Our Rex.")]
    assert (text("q/a.jpg.xmp"), text("q/b.jpg.xmp")) == ("A café 1.", "Our Rex.")
    caption("q --sidecar txt --template 'sks, {caption} {keywords}'")
    assert (model.seen, text("q/a.txt")) == ([], "sks, A café 1. café, red 1")
