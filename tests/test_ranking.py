"""Ranking photos by words, with the real text encoders."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import captioner
from captioner.library.search import ranking
from captioner.library.search.ranking import Described, Query, Ranker
from captioner.model.checkpoint import load_checkpoint

QUERIES = ["a space suit", "KITTEN", "espresso", "a tripod"]  # in the order of the sample photos


@pytest.fixture(scope="module")
def ranker():
    return Ranker()


@pytest.mark.parametrize("model", ["transformer", "large"])
def test_words_find_their_photo_by_its_summary_alone(model, sample_photos):
    photos = [Described(caption.context) for caption in captioner.load(model).caption_many(sample_photos)]
    ranker = Ranker(model)
    assert [ranker.rank(query, photos)[0][0] for query in QUERIES] == [0, 1, 2, 3]


def test_the_function_searches_a_folder(sample_photos):
    matches = captioner.search("a kitten", sample_photos[0].parent, top=2)
    assert [match.path for match in matches][:1] == [sample_photos[1]] and len(matches) == 2
    assert callable(captioner.search)


def test_a_later_start_needs_nothing_of_the_hub(ranker, monkeypatch):
    first = ranker.read("a fox").vector
    monkeypatch.delattr("captioner.runtime.text_encoder.hub_file")
    assert np.array_equal(Ranker().read("a fox").vector, first)


@given(text=st.text(st.characters()) | st.just("fox " * 2000) | st.just("caf\udce9"))
def test_any_text_has_a_unit_vector(ranker, text):
    assert np.linalg.norm(ranker.read(text).vector) == pytest.approx(1, abs=1e-4)


def test_of_two_photos_that_look_alike_the_one_with_the_word_wins(ranker):
    summary = ranker.read("an animal").vector
    photos = [Described(summary, "A cat."), Described(summary, "An animal.", ["fox"])]
    assert [place for place, _ in ranker.rank("foxes", photos)] == [1, 0]


def test_a_photo_that_is_near_every_text_loses_its_lead(ranker):
    query, typical = ranker.read("a fox"), np.load(ranking.typical_queries_file(ranker.tower)).mean(0)
    others = [typical, np.random.default_rng(0).normal(size=len(typical))]
    others = [other - other @ query.vector * query.vector for other in others]
    hub, plain = (other / np.linalg.norm(other) for other in others)
    summaries = np.array([hub + 0.31 * query.vector, plain + 0.3 * query.vector])
    assert [place for place, _ in ranker.best(query, summaries, ["", ""], 2)] == [1, 0]


def test_the_shortlist_keeps_the_best_and_grows_with_top(ranker):
    query, summaries = ranker.read("a fox"), np.random.default_rng(0).normal(size=(700, 1024))
    shortlisted = ranker.best(query, summaries, [""] * 700, 5)
    everything = ranker.best(query, summaries, [""] * 700, 10_000)
    assert len(everything) == 700 and dict(shortlisted) == pytest.approx(dict(everything[:5]), abs=1e-5)


def test_a_fine_tuned_or_imagenet_encoder_has_no_tower():
    encoder = load_checkpoint("lstm").encoder
    assert Ranker(encoder).tower
    assert not Ranker(replace(encoder, weights={"network.stem": np.zeros(1)})).tower
    assert not Ranker(replace(encoder, config=replace(encoder.config, repository="timm/resnet18"))).tower


def test_without_a_tower_only_photos_with_the_words_are_found():
    photos = [Described(None, "A man riding a horse."), Described(None, "A bus."), Described(None, "Horses.")]
    ranker = Ranker("hf:maker/captioner")
    assert ranker.rank("men ride the horses", photos) == [(0, 1), (2, pytest.approx(1 / 3))]
    assert ranker.rank("of the", photos) == ranker.rank("bus", []) == []


def test_a_blank_summary_scores_nothing():
    summaries = np.array([[0, 0], [3, 4]], np.int8)
    best = Ranker("hf:maker/captioner").best(Query(like=np.array([1, 0])), summaries, ["", ""], 2)
    assert best == [(1, pytest.approx(0.6)), (0, 0)]
