"""`python app.py` with the bundled models."""

import os
import re
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from ball_captioner import BallCaptioner
from gradio_client import Client, handle_file

from captioner.cli import main
from captioner.demo.page import EXAMPLES, Actions
from captioner.inference import load

APP = Path(__file__).parents[1] / "app.py"


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
def test_the_app_captions_on_loopback_and_leaves_nothing_when_stopped(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "GRADIO_SERVER_NAME": "localhost"}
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


@pytest.mark.parametrize(
    "name", ["iphone.heic", "Landscape_6.jpg", "grey16.png", "phone_mpo.jpg", "rgba.png"]
)
def test_the_page_gives_the_commands_caption(shared, tmp_path, capsys, name):
    photo = tmp_path / name
    photo.write_bytes((shared / "formats" / name).read_bytes())
    main(["caption", str(photo)])
    answer, *_ = Actions([load()], tmp_path).show([{"path": str(photo)}], "explore", 3, "", "")
    best = answer["results"][0]["candidates"][0]
    mark = "(unsure) " if best["unsure"] else ""
    assert mark + best["text"] == capsys.readouterr().out.strip()


@pytest.mark.parametrize(
    "flags", [["--auth", "me:"], ["--auth", ":secret"], ["--auth", ""], ["--port", "70000"]]
)
def test_wrong_usage_is_one_line(flags, capsys):
    assert main(["demo", *flags]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    ("flags", "loaded"),
    [([], ["transformer", "lstm"]), (["--model", "large"], ["large", "transformer", "lstm"])],
)
def test_the_large_model_is_loaded_only_when_it_is_asked_for(monkeypatch, flags, loaded):
    names = []

    def load(name, device):
        names.append(name or "transformer")
        return BallCaptioner(names[-1])

    monkeypatch.setattr("captioner.cli.demo.load", load)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("captioner.demo.server.serving", mock.Mock(side_effect=KeyboardInterrupt))
    main(["demo", *flags])
    assert names == loaded
