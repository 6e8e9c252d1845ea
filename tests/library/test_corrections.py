"""People edit what we wrote, and write captions of their own."""

import csv
import json
import unicodedata
from pathlib import Path

import pytest
from library_helpers import contents, edit, photos, records, saved, text

from captioner.datasets import read_dataset
from captioner.errors import CaptionerError
from captioner.evaluation import evaluate
from captioner.io.files import cache_folder
from captioner.library.catalogue import FILE_NAME
from captioner.records import read_records

every_output = pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.json", "out.txt"])
every_sidecar = pytest.mark.parametrize(("kind", "file"), [("txt", "p/a.txt"), ("xmp", "p/a.jpg.xmp")])


def texts(output):
    return {record.name: record.text for record in read_records(Path(output))}


def rows(path):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def end_with(output, last_line):
    kept = Path(output).read_bytes().splitlines(keepends=True)[:-1]
    Path(output).write_bytes(b"".join(kept) + last_line.encode())


def trained_on(folder):
    return {example.name: example.captions for example in read_dataset(folder).examples}


@pytest.mark.parametrize("remembered", [True, False])
@pytest.mark.parametrize(
    ("output", "last_line", "expected"),
    [
        ("out.csv", "b.jpg,Second by hand.,,", "Second by hand."),
        ("out.csv", "b.jpg,Second by hand,0.6,FALSCH", "Second by hand"),
        ("out.csv", '"b.jpg","Second by hand"', "Second by hand"),
        ("out.txt", "b.jpg\tSecond by hand", "Second by hand"),
        ("out.txt", "b.jpg\t草地上的狗", "草地上的狗"),
        ("out.txt", "b.jpg\tA café", "A café"),
        ("out.jsonl", '{"file_name": "b.jpg", "text": "Second"}', "Second"),
    ],
)
def test_a_last_line_by_hand_stays_without_its_line_end(
    caption, model, output, last_line, expected, remembered
):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output}")
    end_with(output, last_line)
    if not remembered:
        (cache_folder() / FILE_NAME).unlink()
    photos("p/c.jpg", first=3)
    caption(f"p --output {output}")
    assert (model.seen, texts(output)) == (
        ["c.jpg"],
        {"a.jpg": "A café 1.", "b.jpg": expected, "c.jpg": "A café 3."},
    )


@pytest.mark.parametrize(
    ("output", "last_line"),
    [
        ("out.jsonl", '{"file_name": "b.jpg", "text": "Our "Rex", "confidence": 0.6, "unsure": false}'),
        ("out.jsonl", '{"file_name": "b.jpg", "text": "Our Rex", "confidence": 0.6'),
        ("out.csv", '"b.jpg","Our "Rex",0.6,"false"'),
        ("out.csv", 'b.jpg,"Our Rex'),
        ("out.csv", "b.jpg,Our Rex,0.6,perhaps"),
        ("out.txt", "b.jpg Our Rex"),
    ],
)
def test_a_last_line_that_a_person_broke_is_named_and_left(caption, output, last_line):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output}")
    end_with(output, last_line)
    before = contents(".")
    assert f"line {3 if 'csv' in output else 2}" in caption(f"p --output {output}", 2).err
    assert contents(".") == before


@every_output
def test_a_file_cut_at_any_byte_is_finished_as_if_unbroken(caption, monkeypatch, output):
    monkeypatch.setattr("os.fsync", lambda _: None)
    photos("p/=\udcff.png", 'p/é"\n.jpg', first=0)
    line, path = f"p --output p/{output} --n-best 2", Path("p", output)
    with monkeypatch.context() as cut_short:  # the run that wrote the lines never came to note that it had
        cut_short.setattr("captioner.library.keeper.Keeper.flush", lambda *_, **__: None)
        cut_short.setattr("captioner.library.history.History.last_text", lambda *_: "")
        caption(line)
        whole = path.read_bytes()
        for length in range(len(whole)) if output == "out.txt" else range(0, len(whole), 3):
            path.write_bytes(whole[:length] + b"\0" * (length % 4))
            caption(line)
            assert path.read_bytes() == whole, whole[:length]
    assert saved() == []


@pytest.mark.parametrize("output", ["out.csv", "out.jsonl", "out.json"])
def test_a_cut_line_that_nothing_vouches_for_is_saved_before_it_goes(caption, output):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output}")
    whole = Path(output).read_bytes()
    Path(output).write_bytes(whole[: whole.rindex(b" 2.")])
    (cache_folder() / FILE_NAME).unlink()
    caption(f"p --output {output}")
    assert Path(output).read_bytes() == whole
    assert [each[-6:] for each in saved()] == ["A café"]


@every_output
@every_sidecar
def test_a_correction_wins_in_either_direction(caption, model, output, kind, file):
    photos("p/a.jpg", "p/b.jpg")
    line = f"p --output {output} --sidecar {kind}"
    caption(line)
    for edited, old, new in [(output, "A café 1.", "Our Rex"), (file, "Our Rex", "Rex at home")]:
        edit(edited, old, new)
        assert "2 already done (1 updated)" in caption(line).err
        assert (model.seen, text(file), texts(output)) == ([], new, {"a.jpg": new, "b.jpg": "A café 2."})
    assert saved() == ["Our Rex"]


def test_a_correction_reaches_a_sidecar_that_was_left_out_of_the_next_run(caption):
    photos("p/a.jpg")
    caption("p --output out.csv --sidecar txt")
    for old, new in [("A café 1.", "One"), ("One", "Two")]:
        edit("out.csv", old, new)
        caption("p --output out.csv")
        assert text("p/a.txt") == old
        caption("p --output out.csv --sidecar txt")
        assert text("p/a.txt") == new


@every_sidecar
def test_two_corrections_are_reported_and_kept_until_one_goes(caption, kind, file):
    photos("p/a.jpg")
    line = f"p --output out.csv --sidecar {kind}"
    caption(line)
    edit("out.csv", "A café 1.", "Our Rex")
    edit(file, "A café 1.", "Her Fido")
    for _ in range(2):
        err = caption(line).err
        assert f"out.csv has 'Our Rex' and {file} has 'Her Fido'" in err
        assert "1 with different texts by people" in err
        assert (texts("out.csv"), text(file)) == ({"a.jpg": "Our Rex"}, "Her Fido")
    Path(file).unlink()
    assert "different" not in caption(line).err
    assert text(file) == "Our Rex"


def test_our_old_text_coming_back_does_not_beat_a_correction(caption):
    photos("p/a.jpg")
    caption("p --output out.csv --sidecar txt")
    still_open = Path("out.csv").read_bytes()
    Path("p/a.txt").write_text("Our Rex")
    caption("p --output out.csv --sidecar txt")
    Path("out.csv").write_bytes(still_open)
    caption("p --output out.csv --sidecar txt")
    assert (texts("out.csv"), text("p/a.txt")) == ({"a.jpg": "Our Rex"}, "Our Rex")


def test_overwriting_keeps_other_columns_and_the_order(caption):
    photos("p/a.jpg", "p/b.jpg")
    Path("out.csv").write_text(
        "Who,file_name,text,confidence,unsure,Who\nAnn,b.jpg,Mine,,,Bo\nCy,a.jpg,,,,\n"
    )
    Path("out.jsonl").write_text('{"file_name": "a.jpg", "tags": [1], "text": "Too", "confidence": null}\n')
    caption("p --output out.csv --overwrite")
    caption("p/a.jpg --output out.jsonl --overwrite")
    assert list(csv.reader(Path("out.csv").read_text("utf-8").splitlines()))[1:] == [
        ["Ann", "b.jpg", "A café 2.", "0.625", "false", "Bo"],
        ["Cy", "a.jpg", "A café 1.", "0.625", "false", ""],
    ]
    assert json.loads(Path("out.jsonl").read_bytes())["tags"] == [1]
    assert saved() == ["Mine", "Too"]


def test_overwriting_saves_all_text_but_our_own_and_says_where(caption):
    photos("p/a.jpg", "p/b.jpg", "p/trip.jpg")
    notes = "Day 1: W\udcfcrzburg\r\n\r\nDay 2: home"
    Path("p/trip.txt").write_bytes(notes.encode(errors="surrogateescape"))
    caption("p --sidecar txt --sidecar xmp")
    assert text("p/trip.jpg.xmp") == "A café 3."
    edit("p/a.jpg.xmp", "A café 1.", "Our Rex")
    err = caption("p --sidecar txt --sidecar xmp --overwrite --prefix New").err
    assert err.endswith("; 2 replaced texts saved in p/.captioner-replaced.jsonl\n")
    assert saved() == ["Our Rex", notes]
    assert [text(file) for file in ("p/a.jpg.xmp", "p/b.txt", "p/trip.txt")] == ["New 1.", "New 2.", "New 3."]


def test_text_that_cannot_be_saved_is_not_replaced(caption):
    photos("p/a.jpg")
    Path("p/a.txt").write_text("Mine")
    Path("p/.captioner-replaced.jsonl").mkdir()
    assert ".captioner-replaced.jsonl: " in caption("p --sidecar txt --overwrite", 1).err
    assert text("p/a.txt") == "Mine"


def test_overwriting_removes_our_sidecars_from_a_picture_that_is_now_unsure(caption):
    photos("p/ours.png", first=0)
    photos("p/theirs.png", first=0)
    line = "p --sidecar txt --sidecar xmp"
    caption(f"{line} --keep-unsure")
    Path("p/theirs.txt").write_text("A lens cap")
    caption(f"{line} --overwrite")
    assert sorted(contents("p")) == ["ours.png", "theirs.png", "theirs.txt"]
    assert text("p/theirs.txt") == "A lens cap"


def test_overwriting_a_record_leaves_a_sidecar_that_was_not_asked_for(caption):
    photos("p/a.jpg")
    Path("p/a.txt").write_text("A reference")
    for flags in ("--overwrite", "", "--sidecar txt"):
        caption(f"p --output out.jsonl {flags}")
        assert (records("out.jsonl"), text("p/a.txt")) == ([("a.jpg", "A café 1.")], "A reference")


def test_overwriting_leaves_one_of_a_photos_records_and_saves_the_others(caption):
    photos("p/a.jpg")
    Path("out.txt").write_text("a.jpg\tOne\na.jpg\tTwo\n")
    assert "1 photos have several records" in caption("p --output out.txt").err
    caption("p --output out.txt --overwrite")
    assert (Path("out.txt").read_text("utf-8"), sorted(saved())) == ("a.jpg\tA café 1.\n", ["One", "Two"])


@every_output
def test_a_corrected_unsure_record_gets_a_sidecar_and_is_trained_on(caption, output):
    photos("p/a.jpg", "p/b.jpg", first=0)
    photos("p/c.jpg", first=0)
    caption(f"p --output p/{output}")
    assert trained_on(f"p/{output}") == {"b.jpg": ("A café 1.",)}
    Path("p", output).write_bytes(Path("p", output).read_bytes().replace("A café 0.".encode(), b"Night", 1))
    expected = {"a.jpg": ("Night",), "b.jpg": ("A café 1.",)}
    assert trained_on(f"p/{output}") == expected
    caption(f"p --output p/{output} --sidecar txt")
    assert (text("p/a.txt"), Path("p/c.txt").exists()) == ("Night", False)
    assert [record.unsure for record in read_records(Path("p", output))] == [False, False, True]
    assert trained_on(f"p/{output}") == expected


@pytest.mark.parametrize(
    ("yes", "no"), [("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("ИСТИНА", "ЛОЖЬ"), ("1", "0")]
)
def test_a_spreadsheets_own_words_for_true_and_false_are_understood(caption, yes, no):
    photos("p/a.jpg", "p/b.jpg", first=0)
    caption("p --output p/out.csv")
    edit("p/out.csv", '"true"', yes)
    edit("p/out.csv", '"false"', no)
    caption("p --output p/out.csv --sidecar txt")
    assert [path.name for path in Path("p").glob("*.txt")] == ["b.txt"]
    assert list(trained_on("p/out.csv")) == ["b.jpg"]


def test_the_mark_itself_may_be_taken_off_or_put_on(caption):
    photos("p/a.jpg", "p/b.jpg", first=0)
    caption("p --output out.txt")
    Path("out.txt").write_text("a.jpg\tA café 0.\nb.jpg\t(unsure) A café 1.\n", "utf-8")
    caption("p --output out.txt --sidecar txt")
    assert [path.name for path in Path("p").glob("*.txt")] == ["a.txt"]


def test_a_persons_sidecar_serves_both_photos_with_its_stem(caption, model):
    photos("p/a.jpg", "p/a.webp")
    Path("p/a.txt").write_text("Our Rex")
    before = contents("p")
    caption("p --sidecar txt")
    assert (model.seen, contents("p")) == ([], before)
    assert trained_on("p") == {"a.jpg": ("Our Rex",), "a.webp": ("Our Rex",)}


def test_a_persons_sidecar_written_later_comes_before_ours_in_training(caption):
    photos("p/a.jpg", "p/a.webp")
    caption("p --sidecar txt")
    Path("p/a.txt").write_text("Our Rex")
    assert trained_on("p") == {"a.jpg": ("Our Rex",), "a.webp": ("Our Rex",)}
    (cache_folder() / FILE_NAME).unlink()
    assert trained_on("p") == {"a.jpg": ("A café 1.", "Our Rex"), "a.webp": ("A café 2.", "Our Rex")}


def test_our_sidecar_does_not_serve_a_later_photo_with_its_stem(caption):
    photos("p/a.jpg")
    caption("p --sidecar txt")
    photos("p/a.webp", first=2)
    caption("p --sidecar txt")
    assert trained_on("p") == {"a.jpg": ("A café 1.",), "a.webp": ("A café 2.",)}


@pytest.mark.parametrize("flags", ["", "--sidecar txt", "--sidecar xmp"])
def test_a_new_record_holds_a_persons_sidecar(caption, model, flags):
    photos("p/a.jpg", "p/b.jpg")
    Path("p/a.txt").write_text("Our Rex\n")
    assert "1 recorded with a person's text" in caption(f"p --output out.csv {flags}").err
    assert [(row["text"], row["confidence"]) for row in rows("out.csv")] == [
        ("Our Rex", ""),
        ("A café 2.", "0.625"),
    ]
    assert model.seen == ["b.jpg"]


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_is_the_same_however_it_is_stored(caption, model, on_disk, typed):
    name, other = (unicodedata.normalize(form, "Würzburg") for form in (on_disk, typed))
    photos(f"p/{name}.jpg", "p/b.jpg")
    caption("p --output out.csv")
    edit("out.csv", name, other)
    Path(f"p/{other}.txt").write_text("The bridge")
    for paths in ("p/b.jpg", "p"):
        assert "no longer" not in caption(f"{paths} --output out.csv --sidecar txt").err
    assert (model.seen, texts("out.csv")) == ([], {f"{other}.jpg": "The bridge", "b.jpg": "A café 2."})


@pytest.mark.parametrize("damage", ["deleted", "garbage", "zeroed", "unwritable"])
def test_without_the_catalogue_nothing_is_lost(caption, model, damage):
    photos("p/a.jpg", "p/b.jpg")
    line = "p --output out.csv --sidecar txt"
    caption(line)
    edit("out.csv", "A café 1.", "Our Rex")
    path = cache_folder() / FILE_NAME
    sound = path.read_bytes()
    path.unlink()
    if damage == "unwritable":
        path.mkdir()
    elif damage != "deleted":
        path.write_bytes(b"garbage" * 99 if damage == "garbage" else sound[:16384].ljust(len(sound), b"\0"))
    before = contents(".")
    err = caption(line).err
    assert (model.seen, contents(".")) == ([], before)
    assert "1 with different texts" in err
    assert err.count(FILE_NAME) == (damage != "deleted")
    caption(f"{line} --overwrite --prefix New")
    assert sorted(saved()) == ["A café 1.", "A café 2.", "Our Rex"]


@pytest.mark.parametrize("output", ["r.jsonl", "p/r.csv", "r.json"])
@pytest.mark.parametrize("references", ["A dog.", "A dog.\r\nA puppy.\r\n"])
def test_references_that_were_recorded_are_not_scored_against_themselves(caption, output, references):
    photos("p/a.jpg", "p/b.jpg")
    caption(f"p --output {output}")
    photos("p/c.jpg", first=3)
    for name in "abc":
        Path(f"p/{name}.txt").write_text(references)
    caption(f"p --output {output}")
    with pytest.raises(CaptionerError, match=r"c\.jpg it holds the references themselves.*--overwrite"):
        evaluate("p", results=output, meteor=False)
    caption(f"p --output {output} --overwrite")
    summary = evaluate("p", results=output, meteor=False)
    assert summary["Bleu_1"] == pytest.approx(1 / 3)
    assert not any("word for word" in note for note in summary["notes"])


@pytest.mark.parametrize("line", ["p --output r.txt", "p --output r.jsonl --sidecar txt --overwrite"])
def test_copies_that_carry_no_mark_get_a_note(caption, line):
    photos("p/a.jpg", "p/b.jpg")
    for name in "ab":
        Path(f"p/{name}.txt").write_text("A dog.\nA puppy.")
    caption(line)
    notes = evaluate("p", results=line.split()[2], meteor=False)["notes"]
    assert notes[0].startswith("2 of the 2 captions") and "word for word" in notes[0]


@pytest.mark.parametrize(
    ("output", "last_line"), [("out.txt", "b.jpg\tA café"), ("out.csv", '"b.jpg","A café 2."')]
)
def test_a_typed_line_stays_although_it_starts_what_the_model_said_elsewhere(caption, output, last_line):
    photos("p/a.jpg", "p/b.jpg")
    caption("p --output other.jsonl")
    caption(f"p/a.jpg --output {output}")
    typed = Path(output).read_bytes() + last_line.encode()
    Path(output).write_bytes(typed)
    caption(f"p --output {output}")
    assert Path(output).read_bytes() == typed + b"\n"
