"""`python app.py` with the bundled models."""

import io
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from ball_captioner import BallCaptioner
from demo_helpers import BallModels
from gradio_client import Client, handle_file
from PIL import Image

from captioner.cli import main
from captioner.demo import answers
from captioner.demo.models import Models
from captioner.demo.page import EXAMPLES
from captioner.errors import CaptionerError
from captioner.inference import load

APP = Path(__file__).parents[2] / "app.py"


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
def test_the_app_captions_on_loopback_and_leaves_nothing_when_stopped(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, APP], env=environment, stderr=subprocess.PIPE, text=True) as app:
        try:
            address = next(found[1] for line in app.stderr if (found := re.match(r"Open (\S+)", line)))
            assert address.startswith("http://127.0.0.1:")
            client = Client(address, verbose=False, analytics_enabled=False)
            text, *_ = client.predict(handle_file(EXAMPLES / "cat.jpg"), api_name="/caption")
            assert text == load().caption(EXAMPLES / "cat.jpg").text
            assert list(tmp_path.rglob("cat.jpg"))
        finally:
            app.terminate()
    assert app.returncode == 0
    assert not list(tmp_path.rglob("cat.jpg"))


def test_the_page_gives_the_commands_captions(shared, tmp_path, capsys):
    names = ["iphone.heic", "Landscape_6.jpg", "grey16.png", "phone_mpo.jpg", "rgba.png", "animated.gif"]
    photos = [Path(shutil.copy(shared / "formats" / name, tmp_path)) for name in names]
    Image.open(EXAMPLES / "cat.jpg").resize((2400, 1800)).save(tmp_path / "reduced.jpg")
    photos.append(tmp_path / "reduced.jpg")
    main(["caption", str(tmp_path), "--format", "jsonl"])
    records = {
        record.pop("file_name"): record for record in map(json.loads, capsys.readouterr().out.splitlines())
    }
    models = Models(load())
    sent = [io.BytesIO(photo.read_bytes()) for photo in photos]
    cards = answers.cards(models.first, sent, models.input_size("transformer"))
    for photo, card in zip(photos, cards, strict=True):
        explored = answers.explore([models.first], photo, 3, "", None)["results"][0]["candidates"][0]
        assert card["candidates"][0] == records[photo.name]
        assert explored["text"] == records[photo.name]["text"]


@pytest.mark.parametrize(
    "flags",
    [["--auth", "me:"], ["--auth", ":secret"], ["--auth", ""], ["--port", "70000"], ["--port", "http"]],
)
def test_wrong_usage_is_one_line(flags, capsys):
    assert main(["demo", *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("environment", "flags", "place"),
    [
        ({}, [], ("127.0.0.1", None)),
        ({"GRADIO_SERVER_NAME": "localhost", "GRADIO_SERVER_PORT": "8001"}, [], ("localhost", 8001)),
        (
            {"GRADIO_SERVER_NAME": "localhost", "GRADIO_SERVER_PORT": "8001"},
            ["--host", "127.0.0.1", "--port", "8002"],
            ("127.0.0.1", 8002),
        ),
    ],
)
def test_options_come_before_gradios_variables(monkeypatch, environment, flags, place):
    serving = mock.Mock(side_effect=KeyboardInterrupt)
    monkeypatch.setattr("captioner.cli.demo.load", lambda *_: BallCaptioner("transformer"))
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("captioner.demo.server.serving", serving)
    with mock.patch.dict(os.environ, environment):
        main(["demo", *flags])
    assert serving.call_args.args[1:3] == place


def test_downloads_are_asked_for_and_measured(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    models = Models(BallCaptioner("transformer"))
    assert models.prepare("large", "captions", False) == {"state": "ask", "megabytes": 813}
    assert models.prepare("transformer", "search", False) == {"state": "ask", "megabytes": 410}
    (download,) = models.downloads("large", "captions")
    blobs = tmp_path / "models--google--siglip-base-patch16-224" / "blobs"
    blobs.mkdir(parents=True)
    assert download.megabytes_done() == 0
    (blobs / f"{download.file.sha256}.1a2b.incomplete").write_bytes(bytes(500_000))
    assert download.megabytes_done() == 0.5


def test_a_failed_download_can_be_tried_again():
    models = BallModels()
    models.open = mock.Mock(side_effect=[CaptionerError("no network"), "the model"])
    with pytest.raises(CaptionerError, match="no network"):
        while True:
            assert models.prepare("large", "captions", True)["state"] == "loading"
    while models.prepare("large", "captions", True)["state"] != "ready":
        pass
    assert models.captioner("large") == "the model"
