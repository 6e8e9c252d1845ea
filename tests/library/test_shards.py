import gzip
import io
import json
import os
import shutil
import sys
import tarfile
import threading
import zipfile
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from itertools import count, permutations
from pathlib import Path

import fsspec
import pandas
import pyarrow
import pyarrow.parquet
import pytest
from fsspec.utils import infer_storage_options
from hypothesis import given
from hypothesis import strategies as st
from library_helpers import photos, records, saved
from shard_helpers import ShardModel, expected, numbered, picture, rows, shard, tar_bytes

import captioner
from captioner.errors import PhotoError
from captioner.images.formats import NOT_INSTALLED
from captioner.io.urls import Location, without_secrets
from captioner.library import bulk, readings, tars
from captioner.records import parquet, read_records

OUTPUTS = ["out.parquet", "out.jsonl", "out.csv", "out.json", "out.tsv"]


@pytest.fixture(autouse=True)
def model(model, monkeypatch):
    model = ShardModel()
    monkeypatch.setattr("captioner.library.folder.load", lambda *_: model)
    return model


@pytest.fixture
def memory():
    system = fsspec.filesystem("memory")
    yield system
    system.store.clear()


def written(output):
    if output.endswith(".parquet"):
        return rows(output)
    return [(record.name, record.text) for record in read_records(Path(output))]


@pytest.mark.parametrize("output", OUTPUTS)
def test_shards_are_captioned_once_and_nothing_is_unpacked(caption, model, output):
    shard(
        "data/a.tar",
        {"001.png": 1, "001.json": b"{}", "001.cls": b"3", "./sub/002.png": 2, "README.md": b"x"},
    )
    shard("data/b.tar", numbered(3))
    assert (
        caption(f"data --output {output}").err
        == "3 captioned, 0 already done, 0 failed, 1 passed over (1 .md)\n"
    )
    whole = expected("a.tar/", 1) + expected("a.tar/sub/", 2) + expected("b.tar/", 3)
    assert written(output) == whole
    assert {path.name for path in Path().rglob("*")} == {
        "data",
        "a.tar",
        "b.tar",
        output,
        f".{output}.sources",
    }

    before = Path(output).read_bytes()
    assert (
        caption(f"data --output {output}").err
        == "0 captioned, 3 already done, 0 failed, 1 passed over (1 .md)\n"
    )
    assert (model.seen, Path(output).read_bytes()) == ([], before)


def test_a_finished_shard_is_not_opened_again_but_repeats_its_failures(caption, monkeypatch):
    shard("a.tar", {"001.png": 1, "bad.jpg": b"not a photo", "002.png": 2})
    first = caption("a.tar --output out.parquet", 1).err
    assert first.startswith("a.tar/bad.jpg: not a JPEG")
    monkeypatch.setattr(tars, "_members", None)
    again = caption("a.tar --output out.parquet", 1).err
    assert again == first.replace("2 captioned, 0 already", "0 captioned, 2 already")


def test_the_real_model_gives_a_member_the_caption_of_its_file(sample_photos):
    shard("a.tar", {photo.name: photo.read_bytes() for photo in sample_photos})
    settings = {"model": captioner.load(), "keywords": True, "options": captioner.Options(n_best=2)}
    captioner.caption_folder("a.tar", output="out.parquet", **settings)
    captioner.caption_folder(sample_photos, output="out.jsonl", **settings)
    lines = [json.loads(line) for line in Path("out.jsonl").read_text().splitlines()]
    table = pyarrow.parquet.read_table("out.parquet")
    assert table.to_pylist() == [line | {"file_name": f"a.tar/{line['file_name']}"} for line in lines]
    assert table.schema.names == list(lines[0])


@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("a.tar.gz", "w:gz"),
        ("a.TGZ", "w:gz"),
        ("a.tar.bz2", "w:bz2"),
        ("a.tar.xz", "w:xz"),
        ("a.tar", "w:gz"),
    ],
)
def test_compressed_shards(caption, name, mode):
    shard(name, numbered(1, 2), mode)
    assert caption(name).out == f"{name}/001.png\tA café 1.\n{name}/002.png\tA café 2.\n"


def test_zstandard_and_shards_joined_with_cat(caption):
    joined = tar_bytes(numbered(1)) + tar_bytes(numbered(2))
    Path("a.tar.zst").write_bytes(pyarrow.compress(joined, "zstd", asbytes=True))
    Path("b.tar.gz").write_bytes(gzip.compress(joined[:700]) + gzip.compress(joined[700:]))
    caption("a.tar.zst b.tar.gz --output out.parquet")
    assert rows("out.parquet") == expected("a.tar.zst/", 1, 2) + expected("b.tar.gz/", 1, 2)


@pytest.mark.parametrize(
    "pattern",
    ["s-{008..010}.tar", "s-{008,009,010}.tar", "s-*.tar", "s-0??.tar", "s-0[01][089].tar", "**/*.tar", ""],
)
@pytest.mark.parametrize("place", ["disk", "file", "memory"])
def test_patterns_and_folders_name_photos_alike_everywhere(caption, memory, pattern, place):
    for number in (8, 9, 10):
        shard(f"data/s-{number:03}.tar", numbered(number))
    memory.pipe({f"/bucket/data/{path.name}": path.read_bytes() for path in Path("data").iterdir()})
    folder = {"disk": "data", "file": Path("data").absolute().as_uri(), "memory": "memory://bucket/data"}[
        place
    ]
    caption(f"{folder}/{pattern} --output out.jsonl")
    assert records("out.jsonl") == [row for n in (8, 9, 10) for row in expected(f"s-{n:03}.tar/", n)]


def test_a_missing_shard_is_named_and_a_vast_range_refused(caption):
    shard("s-1.tar", numbered(1))
    assert caption("s-{1..2}.tar --output out.parquet", 1).err.startswith("s-2.tar: no such file or folder\n")
    assert rows("out.parquet") == expected("s-1.tar/", 1)
    assert "more than 1,000,000 names" in caption("s-{0..99999999999}.tar", 2).err
    assert caption("memory://none/*.tar --output new.parquet", 1).err.startswith(
        "memory:///none/*.tar: no such"
    )
    assert not Path("new.parquet").exists()


def test_a_folder_of_photos_passes_over_its_backup(caption):
    photos("photos/001.png")
    shard("photos/backup.tar", numbered(2))
    for output in ("out.jsonl", "out.parquet"):
        assert "1 passed over (1 .tar)" in caption(f"photos --output {output}").err
        assert written(output) == expected("", 1)
    caption("photos/* --sidecar txt", 1)
    assert Path("photos/001.txt").read_text() == "A café 1.\n"


def test_loose_photos_at_a_url_and_an_output_there(caption, memory, model):
    memory.pipe(
        {"/b/001.png": picture(1), "/b/001.txt": b"x", "/b/sub/002.png": picture(2), "/b/.3.png": b""}
    )
    assert caption("memory://b/001.png") == ("A café 1.\n", "")
    caption("memory://b --output memory://b/out[1].parquet")
    memory.pipe({"/b/001.png": picture(7), "/b/003.png": picture(3)})
    assert caption("memory://b --output memory://b/out[1].parquet").err == (
        "2 captioned, 1 already done, 0 failed, 0 passed over;"
        " 1 replaced text saved in memory:///b/.captioner-replaced.jsonl\n"
    )
    assert rows(io.BytesIO(memory.cat_file("/b/out[1].parquet"))) == [
        ("001.png", "A café 7."),
        *expected("sub/", 2),
        *expected("", 3),
    ]
    assert json.loads(memory.cat_file("/b/.captioner-replaced.jsonl"))["text"] == "A café 1."
    assert not [path for path in memory.find("/b") if "part" in path]


@given(cut=st.integers(0, 5 * 1024 - 1), mode=st.sampled_from(["w", "w:gz", "w:xz"]))
def test_a_cut_anywhere_is_reported_and_gives_only_whole_photos(cut, mode):
    whole = tar_bytes(numbered(1, 2, 3, 4, 5), mode)
    location = Location.of("memory://cut.tar")
    location.system.pipe(location.path, whole[: cut * len(whole) // 10240])
    found = []
    with pytest.raises(PhotoError, match=r"cut off|not a tar file"):
        found.extend(tars.shard_photos(location, Counter()))
    location.system.rm(location.path)
    assert found == [(f"{number:03}.png", picture(number)) for number in range(1, len(found) + 1)]


@pytest.mark.parametrize("output", OUTPUTS[:2])
def test_a_cut_off_shard_is_finished_once_it_is_whole(caption, model, output):
    whole = tar_bytes(numbered(1, 2, 3))
    Path("a.tar").write_bytes(whole[:2048])
    Path("b.tar").write_bytes(whole[:1024] + b"?" * 512 + whole[1536:])
    shard("c.tar", numbered(4))
    assert caption(f"*.tar --output {output}", 1).err.splitlines() == [
        "a.tar: the shard is cut off, at or after 002.png",
        "b.tar: the shard is damaged, at or after 001.png",
        "4 captioned, 0 already done, 2 failed, 0 passed over",
    ]
    Path("a.tar").write_bytes(whole)
    Path("b.tar").write_bytes(whole)
    caption(f"*.tar --output {output}")
    assert (model.seen, len(dict(written(output))), len(written(output))) == ([3, 2, 3], 7, 7)


def header(name, size, kind=tarfile.REGTYPE):
    member = tarfile.TarInfo(name)
    member.size, member.type = size, kind
    return member.tobuf(tarfile.GNU_FORMAT)


def test_a_huge_member_is_refused_unread_and_the_rest_go_on(caption):
    with Path("a.tar").open("wb") as file:
        file.write(header("huge.jpg", 2**36))
        file.seek(2**36, os.SEEK_CUR)
        file.write(tar_bytes(numbered(1)))
    printed = caption("a.tar", 1)
    assert printed.err.startswith("a.tar/huge.jpg: larger than the limit of 256 MB")
    assert printed.out == "a.tar/001.png\tA café 1.\n"


@pytest.mark.parametrize("kind", [tarfile.REGTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
def test_a_header_that_claims_a_petabyte_ends_a_stream(caption, kind):
    content = tar_bytes(numbered(1))[:1024] + header("huge.jpg", 2**50, kind)
    Path("a.tar.zst").write_bytes(pyarrow.compress(content, "zstd", asbytes=True))
    assert "a.tar.zst: the shard is " in caption("a.tar.zst", 1).err


def test_odd_members(caption):
    members = [("../up.png", 1), ("/root.png", 2), ("x.image", 3), ("caf\udce9.png", 4), ("._x.png", b"fork")]
    members += [("twice.png", 5), ("twice.png", 5), ("twice.png", 6), ("__MACOSX/x.png", 7)]
    Path("a.tar").write_bytes(header("link.png", 0, tarfile.SYMTYPE) + tar_bytes(members))
    for _ in range(2):
        os.utime("a.tar")
        said = caption("a.tar --output out.parquet", 1).err
        assert "a.tar/twice.png: a different photo earlier in the shard has this name" in said
        assert said.endswith("1 failed, 1 passed over (1 link)\n")
        names = ["../up.png", "root.png", "x.image", "caf\\udce9.png", "twice.png"]
        assert rows("out.parquet") == [(f"a.tar/{name}", f"A café {n}.") for n, name in enumerate(names, 1)]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_shard_that_grows_keeps_its_records_and_one_that_is_replaced_does_not(caption, model, output):
    shard("a.tar", numbered(1, 2))
    caption(f"a.tar --output {output}")
    shard("a.tar", numbered(1, 2, 3))
    os.utime("a.tar", (1, 1))
    caption(f"a.tar --output {output}")
    assert model.seen == [3]
    shard("a.tar", numbered(1, 2, 3) | {"002.png": 9})
    caption(f"a.tar --output {output}")
    assert [text for _, text in written(output)] == ["A café 1.", "A café 9.", "A café 3."]
    assert saved() == ["A café 2."]


def test_a_second_folder_with_the_same_names_and_a_folder_that_moved(caption, model):
    shard("train/0.tar", numbered(1))
    shard("test/0.tar", {"001.png": 2})
    caption("train --output out.parquet")
    caption("test --output out.parquet")
    both = [("0.tar/001.png", "A café 1."), ("../test/0.tar/001.png", "A café 2.")]
    assert rows("out.parquet") == both
    Path("train").rename("moved")
    caption("moved --output out.parquet")
    assert (model.seen, rows("out.parquet")) == ([], both)


def test_edits_and_columns_from_pandas_stay_and_deleted_rows_return(caption, model):
    shard("a.tar", numbered(1, 2, 3))
    caption("a.tar --output out.parquet")
    table = pandas.read_parquet("out.parquet").assign(stars=[5, 4, 3]).drop(index=1)
    table.loc[0, "text"] = "My own words."
    table.to_parquet("out.parquet")

    assert (
        "1 captioned, 2 already done (2 given keywords)"
        in caption("a.tar --output out.parquet --keywords").err
    )
    table = pandas.read_parquet("out.parquet")
    assert list(table.text) == ["My own words.", "A café 3.", "A café 2."]
    assert [list(each) for each in table.keywords] == [["café", f"red {red}"] for red in (1, 3, 2)]
    caption("a.tar --output out.parquet --keywords")
    assert model.seen == []

    caption("a.tar --output out.parquet --overwrite")
    assert (rows("out.parquet"), saved()) == (expected("a.tar/", 1, 3, 2), ["My own words."])
    assert list(pandas.read_parquet("out.parquet").stars[:2]) == [5, 3]


@pytest.mark.parametrize("output", OUTPUTS[1:])
def test_keywords_are_added_to_lines_that_lack_them(caption, model, output):
    shard("a.tar", numbered(1))
    caption(f"a.tar --output {output}")
    Path(output).write_bytes(Path(output).read_bytes().replace("A café".encode(), b"Mine"))
    for seen in ([1], []):
        caption(f"a.tar --output {output} --keywords")
        assert model.seen == seen
        assert Path(output).read_text().count("red 1") == Path(output).read_text().count("Mine 1.") == 1


@pytest.mark.parametrize("moment", range(1, 13))
def test_a_run_that_stops_at_any_write_is_finished_by_the_next(caption, model, monkeypatch, moment):
    """What is on the disk at that moment is what `kill -9` would leave."""
    shard("job/a.tar", numbered(*range(1, 20)))
    shard("job/b.tar", numbered(20, 21))
    monkeypatch.setattr(bulk, "monotonic", count().__next__)  # a second passes at each photo
    monkeypatch.setattr(bulk, "_pause", lambda *_: 5)
    monkeypatch.setattr(parquet, "ROWS_IN_A_GROUP", 8)
    system, steps = type(fsspec.filesystem("file")), count(1)
    with monkeypatch.context() as patch:

        def rm_file(self, path, remove=system.rm_file):
            if next(steps) == moment:
                shutil.copytree("job", "left")
            remove(self, path)

        patch.setattr(system, "rm_file", rm_file)
        caption("job --output job/out.parquet")
    shutil.rmtree("job")
    Path("left").rename("job")
    kept = {name for file in Path("job").rglob("*.parquet") for name, _ in rows(file)}
    caption("job --output job/out.parquet")
    assert sorted(rows("job/out.parquet")) == expected("a.tar/", *range(1, 20)) + expected("b.tar/", 20, 21)
    assert len(model.seen) == 21 - len(kept)
    assert not list(Path("job").glob(".*part*"))


@pytest.mark.parametrize("output", OUTPUTS[1:])
@pytest.mark.parametrize("missing", [3, 12, 30])
def test_a_line_that_broke_off_is_written_again(caption, monkeypatch, output, missing):
    shard("a.tar", {"001.png": 1, "a rather long name.png": 2})
    with monkeypatch.context() as patch:
        patch.setattr(bulk.BulkJob, "_close", lambda *_: None)
        caption(f"a.tar --output {output}")
    Path(output).write_bytes(Path(output).read_bytes().removesuffix(b"]\n")[:-missing])
    caption(f"a.tar --output {output}")
    assert [text for _, text in written(output)] == ["A café 1.", "A café 2."]


def test_shard_option_splits_by_tar_file(caption):
    for number in range(1, 7):
        shard(f"data/{number}.tar", numbered(number, number + 10))
    parts = [caption(f"data --shard {index}/2").out.splitlines() for index in (0, 1)]
    assert all(parts)
    assert sorted(parts[0] + parts[1]) == caption("data").out.splitlines()


def test_someone_elses_parquet_is_left_alone(caption):
    shard("a.tar", numbered(1))
    pandas.DataFrame({"url": ["x"]}).to_parquet("theirs.parquet")
    Path("broken.parquet").write_text("not parquet")
    for output in ("theirs.parquet", "broken.parquet"):
        before = Path(output).read_bytes()
        assert "cannot be added to" in caption(f"a.tar --output {output} --overwrite", 2).err
        assert Path(output).read_bytes() == before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.tar --sidecar txt", "do not go with shards"),
        ("a.tar --format parquet", "give --output FILE.parquet"),
        ("a.tar --output memory://out.jsonl", "must be parquet"),
        ("nonsense://a.tar", "nonsense://a.tar: Protocol not known"),
    ],
)
def test_wrong_usage(caption, line, message):
    shard("a.tar", numbered(1))
    assert message in caption(line, 2).err


@pytest.mark.parametrize(
    ("module", "line", "remedy"),
    [
        ("pyarrow.parquet", "a.tar --output out.parquet", 'pip install ".[parquet]"'),
        ("s3fs", "s3://bucket/a.tar", "pip install s3fs"),
        ("ray", "a.tar --ray", 'pip install ".[ray]"'),
    ],
)
def test_a_missing_library_is_named_with_its_install_command(caption, monkeypatch, module, line, remedy):
    shard("a.tar", numbered(1))
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.delitem(sys.modules["fsspec.registry"]._registry, "s3", raising=False)
    assert remedy in caption(line, 2).err


def test_credentials_in_a_url_reach_the_server_and_nothing_else(caption):
    pytest.importorskip("aiohttp")
    shard("served/1.tar", numbered(1), "w:gz")
    Path("served/2.tar").write_bytes(tar_bytes(numbered(2, 3))[:1100])

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if "3.tar" in self.path or "SECRET" not in self.path or not self.headers["Authorization"]:
                return self.send_error(403)
            return super().send_head()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory="served")) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        host = f"127.0.0.1:{server.server_port}"
        said = caption(f"http://me:SECRET@{host}/{{1..4}}.tar?signature=SECRET --output out.jsonl", 1).err
        server.shutdown()
    assert records("out.jsonl") == expected("1.tar/", 1) + expected("2.tar/", 2)
    for fault in ("2.tar: the shard is cut off", "3.tar: 403", "4.tar: no such file"):
        assert f"http://{host}/{fault}" in said
    said += caption("s3://KEY:SECRET/SECRET@bucket/a.tar", 2).err
    assert "SECRET" not in said + "".join(path.read_text() for path in Path().glob("*out*"))


@pytest.mark.parametrize(
    "url", ["http://host:8000/a@2x.jpg", "s3://bucket/me@work/a?.tar", "hf://datasets/a/b@main"]
)
def test_an_at_sign_in_a_name_is_not_a_login(url):
    assert without_secrets(url) == url


@pytest.mark.parametrize("name", ["a.tar", "a.tar.gz", "a.tar.zst"])
def test_a_shard_with_no_members_is_whole(caption, name):
    empty = tar_bytes({}, "w:gz" if name.endswith("gz") else "w")
    Path(name).write_bytes(pyarrow.compress(empty, "zstd", asbytes=True) if name.endswith("zst") else empty)
    assert caption(f"{name} --output out.parquet").err.startswith("0 captioned, 0 already done, 0 failed")


def test_a_download_that_was_given_its_full_size_beforehand_is_not_taken_for_whole(caption):
    Path("a.tar").write_bytes(tar_bytes(numbered(1, 2))[:1024] + bytes(5 << 20))
    assert "a.tar: the shard goes on as zeros" in caption("a.tar --output out.parquet", 1).err
    assert rows("out.parquet") == expected("a.tar/", 1)


@pytest.mark.parametrize("root", ["", "./", ".cache/photos/"])
def test_a_tar_of_a_folder_has_the_folders_photos(caption, root):
    others = ["a.png_original", "a.png~", "b.png.part", "GX01.THM", "._a.png", ".thumbnails/a.png"]
    for name in ["A.PNG", "a.png", "bare", "sub/b.png", *others]:
        Path("photos", name).parent.mkdir(parents=True, exist_ok=True)
        Path("photos", name).write_bytes(picture(len(name)))
    for name in ("linked.png", "sub/linked.png"):
        os.link("photos/a.png", f"photos/{name}")
    with tarfile.open("a.tar", "w", format=tarfile.PAX_FORMAT) as archive:
        archive.add("photos", root or ".")
    Path("a.tar.zst").write_bytes(pyarrow.compress(Path("a.tar").read_bytes(), "zstd", asbytes=True))
    lines = caption("photos").out.splitlines()
    assert len(lines) == 6
    for name in ("a.tar", "a.tar.zst"):
        prefix = f"{name}/{root.removeprefix('./')}"
        assert sorted(caption(name).out.splitlines()) == [prefix + line for line in lines]


def test_a_live_photo_at_a_url_has_one_record_as_in_a_folder(caption, memory):
    memory.pipe({"/b/1.JPG": picture(1), "/b/1.MOV": picture(2)})
    assert caption("memory://b").out == "1.JPG\tA café 1.\n"


@pytest.mark.parametrize("is_copied", [False, True])
def test_an_extra_that_is_installed_later_adds_its_files_and_keeps_corrections(
    caption, monkeypatch, is_copied
):
    shard("a.tar", {"001.mp4": 1, "002.png": 2})
    with monkeypatch.context() as patch:
        patch.setitem(NOT_INSTALLED, ".mp4", "video")
        for _ in range(2):
            assert "1 passed over (1 video)" in caption("a.tar --output out.jsonl").err
    Path("out.jsonl").write_bytes(Path("out.jsonl").read_bytes().replace("A café".encode(), b"Mine"))
    if is_copied:
        os.utime("a.tar", (1, 1))
    for suffix in list(NOT_INSTALLED):
        monkeypatch.delitem(NOT_INSTALLED, suffix)
    monkeypatch.setattr(tars, "PHOTO_SUFFIXES", {".mp4", ".png"})
    caption("a.tar --output out.jsonl")
    assert records("out.jsonl") == [("a.tar/002.png", "Mine 2."), ("a.tar/001.mp4", "A café 1.")]


@pytest.mark.parametrize("output", ["out.jsonl", "photos/out.csv", "elsewhere/out.jsonl"])
@pytest.mark.parametrize("runs", list(permutations(["photos", "shards", "photos shards"])), ids=str)
def test_a_folder_and_shards_share_a_file_in_any_order(caption, output, runs):
    photos("photos/001.png")
    shard("shards/a.tar", numbered(2))
    Path("elsewhere").mkdir()
    for paths in runs:
        caption(f"{paths} --output {output}")
    assert sorted(text for _, text in written(output)) == ["A café 1.", "A café 2."]


def test_large_photos_at_a_url_are_not_fetched_far_ahead(caption, memory, model, monkeypatch):
    memory.pipe({f"/b/{name}": picture(number) for name, number in numbered(*range(1, 21)).items()})
    monkeypatch.setattr(readings, "_FETCHED_AHEAD_BYTES", 1)
    monkeypatch.setattr(readings, "_BYTES_IN_A_BATCH", 1)
    fetch, ahead = readings._fetched, []
    monkeypatch.setattr(
        readings, "_fetched", lambda at: ahead.append(len(ahead) - len(model.seen)) or fetch(at)
    )
    caption("memory://b")
    assert len(ahead) == 20 and max(ahead) <= 2


def test_a_second_row_that_a_person_gave_a_photo_stays(caption):
    shard("data/a.tar", numbered(1))
    caption("data --output out.parquet")
    table = pandas.read_parquet("out.parquet")
    pandas.concat([table, table.assign(text="Mine.")], ignore_index=True).to_parquet("out.parquet")
    shard("data/b.tar", numbered(2))
    caption("data --output out.parquet")
    assert [text for _, text in rows("out.parquet")] == ["A café 1.", "Mine.", "A café 2."]


class Hosts(type(fsspec.filesystem("memory"))):
    """As with ftp:// and sftp://, the server is an argument and no part of a path."""

    protocol = "hosts"

    def __init__(self, host):
        super().__init__(host=host)
        self.store = {}
        self.pipe("/d/001.png", picture(int(host)))

    @classmethod
    def _strip_protocol(cls, path):
        return infer_storage_options(path)["path"]

    @staticmethod
    def _get_kwargs_from_urls(path):
        return {"host": infer_storage_options(path)["host"]}


@pytest.mark.parametrize("url", ["zip://*::{}.zip", "hosts://{}/d"])
@pytest.mark.parametrize("runs", [["1 2"], ["1", "2", "2 1"]])
def test_two_archives_or_servers_with_the_same_names_are_told_apart(caption, url, runs):
    fsspec.register_implementation("hosts", Hosts, clobber=True)
    for number in (1, 2):
        with zipfile.ZipFile(f"{number}.zip", "w") as archive:
            archive.writestr("d/001.png", picture(number))
    for run in runs:
        caption(f"{' '.join(map(url.format, run.split()))} --output out.parquet")
    assert [text for _, text in rows("out.parquet")] == ["A café 1.", "A café 2."]


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_photo_on_disk_is_not_taken_for_its_namesake_at_a_url(caption, memory, output):
    memory.pipe("/bucket/1.png", picture(1))
    Path("local").mkdir()
    Path("local/1.png").write_bytes(picture(2))
    for source in ("memory://bucket", "local", "local"):
        caption(f"{source} --output {output}")
    names, texts = zip(*written(output), strict=True)
    assert len(set(names)) == len(set(texts)) == len(names) == 2
