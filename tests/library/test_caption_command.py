import errno
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import fake_captioner
import pytest
from library_helpers import contents, kill_after, photos, records, status_of_fork
from PIL import Image

import captioner
from captioner.cli import main
from captioner.records import read_records

COMMAND = [sys.executable, fake_captioner.__file__, "caption"]


def test_one_photo_prints_its_caption_alone(caption):
    photos("a.jpg")
    assert caption("a.jpg") == ("A café 1.\n", "")
    assert caption("a.jpg --n-best 2 --prefix Look").out == "Look 1.\nChoice 2.\n"
    assert json.loads(caption("a.jpg --format coco").out)[0]["caption"] == "A café 1."


def test_a_missing_or_unreadable_path_is_one_line_and_writes_nothing(caption):
    Path("empty.jpg").touch()
    Path("a.NEF").touch()
    assert caption("gone.jpg --output out.csv", 1) == ("", "gone.jpg: no such file or folder\n")
    assert caption("empty.jpg", 1) == ("", "empty.jpg: the file is empty\n")
    assert caption("a.NEF", 1).err == "a.NEF: the file is empty\n"
    assert sorted(contents(".")) == ["a.NEF", "empty.jpg"]


def test_bad_files_are_named_the_rest_carry_on_and_all_are_counted(caption):
    photos("p/a.jpg", "p/sub/c.png")
    for name in ("b\x1b[2J.jpg", "d.aae", "e.AAE", "f.lrv", "g.pdf"):
        Path("p", name).touch()
    out, err = caption("p", 1)
    assert out == "a.jpg\tA café 1.\nsub/c.png\tA café 2.\n"
    assert err.splitlines() == [
        "p/b\\u001b[2J.jpg: the file is empty",
        "2 captioned, 0 already done, 1 failed, 4 passed over (2 .aae, 1 .lrv, 1 .pdf)",
    ]


@pytest.mark.parametrize("output", ["p/metadata.jsonl", "out/a.CSV", "a.json", "a.txt"])
def test_a_rerun_captions_only_new_photos(caption, model, output):
    photos("p/a.jpg", os.fsdecode(b"p/\xe9t\xe9.jpg"), "p/=猫.jpg")
    caption(f"p --output {output}")
    before = contents(".")
    assert caption(f"p --output {output}").err == "0 captioned, 3 already done, 0 failed, 0 passed over\n"
    assert (model.seen, contents(".")) == ([], before)
    photos("p/new.jpg")
    caption(f"p --output {output}")
    assert model.seen == ["new.jpg"]


def test_photos_given_twice_or_by_a_glob_come_once(caption):
    photos("p/a.jpg", "p/b.jpg")
    caption("p --sidecar txt --output p/out.jsonl")
    out, err = caption("p/b.jpg p/a.txt p/a.jpg ./p/../p/b.jpg")
    assert out == "b.jpg\tA café 2.\na.jpg\tA café 1.\n"
    assert "0 failed, 0 passed over" in err


def test_the_same_name_in_two_folders_never_shares_a_result(caption):
    photos("one/a.jpg", "two/a.jpg")
    caption("one two --output both.jsonl")
    assert records("both.jsonl") == [("one/a.jpg", "A café 1."), ("two/a.jpg", "A café 2.")]
    for output in ("turns.jsonl", "one/metadata.jsonl"):
        for paths in ("one", "two", "two one"):
            caption(f"{paths} --output {output} --attention maps")
        assert records(output) == [("a.jpg", "A café 1."), ("../two/a.jpg", "A café 2.")]
    assert sorted(contents("maps")) == ["__/two/a.jpg.attention.jpg", "a.jpg.attention.jpg"]


def test_a_moved_library_is_done_but_another_memory_card_is_not(caption, model):
    photos("card/a.jpg")
    caption("card --output out.jsonl")
    Path("card").rename("moved")
    caption("moved --output out.jsonl")
    assert model.seen == []
    Path("other").mkdir()
    Image.new("RGB", (300, 200), (9, 0, 0)).save("other/a.jpg", "PNG")
    assert "no longer there, such as a.jpg" in caption("other --output out.jsonl").err
    assert records("out.jsonl") == [("a.jpg", "A café 1."), ("../other/a.jpg", "A café 9.")]


def test_sidecars_are_one_line_and_replace_nothing_without_overwrite(caption):
    photos("p/a.v2.jpg", "p/b.jpg", "p/c.jpg")
    Path("p/b.txt").write_text("Mine")
    Path("p/b.txt").chmod(0o600)
    Path("p/c.txt").write_text("\n")
    before = contents("p")
    assert "2 captioned, 1 already done" in caption("p --sidecar txt").err
    assert contents("p") == before | {"a.v2.txt": "A café 1.\n".encode(), "c.txt": "A café 3.\n".encode()}
    caption("p --sidecar txt --overwrite")
    assert (Path("p/b.txt").read_text("utf-8"), Path("p/b.txt").stat().st_mode & 0o777) == (
        "A café 2.\n",
        0o600,
    )


def test_photos_with_one_stem_get_a_sidecar_each_even_when_captioned_apart(caption):
    names = ["p/a.jpg", "p/A.png", "p/a.jpg.webp"]
    photos(*names)
    for name in names:
        assert "named in full" in caption(f"{name} --sidecar caption").err
    assert [Path(f"{name}.caption").read_text("utf-8") for name in names] == [
        f"A café {n}.\n" for n in (1, 2, 3)
    ]


def test_a_damaged_xmp_file_fails_its_photo_and_is_left_alone(caption):
    photos("p/a.jpg", "p/b.jpg")
    Path("p/a.jpg.xmp").write_text("<x:xmpmeta")
    err = caption("p --sidecar xmp --overwrite", 1).err
    assert "p/a.jpg.xmp: left as it is" in err
    assert "1 captioned, 0 already done, 1 failed" in err
    assert Path("p/a.jpg.xmp").read_text() == "<x:xmpmeta"
    assert "0 captioned, 1 already done, 1 failed" in caption("p --sidecar xmp", 1).err


def test_a_missing_sidecar_follows_the_corrected_record(caption, model):
    photos("p/a.jpg")
    caption("p --output out.csv")
    Path("out.csv").write_bytes(Path("out.csv").read_bytes().replace("A café 1.".encode(), b"Our Rex"))
    assert "1 already done (1 given a sidecar)" in caption("p --output out.csv --sidecar txt").err
    assert (model.seen, Path("p/a.txt").read_text()) == ([], "Our Rex\n")


def test_an_unsure_picture_keeps_its_record_is_named_and_gets_no_sidecar(caption, model):
    photos("p/blank.png", "p/dog.png", first=0)
    line = "p --output out.jsonl --sidecar txt --sidecar xmp"
    err = caption(line).err
    assert "p/blank.png: unsure" in err
    assert "2 captioned (1 unsure)" in err
    assert [json.loads(each)["unsure"] for each in Path("out.jsonl").read_bytes().splitlines()] == [
        True,
        False,
    ]
    caption(line)
    assert (model.seen, sorted(contents("p"))) == ([], ["blank.png", "dog.png", "dog.png.xmp", "dog.txt"])
    caption(f"{line} --keep-unsure")
    assert Path("p/blank.txt").read_text("utf-8") == "A café 0.\n"


def test_attention_gives_each_photo_one_picture_which_is_never_taken_for_a_photo(caption, model):
    photos("p/a.jpg", "p/a.png", "p/sub/a.jpg", "q/a.jpg")
    for _ in range(2):
        caption("p --attention p/maps")
        assert len(model.seen) == 3
    before = contents("p/maps")
    assert sorted(before) == ["a.jpg.attention.jpg", "a.png.attention.jpg", "sub/a.jpg.attention.jpg"]
    caption("q --attention p/maps")
    assert len(contents("p/maps")) == 4
    assert contents("p/maps").items() > before.items()


def test_a_model_without_attention_says_so_and_still_captions(caption, model):
    photos("a.jpg")
    model.has_attention = False
    out, err = caption("a.jpg --attention maps")
    assert (out, Path("maps").exists()) == ("A café 1.\n", False)
    assert "no attention" in err


@pytest.mark.parametrize("first", [0, 1])
def test_shards_cover_each_photo_once_and_new_photos_move_none(caption, first):
    def shards():
        return [
            {line.split()[0] for line in caption(f"p --shard {first + i}/3").out.splitlines()}
            for i in range(3)
        ]

    photos(*(f"p/{number}.jpg" for number in range(30)))
    before = shards()
    assert sum(map(len, before)) == len(set().union(*before)) == 30
    assert all(before)
    photos("p/00.jpg")
    assert [shard - {"00.jpg"} for shard in shards()] == before


@pytest.mark.parametrize(
    "flags",
    [
        "--output a.jpg",
        "--output .",
        "--output a.jpg --format text --overwrite",
        "--attention a.jpg",
        "--beam 0",
    ],
)
def test_wrong_usage_is_status_2_and_harms_nothing(caption, flags):
    photos("a.jpg")
    before = contents(".")
    assert len(caption(f"a.jpg {flags}", 2).err.splitlines()) == 1
    assert contents(".") == before


@pytest.mark.parametrize("shard", ["4/3", "0/0", "2", "a/b"])
def test_a_wrong_shard_is_refused(shard):
    with pytest.raises(SystemExit, match="2"):
        main(["caption", ".", "--shard", shard])


def test_interrupted_overwriting_loses_no_record(caption, model, monkeypatch):
    photos("p/a.jpg", "p/b.jpg")
    caption("p --output out.jsonl")

    def interrupted(paths, options):
        yield model.caption(next(paths), options)
        raise KeyboardInterrupt

    monkeypatch.setattr(model, "try_many", interrupted)
    assert "Interrupted: 1 captioned" in caption("p --output out.jsonl --overwrite --prefix New", 130).err
    assert sorted(records("out.jsonl")) == [("a.jpg", "New 1."), ("b.jpg", "A café 2.")]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "flags", ["--output @/out.jsonl --sidecar txt", "--output @/out.json --sidecar xmp", "--output @/out.csv"]
)
def test_a_run_killed_at_20_random_moments_ends_equal_to_an_unbroken_one(caption, flags):
    photos(*(f"whole/{number % 3}/{number}.png" for number in range(120)), first=0)
    shutil.copytree("whole", "broken")
    caption(f"whole {flags.replace('@', 'whole')}")
    line, chance = f"broken {flags.replace('@', 'broken')}", random.Random(flags)
    for _ in range(20):
        lines = chance.randrange(1, 400)
        assert status_of_fork(line, lambda lines=lines: kill_after(lines)) == -signal.SIGKILL
    assert not re.match("120 captioned", caption(line).err.splitlines()[-1])
    assert contents("broken") == contents("whole")


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("suffix", ["jsonl", "csv", "json", "txt"])
def test_after_a_full_disk_the_same_command_finishes_the_job(caption, suffix):
    resource = pytest.importorskip("resource")
    photos(*(f"p/{number}.png" for number in range(20)))
    caption(f"p --output p/whole.{suffix}")
    line = f"p --output p/out.{suffix}"
    assert status_of_fork(line, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (201, 201))) == 1
    assert len(read_records(Path(f"p/out.{suffix}"))) > 0  # and no half of one
    caption(line)
    assert Path(f"p/out.{suffix}").read_bytes() == Path(f"p/whole.{suffix}").read_bytes()


def test_a_full_disk_stops_the_sidecars_at_once_with_one_line(caption, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    photos("p/a.jpg", "p/b.jpg")
    monkeypatch.setattr(os, "fsync", full)
    assert re.fullmatch(
        r"captioner: \S+a.txt: No space left on device; .*\n", caption("p --sidecar txt", 1).err
    )
    assert sorted(contents("p")) == ["a.jpg", "b.jpg"]


def test_a_closed_pipe_ends_quietly():
    photos("p/a.jpg", "p/b.jpg")
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run([*COMMAND, "p"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (done.returncode, done.stderr) == (0, b"")


def test_a_terminal_gets_a_progress_bar_with_rate_and_time_left(caption):
    photos("p/a.jpg", "p/b.jpg")
    assert "photo/s" not in caption("p").err
    reading, terminal = os.openpty()
    subprocess.run([*COMMAND, "p"], stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(reading, 4096).decode()
    os.close(reading)
    os.close(terminal)
    assert re.search(r"2/2 \[[\d:]+<00:00, +[\d.]+(photo/s|s/photo)", shown)


def test_a_mistyped_path_does_not_change_the_other_photos_names(caption):
    photos("p/a.jpg")
    assert caption("p typo", 1).out == "a.jpg\tA café 1.\n"


def test_one_unsure_picture_is_marked_as_in_a_folder(caption):
    photos("blank.png", first=0)
    assert caption("blank.png").out == "(unsure) A café 0.\n"


def test_an_unsure_picture_is_not_looked_at_again_unless_it_could_now_be_sure(caption, model):
    photos("p/blank.png", first=0)
    caption("p --sidecar txt")
    caption("p --sidecar txt")
    assert model.seen == []
    caption("p --sidecar txt --model other")
    assert model.seen == ["blank.png"]


def test_the_version_is_printed(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"captioner {captioner.__version__}\n"


def test_python_does_what_the_command_does_and_returns_the_counts():
    photos("p/blank.png", "p/a.jpg", first=0)
    Path("p/b.jpg").touch()
    counts = captioner.caption_folder("p", output="out.jsonl", sidecar="txt")
    assert (counts.captioned, counts.unsure, counts.done, counts.failed) == (2, 1, 0, 1)
    assert records("out.jsonl") == [("a.jpg", "A café 1."), ("blank.png", "A café 0.")]
    assert Path("p/a.txt").read_text("utf-8") == "A café 1.\n"
    assert captioner.caption_folder([Path("p")], output="out.jsonl", sidecar=["txt"]).done == 2


@pytest.mark.parametrize(
    "wrong", [{"sidecar": "doc"}, {"format": "xml"}, {"shard": (3, 2)}, {"shard": (0, 0)}]
)
def test_python_refuses_what_the_flags_would(wrong):
    with pytest.raises(captioner.UsageError):
        captioner.caption_folder(".", **wrong)


def test_importing_the_package_leaves_the_folder_job_and_the_evaluation_for_later():
    late = "[name for name in sys.modules if name in ('captioner.library', 'captioner.evaluation')]"
    code = f"import captioner, sys; print({late}, captioner.evaluate.__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["[]", "evaluate"]


@pytest.mark.parametrize("suffix", ["jsonl", "csv"])
def test_hugging_faces_loader_finds_every_caption_beside_folders_named_like_splits(
    caption, monkeypatch, tmp_path, suffix
):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    datasets = pytest.importorskip("datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    photos("photos/a.png", "photos/test/b.png", "photos/train ride/c.png")
    Path("photos/test/b.txt").write_text("Mine")
    caption(f"photos --output photos/metadata.{suffix} --sidecar txt --sidecar xmp")
    loaded = datasets.load_dataset(
        "imagefolder", data_files="photos/**", split="train", cache_dir=str(tmp_path / "hub")
    )
    found = {row["image"].getpixel((0, 0))[0]: row["text"] for row in loaded}
    assert found == {1: "A café 1.", 2: "Mine", 3: "A café 3."}


def test_shards_running_at_once_share_the_catalogue(caption):
    photos(*(f"p/{number}.png" for number in range(60)))
    shards = [
        subprocess.Popen(
            [*COMMAND, "p", "--sidecar", "txt", "--shard", f"{index}/3"],
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
        )
        for index in range(3)
    ]
    assert [len(shard.communicate()[1].splitlines()) for shard in shards] == [1, 1, 1]
    assert caption("p --sidecar txt --overwrite --prefix New").err.endswith("0 passed over\n"), (
        "no text was saved"
    )
