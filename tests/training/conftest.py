"""These tests need the `train` extra. They use a tiny CNN with random weights and drawn photos."""

import json
from importlib.util import find_spec

import numpy as np
import pytest
from PIL import Image, ImageDraw

from captioner.cli import main

if not find_spec("torch"):
    collect_ignore_glob = ["test_*.py"]

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 50, 230), "yellow": (240, 230, 20)}
TINY = {"learning_rate": 0.01, "batch_size": 4, "decoder.width": 64, "decoder.heads": 2, "decoder.layers": 1}


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    import timm
    import torch
    from safetensors.torch import save_file

    folder = tmp_path_factory.mktemp("encoder")
    torch.manual_seed(0)
    save_file(
        timm.create_model("test_resnet", zero_init_last=False).state_dict(), folder / "model.safetensors"
    )
    (folder / "config.json").write_text(json.dumps({"architecture": "test_resnet"}))
    return folder


@pytest.fixture(scope="session")
def draw_photos():
    def draw(folder, count, colours=COLOURS, seed=0):
        """Boxes of one colour each, with text sidecars. Every third photo has several captions."""
        folder.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(seed)
        for number in range(count):
            name, colour = list(colours.items())[number % len(colours)]
            photo = Image.fromarray(random.integers(100, 130, (48, 64, 3), np.uint8))
            left, top = random.integers(0, 20, 2)
            ImageDraw.Draw(photo).rectangle((left, top, left + 40, top + 28), colour)
            photo.save(folder / f"{number:02}.png")
            (folder / f"{number:02}.txt").write_text(f"A {name} box on a table.\n" * (1 if number % 3 else 3))
        return folder

    return draw


@pytest.fixture(scope="session")
def boxes(draw_photos, tmp_path_factory):
    return draw_photos(tmp_path_factory.mktemp("boxes"), 40)


@pytest.fixture(scope="session")
def command(tiny_encoder, boxes, tmp_path_factory):
    def arguments(output, *flags, data=(boxes,), tiny=True, **settings):
        config = tmp_path_factory.mktemp("config") / "settings.toml"
        settings = (TINY | {"encoder": str(tiny_encoder)} if tiny else {}) | settings
        config.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items()))
        return [str(part) for part in ("train", *data, "--output", output, "--config", config, *flags)]

    return arguments


@pytest.fixture(scope="session")
def trained(command, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    assert main(command(folder, epochs=8, tensorboard=bool(find_spec("tensorboard")))) == 0
    return folder
