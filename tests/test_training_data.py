"""The parts of training that need no PyTorch: settings, batches and the feature cache."""

import json
import lzma
import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from captioner.datasets import Example
from captioner.decoding.grammar import Grammar
from captioner.errors import CaptionerError, UsageError
from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.model.names import Name, Names
from captioner.model.vocabulary import Vocabulary
from captioner.training.corpus import build_corpus, epoch_batches, make_items, read_examples
from captioner.training.features import FeatureCache, photo_key
from captioner.training.names import likenesses, twins
from captioner.training.rewards import Rewards
from captioner.training.settings import Settings, preset_names, resolve_settings
from captioner.training.wording import are_references, choose_grammar, refuses, tidied


def resolved(tmp_path, text, preset=None, initial=None, **flags):
    (tmp_path / "run.toml").write_text(text, encoding="utf-8")
    return resolve_settings(preset, tmp_path / "run.toml", flags, initial)


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    settings = resolved(tmp_path, "\ufeffepochs = 4\r\nseed = 2\r\n[decoder]\r\nlayers = 2", "gru", epochs=7)
    assert (settings.epochs, settings.seed, settings.decoder.kind, settings.decoder.layers) == (
        7,
        2,
        "gru",
        2,
    )


def test_a_kind_in_the_file_brings_its_preset(tmp_path):
    assert resolved(tmp_path, 'decoder.kind = "lstm"') == resolved(tmp_path, "", "lstm")


def test_every_preset_is_a_different_decoder():
    decoders = {resolve_settings(name, None, {}, None).decoder for name in preset_names()}
    assert len(decoders) == len(preset_names()) >= 7


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("epoch = 3", "did you mean epochs"),
        ("[decoder]\ndepth = 3", "unknown key 'depth'"),
        ('epochs = "3"', "epochs must be of type int"),
        ("tensorboard = 1", "tensorboard must be of type bool"),
        ("learning_rate = nan", "learning_rate must be"),
        ("batch_size = 0", "batch_size must be above 0"),
        ('decoder.context = "initial"', "need context"),
        ("epochs == 3", "not valid TOML"),
    ],
)
def test_bad_settings_name_the_file_and_the_cause(tmp_path, text, reason):
    with pytest.raises(UsageError, match=rf"run\.toml.*{reason}"):
        resolved(tmp_path, text)


def test_an_initial_model_s_shape_cannot_be_changed(tmp_path):
    initial = DecoderConfig("gru", width=32)
    assert resolved(tmp_path, "decoder.dropout = 0", initial=initial).decoder.width == 32
    with pytest.raises(UsageError, match="--init"):
        resolved(tmp_path, "decoder.width = 64", initial=initial)


def test_small_sets_get_small_batches_more_epochs_and_every_word():
    few, many = Settings().suited(40, 40), Settings().suited(40_000, 200_000)
    assert few.batch_size < many.batch_size and few.epochs > many.epochs
    assert (few.min_word_count, many.min_word_count) == (1, 4)


@given(
    st.lists(st.tuples(st.booleans(), st.lists(st.integers(1, 9), min_size=1, max_size=7)), min_size=1),
    st.data(),
)
def test_an_epoch_holds_every_caption_once_and_no_empty_step(photos, data):
    groups = [(Path("a") if real else None, ["word " * n for n in lengths]) for real, lengths in photos]
    items = make_items(groups, Vocabulary())
    steps = data.draw(st.integers(1, len(items)))
    batches = epoch_batches(items, steps, np.random.default_rng(0))
    assert len(batches) == steps and all(batches)
    parts = [part for batch in batches for part in batch]
    assert sorted(id(item) for part in parts for item in part) == sorted(map(id, items))
    assert all(len({item.path for item in part}) == 1 for part in parts)
    assert sum(len(item.captions) for item in items) == sum(len(lengths) for _, lengths in photos)


def test_a_photo_held_out_by_one_data_set_is_not_trained_on_through_another(tmp_path):
    for folder, shades in {"first/train": [1, 2], "first/val": [3], "second/train": [3, 4]}.items():
        (tmp_path / folder).mkdir(parents=True)
        for shade in shades:
            Image.new("L", (4, 4), shade).save(tmp_path / folder / f"{shade}.png")
            (tmp_path / folder / f"{shade}.txt").write_text("Grey.")
    train, validation = read_examples([tmp_path / "first", tmp_path / "second"])
    assert [example.path.stem for example in train] == ["1", "2", "4"]
    assert [example.path.stem for example in validation] == ["3"]


def test_the_feature_cache_is_rebuilt_when_the_photo_or_encoder_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("CAPTIONER_CACHE", str(tmp_path))
    config = EncoderConfig("none", None, None, 2, (0,), (1,), rows=2, columns=2, channels=3, summary_width=3)
    path = tmp_path / "photo.png"
    pixels = np.array([[[0, 50, 200], [9, 9, 9]], [[255, 1, 7], [30, 20, 10]]], np.uint8)
    Image.fromarray(pixels).save(path)
    Image.fromarray(pixels[:, ::-1]).save(tmp_path / "other.png")
    paths = [path, tmp_path / "other.png"]

    def encode(batch):
        return batch.reshape(-1, 4, 3).astype(np.float32), batch.mean((1, 2))

    FeatureCache(config, "one").add(paths, encode, workers=2)
    cache = FeatureCache(config, "one")
    (tmp_path / "link").symlink_to(tmp_path)
    assert cache.missing([*paths, tmp_path / "link" / path.name]) == []
    cells, _ = cache.read(list(map(photo_key, paths)))
    np.testing.assert_allclose(cells, np.stack([pixels, pixels[:, ::-1]]).reshape(2, 4, 3), atol=0.5)
    assert FeatureCache(config, "two").missing(paths) == paths

    (shard,) = tmp_path.glob("features/*/*.shard")
    content = shard.read_bytes()
    shard.write_bytes(content[:-1])
    assert FeatureCache(config, "one").missing(paths) == paths
    shard.write_bytes(b"\1" + content[1:])
    with pytest.raises(CaptionerError, match=f"{shard.name} is damaged"):
        FeatureCache(config, "one").read([photo_key(path)])
    shard.write_bytes(content)
    os.utime(path, ns=(1, 1))
    assert FeatureCache(config, "one").missing(paths) == [path]


def test_data_with_only_a_val_split_is_split_again(tmp_path):
    for number in range(100):
        Image.new("RGB", (1, 1), (number, 0, 0)).save(tmp_path / f"{number}.png")
    (tmp_path / "val.csv").write_text("".join(f"{number}.png,A dot.\n" for number in range(100)))
    train, validation = read_examples([tmp_path])
    assert len(train) > 70 and validation
    assert not {example.id for example in train} & {example.id for example in validation}


def test_a_mix_of_flickr8k_and_flickr30k_trains_on_no_test_photo(tmp_path):
    splits = {
        "small": {"train": ["1000000001_0123456789"], "test": ["1000000002_0123456789"]},
        "large": {"train": ["1000000002", "1000000003"], "test": ["1000000001"]},
    }
    for folder, stems in splits.items():
        (tmp_path / folder).mkdir()
        for split, group in stems.items():
            (tmp_path / folder / f"{split}.csv").write_text("".join(f"{s}.jpg,A dog.\n" * 5 for s in group))
            for stem in group:
                (tmp_path / folder / f"{stem}.jpg").write_text(stem)
    train, _ = read_examples([tmp_path / "small", tmp_path / "large"])
    assert [example.name for example in train] == ["1000000003.jpg"]


def test_rewards_prefer_a_finished_caption_with_nothing_invented(tmp_path):
    texts = ["a dog on a bench with a ball", "two cats in a box", "some food", "an old train"]
    examples = [Example(text, text, tmp_path, (text,)) for text in texts]
    rewards = Rewards(build_corpus(examples, [], Vocabulary().extended(texts, 1), Names(), None))
    tried = [
        texts[0],
        "a dog on a bench with a",
        "a dog on a bench with a hat",
        "a dog on a bench with a kite",
    ]
    right, dangling, wrong, invented = rewards.score([tried], [texts[:1]])[0]
    assert right > max(dangling, wrong)
    assert invented == pytest.approx(wrong - 0.3)
    once, twice = rewards.score([["some hat on a wall", "some hat on a hat"]], [["some food"]])[0]
    assert twice < once - 0.4


@pytest.mark.parametrize(("references", "cost"), [(2, 0), (3, 0.1)])
def test_a_word_that_none_of_several_references_bears_out_costs_reward(tmp_path, references, cost):
    truths = ["a lamp sits on wood", "one lamp", "the lamp"][:references]
    examples = [Example(text, text, tmp_path, (text,)) for text in ("some food", "an old train")]
    rewards = Rewards(build_corpus(examples, [], Vocabulary().extended(["some food"], 1), Names(), None))
    # No candidate shares a whole word with a reference, so CIDEr cannot tell them apart.
    true, guessed = rewards.score([["lamps sitting by wooden", "lamps sitting by marble"]], [truths])[0]
    assert true - guessed == pytest.approx(cost)


def test_marks_that_no_reference_has_cost_reward(tmp_path):
    examples = [Example(text, text, tmp_path, (text,)) for text in ("some food", "an old train")]
    rewards = Rewards(build_corpus(examples, [], Vocabulary().extended(["some food"], 1), Names(), None))
    tried = ["An old train.", 'An "old" train.']
    assert np.diff(rewards.score([tried], [["an old train"]]))[0] == pytest.approx(-0.6)
    assert np.diff(rewards.score([tried], [['an "old" train']]))[0] == pytest.approx(0)


def examples_of(*groups):
    return [Example(number, str(number), None, tuple(group)) for number, group in enumerate(groups)]


def test_annotators_references_are_made_sentences_and_other_captions_are_not():
    references = examples_of(["a dog , running .", "A DOG RUNS", "the dog sees a TV.", "A dog and a TV."])
    assert are_references(references)
    assert tidied(references)[0].captions[:3] == ("A dog, running.", "A dog runs.", "The dog sees a TV.")
    assert not are_references(examples_of(["a dog."], ["1girl, long_hair"]))
    assert not are_references(examples_of(["dog, grass", "dog", "grass, dog"]))


@pytest.mark.parametrize(
    ("caption", "grammar"),
    [
        ("A cat with a hat on.", "english"),
        ("Il y en a.", "none"),
        ("The pack of vitamin a", "english"),
        ("The shop that we buy at.", "none"),
    ],
)
def test_the_grammar_is_only_for_english_captions_that_keep_it(caption, grammar):
    assert choose_grammar([caption], Vocabulary().extended([caption], 1)) == grammar


def test_the_grammar_refuses_almost_no_human_caption(shared):
    references = json.loads(lzma.decompress((shared / "coco/captions_val.json.xz").read_bytes()))
    captions = tidied(examples_of([row["caption"] for row in references["annotations"]]))[0].captions
    vocabulary = Vocabulary().extended(captions, 1)
    grammar = Grammar(vocabulary)
    assert sum(refuses(grammar, text, vocabulary) for text in captions) < 0.003 * len(captions)


def test_a_caption_past_the_limit_is_cut_with_a_warning(tmp_path, caplog):
    examples = [Example(1, "long.jpg", tmp_path / "long.jpg", ("word, " * 120,))]
    vocabulary = Vocabulary().extended(examples[0].captions, 1)
    (item,) = build_corpus(examples, [], vocabulary, Names(), None).items
    assert vocabulary.widths[item.tokens].sum() == 100
    assert "cut at 100 words" in caplog.text and "long.jpg" in caplog.text


def test_a_rare_name_is_written_like_its_kind_and_a_common_one_like_itself():
    names = Names(
        [Name("bird", "birds", -1), Name("kea", "keas", 0), Name("sea gull", "", 0), Name("tor", "tors", -1)]
    )
    captions = ["A bird and a sea gull.", "Birds fly."] * 30 + ["A kea."]
    vocabulary = Vocabulary().extended(captions, 1)
    found = likenesses(names, vocabulary, captions)
    written, read = (np.array(vocabulary.words)[found[f"names.{way}_like"]] for way in ("written", "read"))
    assert written.tolist() == [["bird", "birds"]] * 2 + [["sea", "<pad>"], ["<unknown>"] * 2]
    assert read[2, 0] == "gull"
    assert np.array(vocabulary.words)[twins(names, vocabulary)[:, 0]].tolist() == [
        "bird",
        "kea",
        "<pad>",
        "<pad>",
    ]
