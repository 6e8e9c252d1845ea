import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.model.vocabulary import SPECIAL, UNKNOWN, Vocabulary, sentence, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A man\u2019s black-and-white dog , running .", ["A", "man's", "black-and-white", "dog", "running"]),
        ('It says "STOP" at 3:30,really', ["It", "says", "STOP", "at", "3:30", "really"]),
        ("cafe\u0301 कुत्ता दौड़ता", ["café", "कुत्ता", "दौड़ता"]),
        ("<end> ...", ["end"]),
    ],
)
def test_words_are_split_from_punctuation(text, words):
    assert split_words(text) == words


@given(st.text())
def test_no_text_spells_a_special_token(text):
    vocabulary = Vocabulary().extended([text], 1)
    assert all(token >= len(SPECIAL) for token in vocabulary.encode(split_words(text)))


def test_words_keep_their_usual_spelling_and_a_first_capital_is_not_one():
    vocabulary = Vocabulary().extended(["Dogs chase Rex", "A dog and Rex", "a TV near rex"], 1)
    assert vocabulary.decode(vocabulary.encode(["DOGS", "rex", "tv", "A"])) == ["dogs", "Rex", "TV", "a"]


def test_extending_keeps_old_numbers_and_drops_rare_words():
    old = Vocabulary().extended(["a dog"], 1)
    new = old.extended(["one cat", "that cat"], 2)
    assert new.words == [*old.words, "cat"]
    assert new.encode(["one"]) == [UNKNOWN]


def test_a_word_s_forms_include_possessives_and_compounds_but_not_lookalikes():
    vocabulary = Vocabulary([*SPECIAL, "man", "man's", "man-made", "woman", "many"])
    assert vocabulary.decode(vocabulary.forms(["Man"])) == ["man", "man's", "man-made"]
    assert vocabulary.forms(SPECIAL) == []


def test_captions_read_as_sentences():
    assert sentence(["a", "dog", "watches", "TV"]) == "A dog watches TV."
