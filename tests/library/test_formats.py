import csv
import io
import json
import os

import pytest
from fake_captioner import make_caption
from hypothesis import given
from hypothesis import strategies as st
from library_helpers import photos

from captioner.errors import CaptionerError, UsageError
from captioner.records import Record, formats
from captioner.records.formats import FORMATS
from captioner.records.output import OutputFile

DOG = make_caption("A dog.")
RESULTS = [
    ('é "1",\n\t.jpg', make_caption("A café.", alternatives=["A bar."])),
    (os.fsdecode(b"=\xff.png"), make_caption("A wall.", unsure=True, alternatives=["A floor."])),
]
every_format = pytest.mark.parametrize("format", FORMATS)


def render(format, results):
    return formats.render(format, [Record.of(*result) for result in results])


def put(output, name, caption):
    record = Record.of(name, caption)
    output.put(output.layout.key(name), output.layout.line(record), record)


def complete(path, format, results, overwrite=False):
    """Write what the file lacks, as the command does, and return the records that it had."""
    layout = FORMATS[format](1 + len(results[0][1].alternatives))
    with OutputFile(layout, path) as output:
        output.check(name for name, _ in results)
        known = list(output.records.values())
        for name, caption in results:
            if overwrite or layout.key(name) not in output.records:
                put(output, name, caption)
        output.finish()
    return known


def rows(content, **dialect):
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), **dialect))


def test_jsonl_keeps_names_exactly_and_holds_the_alternatives():
    first, second = map(json.loads, render("jsonl", RESULTS).decode().splitlines())
    assert first == {
        "file_name": RESULTS[0][0],
        "text": "A café.",
        "confidence": 0.625,
        "unsure": False,
        "alternatives": [{"text": "A bar.", "confidence": 0.625}],
    }
    assert (os.fsencode(second["file_name"]), second["unsure"]) == (b"=\xff.png", True)


def test_text_is_one_line_a_photo_and_marks_the_unsure():
    assert render("text", RESULTS).decode().splitlines() == [
        'é "1",\\u000a\\u0009.jpg\tA café.\tA bar.',
        "=\\udcff.png\t(unsure) A wall.\tA floor.",
    ]


def test_csv_is_marked_as_utf8_and_has_a_column_for_each_alternative():
    content = render("csv", RESULTS)
    assert content.startswith(b"\xef\xbb\xbffile_name,text,confidence,text_2,confidence_2,unsure\n")
    assert list(rows(content)[0].values()) == [RESULTS[0][0], "A café.", "0.625", "A bar.", "0.625", "false"]


@pytest.mark.parametrize("cell", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r1", "'=1"])
def test_no_csv_cell_starts_like_a_formula(cell):
    (row,) = rows(render("csv", [(cell, make_caption(cell, alternatives=[cell]))]))
    assert row["file_name"] == row["text"] == row["text_2"] == f"'{cell}"


def test_coco_loads_in_pycocotools_with_cocos_ids(tmp_path):
    truth = pytest.importorskip("pycocotools.coco").COCO()
    truth.dataset = {"info": {}, "images": [{"id": 42}, {"id": 139}]}
    truth.createIndex()
    names = ["val2014/COCO_val2014_000000000042.jpg", "000000000139.jpg"]
    (tmp_path / "results.json").write_bytes(render("coco", [(name, DOG) for name in names]))
    loaded = truth.loadRes(str(tmp_path / "results.json"))
    assert {key: found[0]["caption"] for key, found in loaded.imgToAnns.items()} == {
        42: "A dog.",
        139: "A dog.",
    }


def test_coco_ids_never_repeat_even_across_runs(tmp_path):
    results = [(name, DOG) for name in ["a/000000000139.jpg", "b/000000000139.jpg", "a.jpg", "a.png"]]
    complete(tmp_path / "out", "coco", results[:1])
    complete(tmp_path / "out", "coco", results)
    ids = [result["image_id"] for result in json.loads((tmp_path / "out").read_bytes())]
    assert (ids[0], len(set(ids))) == (139, 4)


@every_format
@given(st.lists(st.text(st.sampled_from(" \"',;=-\n\r\t\\é\u2028\udcff\ufeff]x")), min_size=1, unique=True))
def test_any_name_is_known_again(tmp_path_factory, format, stems):
    path = tmp_path_factory.getbasetemp() / "names"
    results = [(f"{stem}.jpg", DOG) for stem in stems]
    path.write_bytes(render(format, results))
    assert [record.text for record in complete(path, format, results)] == ["A dog."] * len(stems)
    assert path.read_bytes() == render(format, results)


@every_format
@pytest.mark.parametrize(
    "content",
    [
        b"my notes",
        b"Monday\tBuy milk.\n",
        b"a.jpg#0\tA dog runs .\n",
        b'{"file_name": "a.jpg", "text": "Mine."}',
        b'{"file_name": "a.jpg", "text": "Mine."}\n{"file_na',
        b"file_name,text\na.jpg,Mine.\n",
        b'[{"image_id": 1, "caption": "Mine."}]',
        b'[\n  {\n    "image_id": 1\n  }\n]\n',
        b"\xff\xd8\xff\xe0\0\x10JFIF",
        pytest.param(b"[" * 2**21, id="huge"),
    ],
)
def test_someone_elses_file_is_refused_untouched(caption, tmp_path, format, content):
    photos("a.jpg")
    (tmp_path / "out").write_bytes(content)
    assert "left as it is" in caption(f"a.jpg --output out --format {format} --overwrite", 2).err
    assert (tmp_path / "out").read_bytes() == content


@pytest.mark.parametrize("separator", ",;\t")
def test_a_csv_saved_by_a_spreadsheet_is_added_to_in_its_own_shape(tmp_path, separator):
    header, last = "Checked|File Name|Text|Confidence|Unsure", "|-b.jpg|Fog.|0|TRUE"
    saved = "\r\n".join([header, 'yes|a.jpg|Our Rex|"0,6"|FALSE', "| |||", last])
    (tmp_path / "out").write_bytes(saved.replace("|", separator).encode())
    known = complete(tmp_path / "out", "csv", [("a.jpg", DOG), ("-b.jpg", DOG), ("c.jpg", DOG)])
    assert [(record.text, record.unsure) for record in known] == [("Our Rex", False), ("Fog.", True)]
    found = rows((tmp_path / "out").read_bytes(), delimiter=separator)
    assert [(row["Checked"], row["Text"]) for row in found] == [
        ("yes", "Our Rex"),
        ("", ""),
        ("", "Fog."),
        ("", "A dog."),
    ]


def test_a_stray_quotation_mark_does_not_pass_for_a_cut(tmp_path):
    edited = render("csv", [("a.jpg", DOG)]).replace(b"A dog", b'A "dog')
    (tmp_path / "out").write_bytes(edited)
    with pytest.raises(UsageError, match="line 2"):
        complete(tmp_path / "out", "csv", [("a.jpg", DOG)])


@every_format
def test_overwriting_replaces_only_the_photos_given(tmp_path, format):
    cat = make_caption("A cat.")
    complete(tmp_path / "out", format, [("a.jpg", DOG), ("b.jpg", DOG)])
    complete(tmp_path / "out", format, [("a.jpg", cat)], overwrite=True)
    assert (tmp_path / "out").read_bytes() == render(format, [("a.jpg", cat), ("b.jpg", DOG)])


@every_format
def test_the_file_is_whole_after_each_photo_and_closed_to_other_runs(tmp_path, format):
    with OutputFile(FORMATS[format](2), tmp_path / "out") as output:
        for count, result in enumerate(RESULTS, start=1):
            put(output, *result)
            assert (tmp_path / "out").read_bytes() == render(format, RESULTS[:count])
        with pytest.raises(CaptionerError, match="another run"):
            complete(tmp_path / "out", format, RESULTS)


@every_format
def test_a_correction_saved_during_a_run_stays(tmp_path, format):
    path, cat = tmp_path / "out", make_caption("A cat.")
    complete(path, format, [("a.jpg", DOG)])
    with OutputFile(FORMATS[format](), path) as output:
        put(output, "a.jpg", cat)
        path.write_bytes(path.read_bytes().replace(b"A dog.", b"Our Rex, at home"))
        put(output, "b.jpg", cat)
        output.finish()
    assert path.read_bytes() == render(format, [("a.jpg", make_caption("Our Rex, at home")), ("b.jpg", cat)])
