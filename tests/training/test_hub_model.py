"""Other people's captioners, behind our interface. These need the `hub` extra."""

# ruff: noqa: F811

import json
import pickle
import re
import shutil

import numpy as np
import pytest
import torch
from hub_models import WORDS, blip, chat, transformers  # noqa: F401
from PIL import Image
from safetensors.torch import load_file, save_file

import captioner
from captioner import CaptionerError, Options, PhotoError, UsageError


@pytest.mark.parametrize("beam", [1, 3])
def test_words_and_probabilities_are_those_of_transformers(blip, sample_photos, beam):
    folder = blip.removeprefix("hf:")
    processor = transformers.AutoProcessor.from_pretrained(folder)
    theirs = transformers.BlipForConditionalGeneration.from_pretrained(folder)
    inputs = processor(images=Image.open(sample_photos[0]), return_tensors="pt")
    tokens = theirs.generate(**inputs, num_beams=beam, max_new_tokens=30)[0]
    logits = theirs(**inputs, input_ids=tokens[None, :-1]).logits[0].detach()
    chances = logits.softmax(-1)[range(len(logits)), tokens[1:]].numpy()

    caption = captioner.load(blip).caption(sample_photos[0], Options(beam=beam))
    assert caption.text == processor.decode(tokens, skip_special_tokens=True) == "a red dog"
    assert caption.words == ["a", "red", "dog"]
    assert caption.probabilities == pytest.approx(chances[:-1], abs=1e-4)
    assert caption.confidence == pytest.approx(chances.prod() ** (1 / 4), abs=1e-4)
    assert caption.attention is None and not caption.unsure and not caption.keywords


def test_alternatives_samples_and_a_threshold(blip, sample_photos):
    model, photo = captioner.load(blip), sample_photos[0]
    best = model.caption(photo, Options(n_best=3))
    assert len({each.text for each in (best, *best.alternatives)}) == 3
    assert all(0 < other.confidence < best.confidence for other in best.alternatives)
    assert model.caption(photo, Options(min_confidence=best.confidence + 0.01)).unsure

    state = torch.get_rng_state()
    drawn = [
        model.caption(photo, Options(sample=True, temperature=5, seed=seed)).text for seed in (0, 1, 2, 0)
    ]
    assert drawn[0] == drawn[3] and len(set(drawn)) > 1
    assert torch.equal(state, torch.get_rng_state())


def test_an_answer_that_never_ends_is_unsure(chat, sample_photos):
    model = captioner.load(chat)
    caption = model.caption(sample_photos[0], Options(grammar=False))
    assert caption.unsure and caption.confidence == 0 and len(caption.words) == 128


@pytest.mark.parametrize("beam", [1, 3])
def test_a_loop_is_cut_where_it_starts_and_is_unsure(blip, sample_photos, tmp_path, beam):
    folder = shutil.copytree(blip.removeprefix("hf:"), tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    for name in filter(lambda name: re.search(r"predictions\.(decoder\.)?bias", name), weights):
        weights[name][WORDS.index("cat")] = 100
    save_file(weights, folder / "model.safetensors")
    caption = captioner.load(f"hf:{folder}").caption(sample_photos[0], Options(beam=beam))
    assert caption.unsure and caption.text == "cat"


def test_bad_photos_regions_and_pickles(blip, sample_photos, tmp_path):
    model = captioner.load(blip)
    first, bad, last = model.try_many([sample_photos[0], tmp_path / "gone.jpg", sample_photos[1]])
    assert isinstance(bad, PhotoError) and first.confidence != last.confidence
    assert pickle.loads(pickle.dumps(model)).try_batch(sample_photos[1:2])[0].confidence == last.confidence
    pixels = np.random.default_rng(0).integers(0, 256, (40, 80, 3), np.uint8)
    part = model.caption(pixels, region=(0.5, 0, 1, 0.5)).confidence
    assert part == model.caption(pixels[:20, 40:]).confidence != model.caption(pixels).confidence


@pytest.mark.parametrize("option", [{"prefix": "A"}, {"avoid": "dog"}, {"min_length": 5}, {"max_length": 5}])
def test_an_option_that_it_cannot_honour_is_refused_before_any_photo(blip, option):
    with pytest.raises(UsageError, match=f"--{next(iter(option)).replace('_', '-')} works only"):
        captioner.load(blip).try_many([], Options(**option))


def test_what_needs_our_networks_is_refused(blip, sample_photos):
    with pytest.raises(UsageError, match="captioner's own models"):
        captioner.load(blip).explain(sample_photos[0], "A dog.")


def test_a_model_that_needs_its_own_code_is_not_run(blip, tmp_path):
    folder, mark = shutil.copytree(blip.removeprefix("hf:"), tmp_path / "model"), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(mark)!r}, 'w')")
    classes = {"AutoConfig": "own.Config", "AutoModelForImageTextToText": "own.Model"}
    (folder / "config.json").write_text(json.dumps({"model_type": "own", "auto_map": classes}))
    with pytest.raises(CaptionerError, match="needs code from its own repository"):
        captioner.load(f"hf:{folder}")
    assert not mark.exists()


def test_weights_that_are_not_a_captioners_are_refused(blip, tmp_path):
    folder = shutil.copytree(blip.removeprefix("hf:"), tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"architectures": ["BlipForQuestionAnswering"]}))
    with pytest.raises(CaptionerError, match="it is a BlipForQuestionAnswering"):
        captioner.load(f"hf:{folder}")
    weights = load_file(folder / "model.safetensors")
    save_file(
        {k: v.clone() for k, v in weights.items() if "post_layernorm" not in k}, folder / "model.safetensors"
    )
    with pytest.raises(CaptionerError, match=r"lack vision_model\.post_layernorm"):
        captioner.load(f"hf:{folder}")


def test_evaluation_names_the_weights_and_says_what_it_cannot_know(blip, draw_photos, tmp_path):
    photos = draw_photos(tmp_path / "photos", 3)
    for sidecar in photos.glob("*.txt"):
        sidecar.write_text("A red dog runs.")
    model = captioner.load(blip)
    scores = captioner.evaluate(photos, model, meteor=False, report=tmp_path / "report.html")
    assert scores["Bleu_1"] == pytest.approx(np.exp(1 - 4 / 3))
    assert f"system:{model.digest},cpu" in scores["signature"]
    assert "trained on is not known" in (tmp_path / "report.html").read_text()


def test_smolvlm_names_the_cat(sample_photos):
    model = captioner.load("hf:HuggingFaceTB/SmolVLM-256M-Instruct")
    caption = model.caption(next(photo for photo in sample_photos if "cat" in photo.name), Options(beam=1))
    assert "cat" in caption.text.lower() and " ".join(caption.words) == caption.text and not caption.unsure
