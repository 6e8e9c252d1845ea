import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.model.english import article, plural
from captioner.model.pieces import caption_pieces, join_caption, plain_words, split_pieces, word_places
from captioner.model.vocabulary import SPECIAL, UNKNOWN, Vocabulary, built_on

CAPTIONS = [
    "$4.50 (50% off)",
    "-5 °C",
    "1girl, long_hair",
    "Bora Bora",
    "a dog",
    "A dog runs.",
    "Wait...",
    'It says "STOP" at 3:30, really!',
    "iPhone on an IKEA desk.",
    "## <bare> <end>",
    "一只猫坐在沙发上。",
    "猫がソファで寝ている、かわいい",
    "แมวนั่งอยู่",
    "कुत्ता दौड़ता है।",
]


def through(vocabulary, text, offered=()):
    tokens = vocabulary.encode(caption_pieces(text), offered).tokens
    return join_caption(vocabulary.decode(tokens, offered).pieces)


@pytest.mark.parametrize("text", CAPTIONS)
def test_a_caption_comes_back_as_it_was_written(text):
    assert through(Vocabulary().extended(CAPTIONS, 1), text) == text


@given(st.lists(st.text(st.characters(exclude_characters="\ufeff")) | st.text("aAbB .,#-'!猫"), min_size=1))
def test_any_captions_come_back_and_none_spells_a_special_token(texts):
    texts = [" ".join(unicodedata.normalize("NFC", text).split()) for text in texts]
    texts = [text for text in texts if text]
    vocabulary = Vocabulary().extended(texts, 1)
    for text in texts:
        assert through(vocabulary, text) == text
        assert min(vocabulary.encode(caption_pieces(text)).tokens) >= len(SPECIAL)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            "A man\u2019s black-and-white dog , running .",
            ["A", "man\u2019s", "black-and-white", "dog", "running"],
        ),
        ("cafe\u0301 कुत्ता दौड़ता", ["café", "कुत्ता", "दौड़ता"]),
        ("一只猫。", ["一", "只", "猫"]),
    ],
)
def test_plain_words_have_no_punctuation(text, words):
    assert plain_words(text) == words


def test_punctuation_goes_with_its_word_and_chinese_is_counted_by_character():
    assert word_places(split_pieces("$4.50 (50% off)")) == [[0, 1], [2, 3, 4], [5, 6]]
    assert word_places(split_pieces("一只猫。")) == [[0], [1], [2, 3]]


def test_a_sentence_s_capital_and_full_stop_cost_no_token():
    vocabulary = Vocabulary().extended(["Dogs chase Rex.", "Rex sees dogs."], 1)
    assert set(vocabulary.words[len(SPECIAL) :]) == {"dogs", "chase", "Rex", "sees"}
    assert through(vocabulary, "DOGS, chase rex") == "Dogs chase Rex."


def test_extending_keeps_old_numbers_and_drops_rare_words():
    old = Vocabulary().extended(["A dog."], 1)
    new = old.extended(["One cat.", "That cat."], 2)
    assert new.words == [*old.words, "cat"]
    assert new.encode(["one"]).tokens == [UNKNOWN]


def test_the_longest_offered_name_is_copied_and_its_article_agrees():
    vocabulary = Vocabulary([*SPECIAL, "a", "an", "and", "owl"])
    offered = ["owl", "owls", "owl butterfly", "", "ukulele", "ukuleles"]
    a, _, and_, _, owl, _, butterfly, _, ukulele = range(len(SPECIAL), len(SPECIAL) + 9)
    text = "An owl butterfly and an owl and a ukulele."
    encoded = vocabulary.encode(caption_pieces(text), offered)
    assert encoded.tokens == [a, butterfly, and_, a, owl, and_, a, ukulele]
    assert encoded.owners[:4] == [0, 1, 1, 2]
    assert through(vocabulary, text, offered) == text
    assert vocabulary.encode(["OWL"], offered).tokens == [owl]


@pytest.mark.parametrize(
    "phrase",
    ["an hourglass", "an SUV", "an x-ray", "a xylophone", "a unicorn", "an umbrella", "a ewe", "a USB drive",
     "an urn", "a Ferris wheel", "an Afghan hound", "a TV", "an onion", "an underpass", "a U-turn"],
)  # fmt: skip
def test_articles_go_by_sound(phrase):
    wanted, noun = phrase.split(" ", 1)
    assert article(noun) == wanted


def test_plurals():
    assert list(map(plural, ["puppy", "toy", "bus", "child"])) == ["puppies", "toys", "buses", "children"]


def test_avoiding_a_word_covers_its_plural_possessive_and_compounds_but_not_lookalikes():
    texts = ["man", "Men", "man's", "men's", "man-made", "gingerbread man", "woman", "many", "menu"]
    assert built_on(["Man"], texts).tolist() == [True] * 6 + [False] * 3
