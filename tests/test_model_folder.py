import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from PIL import Image

from captioner.cli import main
from captioner.errors import CaptionerError
from captioner.model.checkpoint import BUNDLED, load_checkpoint, model_folder, save_checkpoint
from captioner.model.hub import hub_file
from captioner.runtime.sessions import prepared

FILES = ["config.json", "vocab.json", "weights.safetensors", "encoder.onnx", "start.onnx", "step.onnx"]


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(model_folder("lstm"), tmp_path / "my-model")


@pytest.fixture
def complaint(tmp_path, capsys):
    def caption_with(model):
        Image.new("RGB", (8, 8)).save(tmp_path / "photo.png")
        assert main(["caption", str(tmp_path / "photo.png"), "--model", str(model)]) == 1
        lines = [line for line in capsys.readouterr().err.splitlines() if not line.startswith("Preparing")]
        assert len(lines) == 1
        return lines[0]

    return caption_with


@pytest.mark.parametrize("name", BUNDLED)
def test_a_bundled_model_is_small_and_survives_saving(name, tmp_path):
    checkpoint = load_checkpoint(name)
    assert sum(file.stat().st_size for file in model_folder(name).iterdir()) < 40e6
    assert checkpoint.encoder.weights == {}
    save_checkpoint(checkpoint, tmp_path)
    assert load_checkpoint(tmp_path).digest == checkpoint.digest


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["deleted", "halved", "emptied"])
def test_a_damaged_folder_gives_one_line_that_names_the_file(copy, complaint, name, damage):
    content = (copy / name).read_bytes()
    (copy / name).unlink()
    if damage != "deleted":
        (copy / name).write_bytes(content[: len(content) // 2 if damage == "halved" else 0])
    message = complaint(copy)
    assert "my-model" in message and name in message


def test_another_model_s_files_are_noticed(copy, complaint):
    shutil.copy(model_folder("transformer") / "step.onnx", copy)
    assert "step.onnx" in complaint(copy)
    (copy / "vocab.json").write_text(json.dumps(json.loads((copy / "vocab.json").read_text())[:-1]))
    assert "vocab.json" in complaint(copy)


def test_a_newer_format_asks_for_an_upgrade(copy, complaint):
    (copy / "config.json").write_text('{"format": 99}')
    assert "upgrade captioner" in complaint(copy)


def test_a_missing_model_names_the_bundled_ones(complaint):
    assert "transformer or lstm" in complaint("transfromer")


def test_with_no_network_the_error_says_what_to_get_and_where_to_put_it(tmp_path, monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError

    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", offline)
    place = tmp_path / "encoders" / "maker--net" / "model.safetensors"
    with pytest.raises(CaptionerError) as raised:
        hub_file("maker/net", "abc")
    assert f"maker/net/resolve/abc/model.safetensors and save it as {place}" in str(raised.value)
    place.parent.mkdir(parents=True)
    place.write_bytes(b"")
    assert hub_file("maker/net", "abc") == place


def test_preparation_happens_once_and_again_after_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    builds = []

    def build():
        builds.append(time.sleep(0.05))
        return b"a graph"

    with ThreadPoolExecutor(4) as pool:
        (path,) = set(pool.map(lambda _: prepared("step", "abc", build), range(4)))
    assert len(builds) == 1
    path.write_bytes(b"a grape")
    assert prepared("step", "abc", build).read_bytes() == b"a graph"
    assert len(builds) == 2


@pytest.mark.skipif(find_spec("torch") is not None, reason="needs an install without PyTorch")
@pytest.mark.parametrize(
    "command", [["train", "x", "--output", "y"], ["caption", "photo.png", "--device", "cuda"]]
)
def test_without_pytorch_the_command_says_how_to_install_it(command, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.new("RGB", (8, 8)).save("photo.png")
    assert main(command) == 2
    assert 'pip install ".[train]"' in capsys.readouterr().err
