import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.model.keywords import MOST_KEYWORDS, VAGUE, keywords
from captioner.model.names import Name, Names, Ranking

KINDS = {
    "animal": None,
    "bird": "animal",
    "flamingo": "bird",
    "finch": "bird",
    "house finch": "finch",
    "heron": "bird",
    "dog": "animal",
    "bat": "animal",
    "food": None,
    "hot dog": "food",
    "drink": None,
    "water": "drink",
    "object": None,
    "bench": "object",
    "umbrella": "object",
    "picture": None,
    "painting": "picture",
}
ORDER = list(KINDS)
NAMES = Names([Name(name, f"{name}s", ORDER.index(kind) if kind else -1) for name, kind in KINDS.items()])


def found(chances, text=""):
    numbers = np.array([ORDER.index(name) for name in chances], int)
    return keywords(NAMES, Ranking(numbers, np.array(list(chances.values()), np.float32)), text)


def test_the_general_word_follows_the_specific_one():
    assert found({"flamingo": 0.9, "bench": 0.01}) == ["flamingo", "bird", "animal"]


def test_a_model_that_is_torn_between_birds_leads_with_bird_and_drops_its_weak_guesses():
    assert found({"heron": 0.2, "flamingo": 0.12, "house finch": 0.12}) == ["bird", "animal", "heron"]


def test_unlikely_names_can_add_up_to_their_kind():
    assert found({"heron": 0.06, "flamingo": 0.06, "finch": 0.06}) == ["bird", "animal"]


def test_the_caption_adds_what_else_is_in_a_scene_if_the_ranking_backs_it():
    ranked = {"dog": 0.8, "heron": 0.001, "umbrella": 0.001, "finch": 0.001}
    words = found(ranked, "Two women on a bench with umbrellas and a dog near a heron.")
    assert words[0] == "dog"
    assert set(words) == {"dog", "animal", "heron", "bird", "umbrella", "woman", "person"}


def test_headings_are_left_out():
    assert found({"bench": 0.5, "umbrella": 0.3, "painting": 0.1}) == ["bench", "umbrella", "painting"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A hot dog.", ["hot dog", "food"]),
        ("A bat by the water.", ["bat", "water"]),
        ("A black and white photo of a bench.", ["bench", "black and white"]),
        ("A black and white dog.", ["dog", "animal"]),
        ("Two baseball players.", ["person"]),
        ("A manhole and a record player.", []),
    ],
)
def test_a_caption_s_words_are_taken_in_their_likely_sense(text, expected):
    assert found(dict.fromkeys(ORDER, 0.001), text) == expected


def test_a_model_without_names_has_no_keywords():
    assert keywords(Names(), Ranking.empty(1).of(0), "A man and a dog.") == []


@given(
    st.dictionaries(st.sampled_from(ORDER), st.floats(0, 1)),
    st.lists(st.sampled_from([*ORDER, "man", "girls", "a"]) | st.text(max_size=3)),
)
def test_there_are_at_most_ten_with_no_repeat_and_no_heading(chances, words):
    result = found(chances, " ".join(words))
    assert len(set(result)) == len(result) <= MOST_KEYWORDS
    assert not VAGUE & set(result)
