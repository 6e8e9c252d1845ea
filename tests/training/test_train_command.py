import json
import os
import shutil
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

import captioner
from captioner.cli import main
from captioner.io.files import cache_folder
from captioner.model.checkpoint import load_checkpoint
from captioner.training.loop import Trainer

RELEASED = Path(__file__).parents[1] / "released"
TINY = {"learning_rate": 0.01, "decoder.width": 64, "decoder.heads": 2, "decoder.layers": 1}


def history(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def final_weights(folder):
    return torch.load(folder / "resume.pt")["weights"]


def continuing(command, trained, output, **settings):
    """A run from the trained model, which needs no export and so is quick."""
    return command(output, "--init", trained, tiny=False, **{"batch_size": 4, "epochs": 2} | settings)


def test_a_trained_model_describes_new_photos(trained, draw_photos, tmp_path):
    photos = draw_photos(tmp_path, 4, seed=9)
    captions = list(captioner.load(trained).caption_many(sorted(photos.glob("*.png"))))
    assert [caption.text for caption in captions] == [
        f"A {colour} box on a table." for colour in ("red", "green", "blue", "yellow")
    ]
    assert captions[0].attention.shape == (6, 7, 7)


def test_the_run_folder_holds_settings_metrics_and_curves(trained):
    rows = history(trained)
    assert [row["epoch"] for row in rows] == list(range(1, 9))
    assert rows[-1]["loss"] < rows[0]["loss"] / 2
    assert rows[-1]["Bleu_4"] > 0.99
    assert json.loads((trained / "settings.json").read_text())["min_word_count"] == 1
    assert Image.open(trained / "curves.png").width > 500
    assert bool(list(trained.glob("tensorboard/events*"))) == bool(find_spec("tensorboard"))


def test_a_model_without_attention_trains_and_says_so(command, tmp_path, boxes):
    assert main(command(tmp_path, "--decoder", "lstm-initial", epochs=8)) == 0
    caption = captioner.load(tmp_path).caption(boxes / "00.png")
    assert (caption.text, caption.attention) == ("A red box on a table.", None)


def test_fine_tuning_learns_a_new_word_from_mixed_data_sets(command, trained, boxes, draw_photos, tmp_path):
    own = draw_photos(tmp_path / "own", 10, {"Magenta": (230, 20, 230)}, seed=3)
    settings = {"data": (own, boxes), "epochs": 6, "learning_rate": 0.005}
    assert main(continuing(command, trained, tmp_path / "mine", **settings)) == 0
    model = captioner.load(tmp_path / "mine")
    assert model.caption(own / "00.png").text == "A Magenta box on a table."
    assert model.caption(boxes / "01.png").text == "A green box on a table."
    assert model.trained_on > captioner.load(trained).trained_on


def test_captions_come_back_with_their_punctuation_case_and_script(command, trained, draw_photos, tmp_path):
    texts = ["$4.50 (50% off)", "1girl, long_hair", "Bora Bora", "一只猫坐在沙发上。"]
    photos = sorted(draw_photos(tmp_path / "own", 24).glob("*.png"))
    for number, photo in enumerate(photos):
        photo.with_suffix(".txt").write_text(texts[number % 4], encoding="utf-8")
    settings = {"data": (tmp_path / "own",), "epochs": 25, "learning_rate": 0.005}
    assert main(continuing(command, trained, tmp_path / "mine", **settings)) == 0
    model = captioner.load(tmp_path / "mine")
    captions = list(model.caption_many(photos[:4]))
    assert [caption.text for caption in captions] == texts
    assert captions[0].words == ["$4.50", "(50%", "off)"]
    assert len(captions[3].attention) == 8
    assert [model.explain(photo, text).text for photo, text in zip(photos, texts, strict=False)] == texts


@pytest.mark.parametrize("start", [["--init", "transformer"], []], ids=["adapted", "from nothing"])
def test_training_on_the_default_encoder_keeps_the_names(command, sample_photos, tmp_path, start):
    texts = {
        "astronaut": "A space suit.",
        "cat": "A tabby cat.",
        "coffee": "An espresso.",
        "photographer": "A tripod.",
    }
    rows = [{"file_name": str(path), "text": texts[path.stem], "split": "train"} for path in sample_photos]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    settings = {"epochs": 30, "learning_rate": 0.0005} if start else {"epochs": 60} | TINY
    assert (
        main(command(tmp_path / "mine", *start, data=[tmp_path / "list.jsonl"], tiny=False, **settings)) == 0
    )
    assert load_checkpoint(tmp_path / "mine").names == load_checkpoint("transformer").names
    captions = list(captioner.load(tmp_path / "mine").caption_many(sample_photos))
    assert [(one.text, one.unsure) for one in captions] == [(text, False) for text in texts.values()]


@pytest.mark.parametrize("has_model", [True, False])
def test_a_run_of_format_1_goes_on_as_it_would_have(sample_photos, tmp_path, has_model):
    run, photos = shutil.copytree(RELEASED / "run", tmp_path / "run"), tmp_path / "photos"
    shutil.copytree(sample_photos[0].parent, photos)
    shutil.copy(RELEASED / "run-captions.jsonl", photos / "metadata.jsonl")
    if not has_model:
        (run / "config.json").unlink()
    assert main(["train", str(photos), "--config", str(RELEASED / "run.toml"), "--output", str(run)]) == 0
    assert history(run)[:57] == history(RELEASED / "run")
    assert [row["loss"] for row in history(run)[57:]] == pytest.approx([1.992, 1.993, 1.993], abs=0.03)
    assert load_checkpoint(run).vocabulary.words == load_checkpoint(RELEASED / "run").vocabulary.words


def test_a_fine_tuned_encoder_is_stored_in_the_model(command, trained, boxes, tmp_path):
    settings = {"epochs": 1, "fine_tune_stages": 1, "encoder_learning_rate": 1e-4}
    assert main(continuing(command, trained, tmp_path, **settings)) == 0
    before, after = (load_checkpoint(folder).encoder.weights for folder in (trained, tmp_path))
    changed = {name.split(".")[1] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"layer4"}
    assert captioner.load(tmp_path).caption(boxes / "02.png").text == "A blue box on a table."


def test_a_whole_encoder_is_trained_with_no_feature_cache(command, trained, draw_photos, tmp_path, capsys):
    photos = draw_photos(tmp_path / "photos", 12)
    (photos / "03.png").write_bytes(b"not a photo")
    settings = {"data": (photos,), "epochs": 1, "fine_tune_encoder": True, "encoder_learning_rate": 1e-4}
    shards = set(cache_folder().rglob("*.shard"))
    assert main(continuing(command, trained, tmp_path / "model", **settings)) == 0
    assert "03.png" in capsys.readouterr().err
    assert set(cache_folder().rglob("*.shard")) == shards
    before, after = (load_checkpoint(folder).encoder.weights for folder in (trained, tmp_path / "model"))
    changed = {name.split(".")[1] for name in before if not np.array_equal(before[name], after[name])}
    assert changed == {"conv1", "bn1", "layer1", "layer2", "layer3", "layer4"}
    for device in ("cpu", "torch"):
        caption = captioner.load(tmp_path / "model", device).caption(photos / "02.png")
        assert caption.text == "A blue box on a table."


def test_self_critical_training_raises_the_score(command, tmp_path):
    settings = {"epochs": 1, "self_critical_epochs": 3, "self_critical_learning_rate": 0.002}
    assert main(command(tmp_path, "--decoder", "lstm", **settings)) == 0
    before, *_, after = history(tmp_path)
    assert after["CIDEr"] > before["CIDEr"] + 2
    assert after["reward"] > 0


def test_an_offset_holds_up_the_chances_of_the_beam_s_captions(command, trained, boxes, tmp_path):
    def chance_of_the_beam(offset):
        output = tmp_path / str(offset)
        settings = {"epochs": 0, "self_critical_epochs": 3, "self_critical_learning_rate": 0.001}
        assert main(continuing(command, trained, output, self_critical_offset=offset, **settings)) == 0
        best = captioner.load(output).caption(boxes / "00.png", captioner.Options(n_best=5))
        return sum(np.log(one.probabilities).sum() for one in (best, *best.alternatives))

    assert chance_of_the_beam(10) > chance_of_the_beam(0) + 5


@pytest.mark.parametrize(
    ("stop", "more"),
    [
        *((stop, {}) for stop in (3, 8, 9, 19)),
        pytest.param(3, {"fine_tune_encoder": True, "epochs": 1, "self_critical_epochs": 0}, id="tuned"),
    ],
)
def test_a_run_stopped_at_any_step_ends_like_an_unbroken_one(
    command, trained, tmp_path, monkeypatch, stop, more
):
    settings = {"save_seconds": 0, "self_critical_epochs": 1} | more
    assert main(continuing(command, trained, tmp_path / "whole", **settings)) == 0
    arguments, step = continuing(command, trained, tmp_path / "broken", **settings), Trainer._step

    def failing(self, *rest):
        step(self, *rest)
        if self.progress.step == stop:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", failing)
        assert main(arguments) == 130
    assert main(arguments) == 0
    whole, broken = (tmp_path / name for name in ("whole", "broken"))
    assert (whole / "weights.safetensors").read_bytes() == (broken / "weights.safetensors").read_bytes()
    assert [row | {"seconds": 0} for row in history(whole)] == [
        row | {"seconds": 0} for row in history(broken)
    ]


def test_a_killed_process_resumes_to_the_same_weights(command, trained, tmp_path):
    def start(name):
        arguments = continuing(command, trained, tmp_path / name, epochs=6, save_seconds=0)
        return subprocess.Popen([sys.executable, "-m", "captioner", *arguments])

    assert start("whole").wait() == 0
    process = start("killed")
    while process.poll() is None and not (tmp_path / "killed" / "metrics.jsonl").exists():
        time.sleep(0.01)
    process.kill()
    assert process.wait() != 0
    assert start("killed").wait() == 0
    torch.testing.assert_close(
        *(final_weights(tmp_path / name) for name in ("whole", "killed")), rtol=0, atol=0
    )


@pytest.mark.parametrize("more", [{}, {"fine_tune_encoder": True, "epochs": 1}], ids=["frozen", "tuned"])
def test_two_processes_match_one(command, trained, draw_photos, tmp_path, more):
    photos = draw_photos(tmp_path / "photos", 23, seed=5)  # new to the cache, so the two share the extraction
    settings = {"data": (photos,), "decoder.dropout": 0.0, "mixed_precision": False, "batch_size": 3} | more
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    arguments = continuing(command, trained, tmp_path / "two", **settings)
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_nameindex()[0][1]}
    subprocess.run(
        [sys.executable, "-m", *launch, "-m", "captioner", *arguments], env=os.environ | loopback, check=True
    )
    assert main(continuing(command, trained, tmp_path / "one", **settings)) == 0

    one, two = (final_weights(tmp_path / name) for name in ("one", "two"))
    model = load_checkpoint(trained)
    start = model.weights | model.encoder.weights
    moved = sum((one[name] - torch.tensor(start[name.partition(".")[2]])).abs().sum() for name in one)
    assert sum((one[name] - two[name]).abs().sum() for name in one) < moved / 200
    assert history(tmp_path / "two")[-1]["loss"] == pytest.approx(history(tmp_path / "one")[-1]["loss"], 1e-4)


def test_other_settings_other_data_and_other_folders_are_refused(
    command, trained, draw_photos, tmp_path, capsys
):
    before = {path.name: path.read_bytes() for path in trained.iterdir() if path.is_file()}
    model = shutil.copytree(trained, tmp_path / "model", ignore=shutil.ignore_patterns("settings.json"))
    other = draw_photos(tmp_path / "other", 5)
    for arguments, reason in [
        (command(trained, epochs=9), "epochs was 8 and is now 9"),
        (command(trained, epochs=8, data=(other,)), "data was"),
        (command(model), "already holds another model"),
        (command(other), "already holds other files"),
    ]:
        assert main(arguments) == 1
        assert reason in capsys.readouterr().err.splitlines()[-1]
    assert before == {path.name: path.read_bytes() for path in trained.iterdir() if path.is_file()}


def test_an_unreadable_photo_is_reported_and_left_out(command, trained, draw_photos, tmp_path, capsys):
    photos = draw_photos(tmp_path / "photos", 12)
    (photos / "03.png").write_bytes((photos / "03.png").read_bytes()[:200])
    assert main(continuing(command, trained, tmp_path / "model", data=(photos,))) == 0
    assert "03.png" in capsys.readouterr().err


def test_a_non_finite_loss_stops_the_run_and_keeps_the_model(
    command, trained, boxes, tmp_path, monkeypatch, capsys
):
    step = Trainer._step

    def poisoned(self, *rest):
        if self.progress.step == self.steps_per_epoch + 1:
            self.objective.decoder.word_bias.data[5] = torch.nan
        step(self, *rest)

    monkeypatch.setattr(Trainer, "_step", poisoned)
    assert main(continuing(command, trained, tmp_path)) == 1
    assert "not finite" in capsys.readouterr().err
    assert captioner.load(tmp_path).caption(boxes / "00.png").text == "A red box on a table."


def test_too_little_disk_is_reported_before_any_work(
    command, trained, draw_photos, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    photos = draw_photos(tmp_path / "photos", 6)
    assert main(continuing(command, trained, tmp_path / "model", data=(photos,))) == 1
    assert "CAPTIONER_CACHE" in capsys.readouterr().err
    assert not (tmp_path / "model" / "settings.json").exists()


def test_the_best_epoch_is_the_one_kept(command, trained, tmp_path, monkeypatch):
    scores, saved = iter([0.2, 0.9, 0.5]), []
    monkeypatch.setattr("captioner.training.loop.MIN_PHOTOS_TO_CHOOSE", 1)
    monkeypatch.setattr(Trainer, "_validate", lambda self: saved.append(False) or {"CIDEr": next(scores)})
    monkeypatch.setattr("captioner.training.pipeline.save_checkpoint", lambda *_: saved.__setitem__(-1, True))
    assert main(continuing(command, trained, tmp_path, epochs=3)) == 0
    assert saved == [True, True, False]
