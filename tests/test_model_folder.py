import json
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

import captioner
from captioner.cli import main
from captioner.errors import CaptionerError
from captioner.model.checkpoint import BUNDLED, load_checkpoint, model_folder, save_checkpoint
from captioner.model.hub import hub_file
from captioner.model.pretrained import CLIP, SIGLIP
from captioner.runtime.sessions import prepared

FILES = [
    "config.json",
    "vocab.json",
    "names.json",
    "weights.safetensors",
    "encoder.onnx",
    "start.onnx",
    "step.onnx",
]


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
@pytest.mark.parametrize("damage", ["deleted", "halved", "emptied", "zeroed"])
def test_a_damaged_folder_gives_one_line_that_names_the_file(copy, complaint, name, damage):
    content = (copy / name).read_bytes()
    (copy / name).unlink()
    half = len(content) // 2
    damaged = {
        "halved": content[:half],
        "emptied": b"",
        "zeroed": content[:half] + bytes(200) + content[half + 200 :],
    }
    if damage != "deleted":
        (copy / name).write_bytes(damaged[damage])
    message = complaint(copy)
    assert "my-model" in message and name in message


def test_another_model_s_files_are_noticed(copy, complaint):
    (copy / "vocab.json").write_text(json.dumps(json.loads((copy / "vocab.json").read_text())[:-1]))
    assert "vocab.json" in complaint(copy)
    shutil.copy(model_folder("transformer") / "step.onnx", copy)
    assert "step.onnx" in complaint(copy)


def test_a_model_of_format_1_gives_the_captions_that_it_gave(sample_photos):
    model = captioner.load(Path(__file__).parent / "released" / "run")
    assert model.caption(sample_photos[3]).text == "A on a tripod a man."


RELEASED_CAPTIONS = {
    "transformer": [
        "A woman is standing in front of a flag.",
        "A close up of a cat wearing a tie.",
        "A cup of coffee sitting on a white plate.",
        "A man wearing a suit and tie standing on a field.",
    ],
    "lstm": [
        "A woman is standing in front of a microphone.",
        "A close up of a cat wearing a tie.",
        "A cup of coffee sitting on a white plate.",
        "A man in a suit and tie standing on a field.",
    ],
}


@pytest.mark.parametrize("name", RELEASED_CAPTIONS)
def test_the_bundled_models_of_format_1_give_the_captions_that_they_gave(name, sample_photos, tmp_path):
    command = ["git", "archive", "-o", tmp_path / "old.zip", "0a31aee", f"checkpoints/{name}"]
    if not shutil.which("git") or subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
        pytest.skip("needs the git history")
    shutil.unpack_archive(tmp_path / "old.zip", tmp_path)
    captions = captioner.load(tmp_path / "checkpoints" / name).caption_many(sample_photos)
    same = [caption.text == text for caption, text in zip(captions, RELEASED_CAPTIONS[name], strict=True)]
    assert sum(same) >= 3  # another kind of CPU rounds differently, which can change a word


def test_a_damaged_encoder_is_named_and_leaves_nothing_behind(tmp_path, monkeypatch, complaint):
    good = hub_file(CLIP.repository, CLIP.revision)
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / "cache"))
    placed = tmp_path / "cache" / "encoders" / CLIP.repository.replace("/", "--") / "model.safetensors"
    placed.parent.mkdir(parents=True)
    with shutil.copyfile(good, placed).open("r+b") as file:
        file.seek(80_000_000)
        file.write(bytes(4_000_000))
    assert f"{placed} is damaged: its checksum" in complaint("lstm")
    assert not list((tmp_path / "cache").rglob("*.onnx"))


def test_a_full_disk_is_named_as_such_and_a_killed_run_s_files_are_cleared(tmp_path, monkeypatch, complaint):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    (tmp_path / "scratch").mkdir()
    (tmp_path / "scratch" / "weights").write_text("left by a killed run")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    message = complaint("lstm")
    assert "make room" in message and "damaged" not in message
    assert not (tmp_path / "scratch").exists()


def test_a_download_says_its_size_and_uses_the_hub_s_own_token(tmp_path, monkeypatch, caplog):
    def refusing(*arguments, **options):
        assert "token" not in options and "(813 MB)" in caplog.text
        raise OSError from type("Refused", (Exception,), {"response": SimpleNamespace(status_code=401)})()

    caplog.set_level("INFO", "captioner")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", refusing)
    with pytest.raises(CaptionerError, match="HTTP status 401"):
        hub_file(SIGLIP.repository, SIGLIP.revision)


def test_a_newer_format_asks_for_an_upgrade(copy, complaint):
    (copy / "config.json").write_text('{"format": 99}')
    assert "upgrade captioner" in complaint(copy)


def test_a_missing_model_names_the_bundled_ones(complaint):
    assert "transformer, large, lstm" in complaint("transfromer")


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
