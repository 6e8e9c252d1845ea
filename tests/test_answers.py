"""What surrounds someone else's model and needs no PyTorch: its files, and its answers as captions."""

import json
from itertools import accumulate

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import captioner
from captioner import CaptionerError, Options, UsageError
from captioner.decoding.answers import LOOP_TOKENS, Answer, as_caption, loop_start
from captioner.model.checkpoint import load_checkpoint
from captioner.model.snapshots import find_snapshot
from captioner.records.text import checked_caption, one_line


def answered(tokens, ended=True):
    answer = Answer(list(accumulate(tokens)), [np.log(0.5)] * (len(tokens) + ended))
    return as_caption(answer, Options())


def test_a_word_has_the_probability_of_its_tokens():
    caption = answered([" A", " fla", "min", "go", ".", "\n", "It", " wades"])
    assert (caption.text, caption.words) == ("A flamingo. It wades", ["A", "flamingo.", "It", "wades"])
    assert caption.probabilities == pytest.approx([1 / 2, 1 / 16, 1 / 4, 1 / 2])
    assert caption.confidence == pytest.approx(0.5) and not caption.unsure


def test_a_character_may_take_two_tokens():
    caption = as_caption(Answer(["\ufffd", "犬", "犬が"], np.log([0.5, 0.5, 0.1, 1])), Options())
    assert caption.words == ["犬", "が"] and caption.probabilities == pytest.approx([0.25, 0.1])


@pytest.mark.parametrize(
    ("tokens", "ended"),
    [([], True), ([], False), (["\n"], True), (["A dog"], False), (["dog " * 3000], True)],
)
def test_an_empty_or_cut_answer_is_unsure(tokens, ended):
    caption = answered(tokens, ended)
    assert caption.unsure and caption.confidence == 0 and checked_caption(caption.text) == caption.text


@given(st.lists(st.text(max_size=6), max_size=8))
def test_any_answer_is_one_line_that_needs_no_escapes(tokens):
    caption = answered(tokens)
    assert one_line(caption.text) == checked_caption(caption.text) == caption.text
    assert "".join(caption.words) == caption.text.replace(" ", "")
    assert len(caption.probabilities) == len(caption.words)


def test_a_loop_is_a_long_run_that_comes_again():
    assert loop_start([*range(50), *range(10, 10 + LOOP_TOKENS)]) == 50
    assert loop_start([*range(50), *range(10, 9 + LOOP_TOKENS)]) is None


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"config.json": None}, "no config.json"),
        ({"config.json": [1]}, "damaged"),
        ({"model.safetensors": None, "pytorch_model.bin": ""}, "pickled"),
        ({"model.safetensors.index.json": {"weight_map": {"a": "part.bin"}}}, "pickled"),
        ({"config.json": {"transformers_weights": "adapter_model.bin"}}, "could load code"),
        ({"config.json": {"text_config": {"attn_implementation": "owner/kernel"}}}, "could load code"),
        ({"config.json": {"quantization_config": {"quant_method": "mxfp4"}}}, "could load code"),
        ({"adapter_config.json": {}}, "adapter"),
    ],
)
def test_files_that_could_bring_code_are_refused(files, message, tmp_path):
    for name, content in ({"config.json": {}, "model.safetensors": ""} | files).items():
        if content is not None:
            (tmp_path / name).write_text(json.dumps(content))
    with pytest.raises(CaptionerError, match=message):
        find_snapshot(f"hf:{tmp_path}")


@pytest.mark.parametrize("name", ["hf:", "hf:blip", "hf:a/b/c", "hf:../gone"])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(UsageError, match="expected hf:OWNER/NAME"):
        find_snapshot(name)


def test_the_extra_is_named_before_anything_is_downloaded(monkeypatch):
    monkeypatch.setattr("captioner.inference.loading.find_spec", lambda name: None)
    with pytest.raises(UsageError, match=r"pip install \"\.\[hub\]\""):
        captioner.load("hf:owner/name")


def test_training_cannot_start_from_one_and_says_why():
    with pytest.raises(UsageError, match=r"hf:owner/name can caption .* its networks are not captioner's"):
        load_checkpoint("hf:owner/name")
