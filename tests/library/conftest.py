import shlex

import fake_captioner
import pytest

from captioner.cli import main


@pytest.fixture(autouse=True)
def model(monkeypatch, tmp_path, tmp_path_factory):
    model = fake_captioner.FakeModel()
    monkeypatch.setattr("captioner.library.folder.load", lambda *_: model)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path_factory.mktemp("cache")))
    return model


@pytest.fixture
def caption(capsys, model):
    def run(line, status=0):
        model.seen.clear()
        assert main(["caption", *(shlex.split(line) if "--template" in line else line.split())]) == status
        return capsys.readouterr()

    return run
