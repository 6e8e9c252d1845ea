"""`captioner search` and its index. The stand-in model has no text tower, and names a photo's red level."""

import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from PIL import Image

import captioner
from captioner.cli import INTERRUPTED, main
from captioner.io.files import cache_folder
from captioner.library.catalogue import FILE_NAME, Catalogue
from captioner.library.identity import identify
from captioner.library.search import finding
from captioner.library.search.ranking import Ranker


def draw(name, red):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (32, 32), (red, 0, 0)).save(name, "PNG")


def files():
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path().rglob("*") if path.is_file()
    }


def names(printed):
    return [line.split("\t")[0] for line in printed.out.splitlines()]


@pytest.fixture
def search(capsys, model, monkeypatch):
    def load(*_):
        model.loads += 1
        return model

    def run(*arguments, status=0):
        model.seen.clear()
        model.loads = 0
        assert main(["search", *arguments]) == status
        return capsys.readouterr()

    monkeypatch.setattr(finding, "load", load)
    monkeypatch.setattr(finding, "_open", lambda _: (model.digest, 256, Ranker("hf:no/tower")))
    for name, red in {"a": 10, "b": 20, "trip/c": 30}.items():
        draw(f"photos/{name}.png", red)
    return run


def test_the_first_search_indexes_and_the_next_loads_no_model(search, model):
    before = files()
    assert names(search("30", "photos")) == ["trip/c.png"] and len(model.seen) == 3
    assert names(search("20", "photos")) == ["b.png"] and not model.loads
    assert files() == before


def test_jsonl_has_the_names_of_caption_s_records_best_first(search, caption):
    draw('photos/é "x"\n.png', 40)
    recorded = {json.loads(line)["file_name"] for line in caption("photos --format jsonl").out.splitlines()}
    found = list(map(json.loads, search("red 40", "--format", "jsonl", "photos").out.splitlines()))
    assert found[0] == {"file_name": 'é "x"\n.png', "score": 1}
    assert {each["file_name"] for each in found} == recorded
    assert names(search("red 40", "photos", "--top", "2")) == ['é "x"\\u000a.png', "a.png"]


@pytest.mark.parametrize("flags", ["", "--sidecar txt", "--output out.csv --keywords"])
def test_a_captioned_folder_needs_no_second_pass(search, caption, model, flags):
    caption(f"photos {flags}")
    assert names(search("red 20", "photos"))[0] == "b.png" and not model.loads


def test_a_search_leaves_a_later_job_all_its_work_and_none_of_its_evidence(search, caption):
    search("10", "photos")
    with Catalogue() as catalogue:
        picture = identify("photos/a.png")
        assert catalogue.summary(picture) is None and not catalogue.captions(picture)
    caption("photos --sidecar txt")
    assert len(list(Path("photos").rglob("*.txt"))) == 3


def test_only_new_pictures_go_through_the_model(search, model):
    search("10", "photos")
    draw("photos/a.png", 50)
    draw("photos/new.png", 60)
    shutil.copy("photos/new.png", "photos/twin.png")
    Path("photos/b.png").rename("photos/trip/moved.png")
    Path("photos/trip/c.png").unlink()
    assert names(search("10 20 30 50", "photos")) == ["a.png", "trip/moved.png"]
    assert model.seen == ["a.png", "new.png"]
    assert names(search("60", "photos")) == ["new.png", "twin.png"]


def test_only_what_was_given_is_searched(search, model):
    search("red", "photos")
    assert names(search("red", "photos/trip")) == ["c.png"]
    assert names(search("red", "photos/*.png")) == ["a.png", "b.png"]
    assert names(search("red", "photos/a.png", "photos/trip")) == ["a.png", "trip/c.png"] and not model.loads


def test_each_model_keeps_its_own_index(search, model):
    search("10", "photos")
    model.digest = "another"
    search("10", "photos")
    assert len(model.seen) == 3
    model.digest = "fake"
    search("10", "photos")
    assert not model.seen


def test_a_read_only_folder_is_searched(search):
    Path("photos").chmod(0o555)
    try:
        assert names(search("10", "photos")) == ["a.png"]
    finally:
        Path("photos").chmod(0o755)


def test_like_finds_the_same_scene(search, model):
    Image.new("RGB", (40, 40), (20, 99, 99)).save("example.png")
    assert search("--like", "example.png", "photos").out.startswith("b.png\t1.0000\na.png\t0.0000\n")
    assert names(search("photos/trip", "photos/b.png", "--like", "example.png")) == ["b.png", "trip/c.png"]
    assert names(search("red", "photos", "--like", "photos/trip/c.png"))[0] == "trip/c.png"
    assert names(search("", "photos", "--like", "photos/b.png"))[0] == "b.png" and not model.loads


def test_an_interrupted_index_is_carried_on(search, model, monkeypatch):
    def interrupted(photos, options):
        yield next(type(model).try_many(model, photos, options))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(model, "try_many", interrupted)
        assert "1 of 3 photos are indexed" in search("30", "photos", status=INTERRUPTED).err
    assert names(search("30", "photos")) == ["trip/c.png"] and model.seen == ["b.png", "c.png"]


def test_damaged_photos_are_named_each_time_without_loading_the_model(search, model):
    Path("photos/empty.jpg").touch()
    Image.effect_noise((200, 200), 60).save("photos/cut.jpg")
    os.truncate("photos/cut.jpg", 3000)
    for loads in (1, 0):
        printed = search("20", "photos", status=1)
        assert names(printed) == ["b.png"] and model.loads == loads
        assert printed.err.count("empty.jpg: ") == printed.err.count("cut.jpg: ") == 1
    assert len(captioner.search("20", "photos").failures) == 2


@pytest.mark.parametrize("damage", ["garbage", "cut", "vector = x'01'", "vector = NULL", "words = 7"])
def test_a_damaged_index_is_rebuilt_with_a_message(search, damage):
    expected, before, path = search("red 20", "photos").out, files(), cache_folder() / FILE_NAME
    if damage == "garbage":
        path.write_bytes(b"not a database" * 100)
    elif damage == "cut":
        os.truncate(path, path.stat().st_size // 2)
    else:
        with closing(sqlite3.connect(path)) as connection, connection:
            connection.execute(f"UPDATE entries SET {damage}")
    printed = search("red 20", "photos")
    assert printed.out == expected and "damaged" in printed.err and files() == before
    assert "damaged" not in search("red 20", "photos").err


def test_a_cache_that_cannot_be_written_still_gives_an_answer(search, monkeypatch):
    Path("file").touch()
    monkeypatch.setenv("CAPTIONER_CACHE", "file/cache")
    printed = search("20", "photos")
    assert names(printed) == ["b.png"] and "not remembered" in printed.err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["", "photos"], 2, "the query has no words"),
        ([" ?! ", "photos"], 2, "the query has no words"),
        (["x" * 10_001, "photos"], 2, "over the limit"),
        (["photos"], 2, "give a query and then the photos"),
        (["red", "fox", "photos"], 2, "in quotes"),
        (["fox", "photos", "--top", "0"], 2, "from 1 up"),
        (["fox", "part-0.tar"], 2, "part-0.tar: search reads no tar file or URL"),
        (["fox", "memory://photos"], 2, "no tar file or URL"),
        (["fox", "empty"], 1, "empty: holds no photos"),
        (["fox", "missing"], 1, "missing: no such file or folder"),
        (["fox", "notes.jpg"], 1, "none of the photos could be read"),
        (["--like", "missing.jpg", "photos"], 1, "missing.jpg: "),
        (["--like", "notes.jpg", "photos"], 1, "notes.jpg: "),
    ],
)
def test_a_mistake_gets_a_message_before_any_indexing(search, model, arguments, status, message):
    Path("empty").mkdir()
    Path("notes.jpg").write_text("not a photo")
    printed = search(*arguments, status=status)
    assert message in printed.err and not printed.out and not model.loads


def test_someone_else_s_model_is_refused():
    with pytest.raises(captioner.UsageError, match="own models"):
        captioner.search("fox", ".", model="hf:maker/captioner")
