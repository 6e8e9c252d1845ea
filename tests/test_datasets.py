import csv
import io
import json
import lzma
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.datasets import Example, coco_id, make_splits, read_dataset
from captioner.datasets.boxes import boxes_of
from captioner.errors import CaptionerError, UsageError
from captioner.records.text import MAX_FILE_BYTES

DOG, CAT = "A dog, running.", 'A "café" cat'
TWO = {"a.jpg": (DOG,), "b c.png": (CAT,)}


def lay_out(root, files):
    """None stands for a photo, whose bytes are its own path."""
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = str(path) if content is None else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def coco(*names):
    images = [{"id": coco_id(name) or 1, "file_name": name} for name in names]
    return {"images": images, "annotations": [{"image_id": i["id"], "caption": DOG} for i in images]}


def captions(dataset):
    return {example.name: example.captions for example in dataset.examples}


def photos(dataset, root):
    return {
        s: [e.path and e.path.relative_to(root).as_posix() for e in dataset.split(s)] for s in dataset.splits
    }


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("000000000042.jpg", 42),
        ("val2014/COCO_val2014_000000391895.jpg", 391895),
        ("42.jpg", None),
        ("202401311200.jpg", None),
        ("x000000000042.jpg", None),
    ],
)
def test_coco_ids(name, number):
    assert coco_id(name) == number


@pytest.mark.parametrize(("year", "pattern"), [(2014, "COCO_{}2014_{:012}.jpg"), (2017, "{1:012}.jpg")])
def test_coco_as_downloaded(tmp_path, year, pattern):
    train, val = pattern.format("train", 9), pattern.format("val", 42)
    files = {f"annotations/captions_train{year}.json": coco(train), f"train{year}/{train}": None}
    files |= {f"annotations/captions_val{year}.json": coco(val), f"val{year}/{val}": None}
    dataset = read_dataset(lay_out(tmp_path, files | {f"annotations/instances_val{year}.json": {}}))
    assert photos(dataset, tmp_path) == {"train": [f"train{year}/{train}"], "val": [f"val{year}/{val}"]}
    assert not dataset.made_splits
    assert read_dataset(tmp_path / f"annotations/captions_val{year}.json").examples == dataset.split("val")
    with pytest.raises(UsageError, match="no test split; it has train, val"):
        dataset.split("test")


def test_karpathy_trains_on_restval_and_finds_the_photos_of_2017(tmp_path):
    images = [
        {
            "filename": f"COCO_val2014_{n:012}.jpg",
            "cocoid": n,
            "imgid": 0,
            "split": s,
            "sentences": [{"raw": DOG}],
        }
        for n, s in ((1, "restval"), (2, "test"))
    ]
    files = {"dataset_coco.json": {"images": images}, "val2017/000000000001.jpg": None}
    dataset = read_dataset(lay_out(tmp_path, files))
    assert photos(dataset, tmp_path) == {"train": ["val2017/000000000001.jpg"], "test": [None]}
    assert [example.id for example in dataset.examples] == [1, 2]
    assert dataset.split("test")[0].fingerprint == Example(2, "000000000002.jpg", None, ("x",)).fingerprint


def test_the_copies_of_flickr8k_agree(shared, tmp_path):
    for file in (shared / "flickr8k").iterdir():
        folder = "kaggle" if file.stem == "captions.txt" else "official/Flickr8k_text"
        lay_out(tmp_path / folder, {file.stem: lzma.decompress(file.read_bytes())})
    first = "1000268201_693b08cb0e.jpg"
    lay_out(
        tmp_path,
        {f"kaggle/Images/{first}": None, f"official/Flickr8k_Dataset/Flicker8k_Dataset/{first}": None},
    )
    official, kaggle = read_dataset(tmp_path / "official"), read_dataset(tmp_path / "kaggle")
    assert [len(official.split(split)) for split in official.splits] == [6000, 1000, 1000]
    assert len(official.examples) == 8091
    assert captions(official) == captions(kaggle)
    assert kaggle.made_splits and not official.made_splits
    assert 730 < len(kaggle.split("test")) < 890
    assert official.examples[0].path and kaggle.examples[0].path
    assert official.examples[0].fingerprint == kaggle.examples[0].fingerprint


@pytest.mark.parametrize(
    "files",
    [
        {"results_20130124.token": '10.jpg#0\t" Dogs , running .\n10.jpg#1\tA dog .\n'},
        {
            "results.csv": "image_name| comment_number| comment\n"
            '10.jpg| 0| " Dogs , running .\n10.jpg| 1   A dog .\n'
        },
    ],
)
def test_flickr30k_with_its_stray_quote_and_its_broken_row(tmp_path, files):
    dataset = read_dataset(lay_out(tmp_path, files | {"flickr30k-images/10.jpg": None}))
    assert captions(dataset) == {"10.jpg": ('" Dogs , running .', "A dog .")}
    assert dataset.examples[0].path == tmp_path / "flickr30k-images/10.jpg"


@pytest.mark.parametrize(
    "files",
    [
        {"mine.csv": f'file_name,caption\na.jpg,"{DOG}"\nb c.png,"A ""café"" cat"\n'},
        {"mine.csv": f"\ufeffFile Name;TEXT;\r\n\r\na.jpg;{DOG};\r\n;;\r\nb c.png;{CAT};\r\n"},
        {"mine.csv": f"My photos\n\nimage,caption\ra.jpg,{DOG}\rb c.png, {CAT}"},
        {"mine.csv": f"Description|Photo|Year\n{DOG}|a.jpg|2001\n{CAT}|./b c.png|\n"},
        {"mine.tsv": f"a.jpg\t{DOG}\nb c.png\t{CAT}\n"},
        {"mine.txt": f"a.jpg,{DOG}\nb c.png,{CAT}\n"},
        {"mine.csv": f"Bild;Satz\na.jpg;{DOG}\nb c.png;{CAT}"},
        {"mine.json": {"a.jpg": [DOG], "b c.png": CAT}},
        {"metadata.jsonl": "\n\n".join(json.dumps({"file_name": k, "text": v}) for k, v in TWO.items())},
        {"a.TXT": f"\ufeff{DOG}\r\n\r\n", "b c.png.caption": CAT, "._a.jpg": None, "a.attention.jpg": None},
    ],
)
def test_ones_own_photos_read_the_same_however_they_are_saved(tmp_path, files):
    dataset = read_dataset(lay_out(tmp_path, files | dict.fromkeys(TWO)))
    assert captions(dataset) == TWO
    assert all(example.path == tmp_path / example.name for example in dataset.examples)
    assert dataset.made_splits and dataset.splits == ("train", "val")


@given(
    st.lists(st.text('ab ,;|"\n', min_size=1).map("x{}".format), min_size=1, max_size=4),
    st.sampled_from(",;|\t"),
)
def test_what_a_spreadsheet_writes_reads_back(tmp_path_factory, texts, separator):
    content = io.StringIO()
    rows = [("file_name", "caption", "year"), *(("a.jpg", text, 2001) for text in texts)]
    csv.writer(content, delimiter=separator).writerows(rows)
    root = lay_out(tmp_path_factory.mktemp("table"), {"t.csv": content.getvalue()})
    assert captions(read_dataset(root)) == {"a.jpg": tuple(" ".join(text.split()) for text in texts)}


@given(
    st.lists(st.text("ab ,'\"\\]é猫", min_size=1).map("x{}x".format), min_size=2, max_size=5),
    st.sampled_from([json.dumps, repr, lambda texts: repr(tuple(texts)), lambda texts: str(np.array(texts))]),
)
def test_a_cell_may_hold_a_list_of_captions(tmp_path_factory, texts, printed):
    content = io.StringIO()
    header = ("raw", "sentids", "split", "filename", "img_id")  # of flickr_annotations_30k.csv
    csv.writer(content).writerows([header, (printed(texts), "[0, 1]", "test", "a.jpg", 0)])
    root = lay_out(tmp_path_factory.mktemp("table"), {"t.csv": content.getvalue()})
    assert captions(read_dataset(root)) == {"a.jpg": tuple(" ".join(text.split()) for text in texts)}


@pytest.mark.parametrize("text", ["[photo] A dog [left]", '("Rex")', "(1) A dog"])
def test_a_caption_in_brackets_is_not_a_list(tmp_path, text):
    assert captions(read_dataset(lay_out(tmp_path, {"t.tsv": f"a.jpg\t{text}"}))) == {"a.jpg": (text,)}


@pytest.mark.parametrize(
    "content",
    [
        '{"a.jpg": "One", "a.jpg": ["Two", "Three"]}',
        '[{"file_name": "a.jpg", "caption": "One", "caption": "Two", "caption": "Three"}]',
        '{"image": "a.jpg", "text": "One", "text": "Two"}\n{"image": "a.jpg", "text": "[\'Three\']"}',
    ],
)
def test_a_repeated_key_drops_no_caption(tmp_path, content):
    assert captions(read_dataset(lay_out(tmp_path, {"t.json": content}))) == {
        "a.jpg": ("One", "Two", "Three")
    }


def test_several_caption_columns_and_a_split_column(tmp_path):
    table = "image,caption 1,caption 2,split\na.jpg,One,Two,Train\nb.jpg,Three,,dev\n"
    dataset = read_dataset(lay_out(tmp_path, {"t.csv": table}))
    assert captions(dataset) == {"a.jpg": ("One", "Two"), "b.jpg": ("Three",)}
    assert dataset.splits == ("train", "val")


def test_split_folders_may_repeat_a_name_and_never_lend_each_other_a_photo(tmp_path):
    files = {"annotations/captions_train.json": coco("1.jpg"), "annotations/captions_val.json": coco("1.jpg")}
    lay_out(tmp_path, files | {"train/1.jpg": None, "val/1.jpg": None})
    assert photos(read_dataset(tmp_path), tmp_path) == {"train": ["train/1.jpg"], "val": ["val/1.jpg"]}
    (tmp_path / "val/1.jpg").unlink()
    assert photos(read_dataset(tmp_path), tmp_path) == {"train": ["train/1.jpg"], "val": [None]}


def test_a_folder_of_trains_is_not_a_split(tmp_path):
    lay_out(tmp_path, {"train/a.jpg": None, "train/a.txt": "One", "test/a.jpg": None, "test/a.txt": "Two"})
    assert photos(read_dataset(tmp_path), tmp_path) == {"train": ["train/a.jpg"], "test": ["test/a.jpg"]}
    assert read_dataset(lay_out(tmp_path, {"bus/a.jpg": None, "bus/a.txt": "Three"})).made_splits


def test_photos_of_ones_own_are_known_by_their_bytes(tmp_path):
    lay_out(tmp_path, {"a/001.jpg": b"mine", "b/001.jpg": b"yours", "c/renamed.jpg": b"mine"})
    mine, yours, copy = (Example(0, p.name, p, (DOG,)).fingerprint for p in sorted(tmp_path.glob("*/*")))
    assert mine == copy != yours


@given(st.sets(st.text(min_size=1, max_size=4), min_size=1, max_size=30))
def test_made_splits_hold_each_photo_once_whatever_the_order(names):
    examples = [Example(name, name, None, (DOG,)) for name in names]
    splits = make_splits(examples)
    assert sorted(example.name for group in splits.values() for example in group) == sorted(names)
    assert [bool(group) for group in splits.values()] == [True, len(names) > 1, len(names) > 2]
    assert splits == {split: group[::-1] for split, group in make_splits(examples[::-1]).items()}


def test_new_photos_move_no_old_ones():
    examples = [Example(number, f"{number}.jpg", None, (DOG,)) for number in range(400)]
    before, after = make_splits(examples[:100]), make_splits(examples)
    assert all(set(before[split]) <= set(after[split]) for split in before)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.jpg": None}, "found no captions"),
        ({"t.csv": ""}, r"t\.csv: the file is empty"),
        ({"t.csv": "image,caption\n"}, "holds no captions"),
        ({"t.csv": "x,y\n1,2\n"}, "use the columns file_name and caption"),
        ({"t.csv": "a.jpg,0,A dog\n"}, "line 1: more than a name and a caption"),
        ({"t.csv": "image,label,size\na.jpg,dog,2\n"}, "use the columns file_name and caption"),
        ({"t.csv": 'image,caption\na.jpg,"A dog\nb.jpg,A cat\n'}, "line 2.*quotation"),
        ({"t.csv": "image,caption,year\na.jpg,A dog, running,2001\n"}, "line 2: expected 3 cells, found 4"),
        ({"t.csv": "image,caption\na.jpg,café\n".encode("cp1252")}, "line 2: not UTF-8"),
        ({"t.csv": "image,caption\na.jpg,A dog\n".encode("utf-16")}, "not UTF-8"),
        ({"t.csv": "image,caption\na.jpg," + "x" * 10_001}, "over the limit"),
        ({"t.tsv": "image\tcaption\na.jpg\t['A dog', 'Rex's ball']"}, "line 2: .* starts like a list"),
        (
            {"t.csv": "image,caption,unsure\na.jpg,A dog,maybe"},
            "line 2: unsure is 'maybe'; write true or false",
        ),
        ({"t.csv": "image,caption,split\na.jpg,A dog,later\n"}, "'later' is not train, val or test"),
        ({"t.jsonl": '{"file_name": "a.jpg", "text": "A dog"}\n{"file_na'}, "line 2: not valid JSON"),
        ({"t.json": [{"file_name": "a.jpg", "text": None}]}, "record 1: a caption must be text"),
        ({"t.json": "[" * 100_000}, "not usable JSON"),
        ({"t.json": {"annotations": [{"image_id": 1, "bbox": []}]}}, "has no 'caption'"),
        ({"t.json": coco("a.jpg", "b.jpg")}, "image id 1 is repeated"),
        ({"t.csv": "a.jpg,A dog", "u.csv": "a.jpg,A cat"}, r"several annotation files \(t.csv, u.csv\)"),
        ({"metadata.csv": "a.jpg,A dog", "a.jpg": None, "a.txt": "A cat"}, "hold different captions"),
    ],
)
def test_faults_are_named_in_one_line(tmp_path, files, message):
    with pytest.raises(CaptionerError, match=message) as caught:
        read_dataset(lay_out(tmp_path, files))
    assert str(tmp_path) in str(caught.value) and "\n" not in str(caught.value)


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "t.csv").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(CaptionerError, match="limit of 1 GB"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("on_disk", "typed"), [("NFD", "NFC"), ("NFC", "NFD")])
def test_an_accent_is_the_same_however_it_is_stored(tmp_path, on_disk, typed):
    photo, name = (unicodedata.normalize(form, "Süd/Côte/Würzburg.jpg") for form in (on_disk, typed))
    table = f"file_name,caption\n{name},One\n{photo},Two\n"
    boxes = {photo: [{"category": "dog", "box": [0, 0, 1, 1]}]}
    lay_out(tmp_path, {photo: None, "captions.csv": table, "val.txt": photo, "boxes.json": boxes})
    (example,) = read_dataset(tmp_path).split("val")
    assert example.path.samefile(tmp_path / photo)
    assert example.captions == ("One", "Two")
    assert boxes_of([example], [tmp_path / "boxes.json"]) == [[("dog", 0, 0, 1, 1)]]


def test_two_photos_that_differ_only_in_how_an_accent_is_stored_stay_apart(tmp_path):
    names = ["\u00fc.jpg", "u\u0308.jpg"]
    lay_out(tmp_path, dict.fromkeys(names) | {"captions.csv": f"{names[0]},One\n{names[1]},Two\n"})
    if (tmp_path / names[0]).samefile(tmp_path / names[1]):
        pytest.skip("this disk takes them for one name")
    found = {example.path.name: example.captions for example in read_dataset(tmp_path).examples}
    assert found == {names[0]: ("One",), names[1]: ("Two",)}


def test_a_raw_file_and_its_jpeg_are_in_one_split(tmp_path):
    rows = (f"{number}.{suffix},A cat." for number in range(100) for suffix in ("JPG", "CR3"))
    (tmp_path / "captions.csv").write_text("\n".join(["file_name,text", *rows]))
    dataset = read_dataset(tmp_path / "captions.csv")
    for split in ("train", "val", "test"):
        names = [example.name for example in dataset.split(split)]
        assert len(names) == 2 * len({name.split(".")[0] for name in names}) > 0
