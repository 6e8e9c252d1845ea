"""Other people's captioners and their prompts, in the commands. These need the `hub` extra."""

# ruff: noqa: F811

import json
from itertools import accumulate
from pathlib import Path

import numpy as np
import pytest
from hub_models import blip, chat  # noqa: F401
from PIL import Image

import captioner
from captioner import Options, UsageError
from captioner.cli import main
from captioner.decoding.answers import Answer
from captioner.records import read_records
from captioner.records.sidecars import open_sidecar


@pytest.fixture
def caption(blip, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path / ".cache"))
    Image.new("RGB", (60, 40), "red").save("a.png")
    return lambda *flags: main(["caption", ".", "--model", blip, *flags])


@pytest.fixture
def echo(monkeypatch):
    """The model answers with its prompt, and never ends one that starts with "Loop"."""
    asked = []

    def answers(self, image, options):
        asked.append(options.prompt)
        tokens = options.prompt.splitlines(keepends=True)
        return [Answer(list(accumulate(tokens)), [-0.1] * (len(tokens) + (asked[-1][:4] != "Loop")))]

    monkeypatch.setattr("captioner.runtime.hub_runtime.HubModel.answers", answers)
    return asked


def test_blip_goes_on_from_a_prompt(caption, capsys):
    assert caption("--prompt", "a red") == 0
    assert capsys.readouterr().out == "a.png\tdog\n"


@pytest.mark.parametrize("shape", [(64, 64, 3), (1, 1, 3), (2, 300, 3)])
def test_a_prompt_reaches_a_model_that_takes_instructions(chat, shape):
    model, photo = captioner.load(chat), np.zeros(shape, np.uint8)
    first, second = (model.caption(photo, Options(beam=1, prompt=prompt)) for prompt in ("dog", "red grass"))
    assert first.probabilities != second.probabilities
    with pytest.raises(UsageError, match="too long"):
        model.caption(photo, Options(prompt="dog " * 200))


@pytest.mark.parametrize("output", ["out.txt", "out.jsonl", "out.csv", "out.json"])
def test_a_long_answer_of_many_lines_is_the_same_everywhere(caption, echo, output):
    answer = '=Menu:\r\n\n\t- "Soup" & <b>bread</b>\x0b\u2028' + "Café, 2; 犬.\n" * 400
    flags = "--prompt", answer, "--output", output, "--sidecar", "txt", "--sidecar", "xmp"
    assert caption(*flags) == caption(*flags) == 0 and len(echo) == 1
    texts = [read_records(Path(output))[0].text, *(open_sidecar(n).text for n in ("a.txt", "a.png.xmp"))]
    assert texts == [" ".join(answer.split())] * 3


def test_a_new_prompt_retries_what_was_held_back(caption, echo):
    for prompt in ("Loop.", "Loop.", "A box.", "Another."):
        assert caption("--sidecar", "txt", "--prompt", prompt) == 0
    assert echo == ["Loop.", "A box."] and Path("a.txt").read_text() == "A box.\n"


def test_a_correction_outlasts_resizing_the_photo(caption):
    caption("--sidecar", "txt")
    Path("a.txt").write_text("My own words.")
    caption("--sidecar", "txt")
    Image.open("a.png").resize((30, 20)).save("a.png")
    assert caption("--sidecar", "txt") == 0 and Path("a.txt").read_text() == "My own words."


@pytest.mark.parametrize(
    "flags", [["--keywords"], ["--template", "{caption} {keywords}"], ["--avoid", "dog"]]
)
def test_what_it_cannot_do_is_refused(caption, capsys, flags):
    assert caption("--sidecar", "txt", *flags) == 2
    assert "captioner's own models" in capsys.readouterr().err and not Path("a.txt").exists()


def test_in_a_comparison_the_prompt_is_not_for_our_model(blip, caption, capsys):
    Path("a.txt").write_text("A red box.")
    flags = ["evaluate", ".", "--prompt", "a", "--no-meteor", "--json"]
    assert main(flags) == 2 and "takes no --prompt" in capsys.readouterr().err
    assert main([*flags, "--compare", blip]) == 0
    assert json.loads(capsys.readouterr().out)["signature"].count("prompt='a'") == 1
