import itertools
import zlib
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.decoding.grammar import build_grammar, repeats_itself
from captioner.decoding.options import Options
from captioner.decoding.request import Request, Writer
from captioner.decoding.search import Opening, search
from captioner.model.config import Style
from captioner.model.names import Name, Names, Ranking
from captioner.model.pieces import split_pieces
from captioner.model.vocabulary import END, SPECIAL, START, Vocabulary

WORDS = ["a", "and", "with", "toilet", "sink", "white"]
MORE_WORDS = Vocabulary([*SPECIAL, *WORDS, "red", "another", "sinks", "TV", "television", "side", "by", "on"])
VOCABULARY = Vocabulary([*SPECIAL, *WORDS])
REAL = range(len(SPECIAL), len(VOCABULARY))
NAMES = Names([Name("owl", "owls", -1), Name("sea lion", "", -1), Name("toilet bowl brush", "men", -1)])
OFFERED, NONE = Ranking(np.arange(3), np.array([0.5, 0.3, 0.2], "f")), Ranking.empty(1).of(0)


class Table:
    """A decoder whose logits are a function of the photo's number and the whole history."""

    def __init__(self, logits=None, size=None):
        self.logits = logits or partial(self.arbitrary, size=size)

    @staticmethod
    def arbitrary(photo, history, size=None):
        seed = zlib.crc32(repr((photo, history)).encode())
        return 2 * np.random.default_rng(seed).standard_normal(size or len(VOCABULARY))

    def start(self, cells, summary):
        return Opening((summary,), (np.zeros((len(summary), 1, 0), int),), Ranking.empty(len(summary)))

    def forward(self, tokens, memory, state):
        histories = np.concatenate([state[0], tokens], 2)
        logits = [
            [[self.logits(int(photo), tuple(history.tolist()))] for history in own]
            for photo, own in zip(memory[0], histories, strict=True)
        ]
        # The "attention" is the token just read, so that a test can see which step a map came from.
        return np.array(logits, np.float32), tokens[..., None].astype(np.float32), (histories,)


def asking(vocabulary=VOCABULARY, rules="none", bonus=0, **options):
    return Request(
        Options(**options), Writer(vocabulary=vocabulary, names=NAMES, style=Style(20, rules, bonus))
    )


def run(photos, request, decoder=None, offered=NONE, **changes):
    decoder = decoder or Table(size=len(VOCABULARY) + 2 * len(offered.names))
    plan = replace(request.plan(Ranking(*(np.tile(part, (len(photos), 1)) for part in offered))), **changes)
    return search(decoder, decoder.start(None, np.array(photos)), plan, [[photo] for photo in photos])


def log_probabilities(photo, words):
    tokens = (START, *words, END)
    rows = [Table.arbitrary(photo, tokens[:place]) for place in range(1, len(tokens))]
    return [row[token] - np.log(np.exp(row).sum()) for row, token in zip(rows, tokens[1:], strict=True)]


photo_numbers = st.integers(0, 10_000)
requests = st.builds(
    asking,
    beam=st.integers(1, 5),
    n_best=st.integers(1, 3),
    max_length=st.integers(3, 7),
    min_length=st.integers(1, 3),
    prefix=st.lists(st.sampled_from(WORDS), max_size=3).map(" ".join),
    avoid=st.lists(st.sampled_from([*WORDS, "lion", "man"]), max_size=3),
    rules=st.sampled_from(["none", "english"]),
    bonus=st.sampled_from([0, 3]),
    sample=st.booleans(),
)


@pytest.mark.parametrize("photo", range(5))
def test_a_very_wide_beam_equals_exhaustive_search(photo):
    every = [words for length in (1, 2, 3) for words in itertools.product(REAL, repeat=length)]
    every.sort(key=lambda words: -sum(log_probabilities(photo, words)) / (len(words) + 1) ** 0.7)
    assert [tuple(found.tokens) for found in run([photo], asking(max_length=3), width=300)[0]][:20] == every[
        :20
    ]


@given(photo_numbers)
def test_width_one_is_greedy(photo):
    words = []
    while len(words) < 6:
        logits = Table.arbitrary(photo, (START, *words))
        best = max([*REAL, END] if words else REAL, key=logits.__getitem__)
        if best == END:
            break
        words.append(best)
    assert run([photo], asking(beam=1, max_length=6))[0][0].tokens.tolist() == words


@given(st.lists(photo_numbers, min_size=2, max_size=4), requests)
def test_batch_mates_change_nothing(photos, request):
    for photo, together in zip(photos, run(photos, request, offered=OFFERED), strict=True):
        alone = run([photo], request, offered=OFFERED)[0]
        assert [(one.tokens.tolist(), one.score) for one in together] == [
            (one.tokens.tolist(), one.score) for one in alone
        ]


@given(photo_numbers, requests)
def test_every_result_carries_its_own_probabilities_and_attention(photo, request):
    found = run([photo], request)[0]
    assert 1 <= len(found) <= request.width
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    for one in found:
        tokens = one.tokens.tolist()
        assert one.log_probabilities == pytest.approx(log_probabilities(photo, tokens), abs=1e-4)
        assert one.attention[:, 0].tolist() == [START, *tokens[:-1]]


@given(photo_numbers, requests)
def test_every_result_keeps_the_options_with_copied_names_too(photo, request):
    options, typed = request.options, request.options.prefix.split()
    avoided = {*options.avoid, *(["men"] if "man" in options.avoid else [])}
    for one in run([photo], request, offered=OFFERED)[0]:
        text, words, probabilities, attention = request.wording(one, OFFERED)
        assert options.min_length <= len(words) <= options.max_length
        assert len(words) == len(probabilities) == len(attention)
        assert text.startswith(options.prefix) and text.lower() == " ".join(words) + "."
        assert not avoided & set(words[len(typed) :])
        assert ("a", "owl") not in itertools.pairwise(words)


def test_each_word_of_a_copied_name_has_the_name_s_map_and_probability():
    request, sea_lion = asking(beam=1), len(VOCABULARY) + 2
    decoder = following([VOCABULARY.token("a"), sea_lion], len(VOCABULARY) + len(NAMES.forms))
    wording = request.wording(run([0], request, decoder, OFFERED)[0][0], OFFERED)
    assert wording.text == "A sea lion."
    assert wording.attention[:, 0].tolist() == [START, VOCABULARY.token("a"), VOCABULARY.token("a")]


def test_the_likeliest_copied_name_earns_its_bonus_once():
    request, size = asking(bonus=4, max_length=2), len(VOCABULARY) + len(NAMES.forms)
    found = run([0], request, Table(lambda *_: np.zeros(size)), OFFERED, width=300, length_penalty=0)[0]
    earned = {request.text(one, OFFERED): one.score - one.log_probabilities.sum() for one in found}
    wanted = {"Sink.": 0, "Owl.": 2, "Owl owls.": 2, "Men.": 0.8, "Men owl.": 2, "Owl men.": 2}
    assert {text: earned[text] for text in wanted} == pytest.approx(wanted, abs=1e-4)


def best_of(chances, style, **options):
    """What the search finds where only these sentences are possible, with these chances."""
    sentences = {(START, *VOCABULARY.encode(text.split()).tokens, END): p for text, p in chances.items()}

    def logits(photo, history):
        row = np.full(len(VOCABULARY), 1e-12)
        for tokens, chance in sentences.items():
            if tokens[: len(history)] == history and len(tokens) > len(history):
                row[tokens[len(history)]] += chance
        return np.log(row)

    request = Request(Options(**options), Writer(vocabulary=VOCABULARY, names=NAMES, style=style))
    return request.text(run([0], request, Table(logits))[0][0], NONE).lower().rstrip(".")


@pytest.mark.parametrize(
    ("chance", "penalty", "grammar", "repeats"),
    [(0.9, 0, True, True), (0.9, 3, True, False), (0.9, 3, False, True), (0.99, 3, True, True)],
)
def test_a_caption_that_repeats_itself_loses_to_a_fairly_likely_other(chance, penalty, grammar, repeats):
    chances = {"a sink with a sink": chance, "a sink with a toilet": 1 - chance}
    best = best_of(chances, Style(repeat_penalty=penalty), grammar=grammar)
    assert best == ("a sink with a sink" if repeats else "a sink with a toilet")


def test_a_model_s_length_penalty_decides_between_a_short_and_a_long_caption():
    chances = {"a sink": 0.7, "a white sink and a white toilet": 0.3}
    assert [best_of(chances, Style(length_penalty=power)) for power in (0.7, 1.4)] == list(chances)


@pytest.mark.parametrize("prefix", ["ohwx_d0g,", "(Zxqv's) 5%", "a White"])
def test_a_prefix_is_kept_as_typed(prefix):
    request = asking(prefix=prefix, min_length=4)
    assert request.text(run([0], request)[0][0], NONE).startswith(f"{prefix} ")


def following(tokens, size):
    """A decoder that strongly prefers the next of `tokens`, and then to stop."""

    def logits(photo, history):
        row = np.linspace(0, 0.1, size)
        row[[*tokens, END][min(len(history) - 1, len(tokens))]] = 20
        return row

    return Table(logits)


def said(sentence, rules, width=1, **options):
    decoder = following(MORE_WORDS.encode(split_pieces(sentence)).tokens, len(MORE_WORDS))
    found = run([0], asking(MORE_WORDS, rules, beam=width, max_length=14, **options), decoder)[0][0]
    return " ".join(MORE_WORDS.decode(found.tokens).pieces)


@pytest.mark.parametrize(
    "sentence",
    [
        "a sink with a",
        "a sink and",
        "a sink with a on a TV",
        "a red sink with a TV a red sink with a TV",
        "a sink and a TV and a TV",
    ],
)
def test_loops_and_dangling_ends_are_refused_unless_the_grammar_is_off(sentence):
    assert said(sentence, "english") != sentence
    assert said(sentence, "english", grammar=False) == sentence


@pytest.mark.parametrize(
    "sentence", ["sinks side by side", "a sink with a TV on", "TV TV", "a sink on a sink"]
)
def test_what_people_write_is_allowed(sentence):
    assert said(sentence, "english") == sentence


@pytest.mark.parametrize(
    ("pieces", "text", "allowed"),
    [
        (["a", "sea", "sea lion"], "A sea sea lion.", False),
        (["a", "sea lion", "lion"], "A sea lion lion.", False),
        (["owl", "owl"], "Owl owl.", False),
        (["a", "owls"], "An owls.", False),
        (["a", "lion", "and", "owls"], "A lion and owls.", True),
        (["a", "orange", "sea lion"], "An orange sea lion.", True),
    ],
)
def test_a_copied_name_fits_the_words_beside_it(pieces, text, allowed):
    vocabulary = Vocabulary([*SPECIAL, "a", "and", "sea", "lion", "orange"])
    choices = vocabulary.words + NAMES.forms

    def written(**options):
        request = asking(vocabulary, "english", beam=1, **options)
        decoder = following([choices.index(piece) for piece in pieces], len(choices))
        return request.text(run([0], request, decoder, OFFERED)[0][0], OFFERED)

    assert (written() == text) == allowed
    assert written(grammar=False) == text.replace("An orange", "A orange")


def test_format_1_s_rules_are_for_english_vocabularies_only():
    assert build_grammar("strict", MORE_WORDS)
    assert build_grammar("strict", Vocabulary([*SPECIAL, "un", "chien", "a", "on"])) is None


@pytest.mark.parametrize(
    ("sentence", "twice"),
    [
        ("a plate of food on a plate", True),
        ("a cat sitting next to two cats", True),
        ("a red and red bus", True),
        ("a train on a train track", False),
        ("a cow and another cow", False),
        ("two cows side by side", False),
    ],
)
def test_naming_a_thing_twice(sentence, twice):
    assert repeats_itself(sentence.split()) == twice


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    "sentence",
    [
        "a toilet and a toilet",
        "toilet and toilet",
        "a white toilet with a toilet",
        "a white sink with a white sink",
        "a toilet and a white toilet",
        "white sinks and a sink",
        "a television and a TV",
        "a toilet toilet",
        "a sink with a",
        "a sink with",
    ],
)
def test_format_1_s_rules_refuse_repeats_and_dangling_ends(sentence, width):
    assert said(sentence, "none", width) == sentence
    assert said(sentence, "strict", width) != sentence


@pytest.mark.parametrize(
    "sentence",
    [
        "a white toilet and a white sink",
        "a toilet with a toilet sink",
        "a red sink and a white sink",
        "a sink and another sink",
        "a toilet sink with a white toilet",
    ],
)
def test_format_1_s_rules_leave_sound_sentences_alone(sentence):
    assert said(sentence, "strict") == sentence


@given(
    photo_numbers,
    st.integers(1, 8),
    st.integers(1, 3),
    st.booleans(),
    st.sampled_from(["english", "strict"]),
)
def test_no_caption_dangles_even_at_the_length_limit(photo, max_length, beam, sample, rules):
    found = run([photo], asking(rules=rules, beam=beam, max_length=max_length, sample=sample))[0][0]
    assert VOCABULARY.words[found.tokens[-1]] not in ("a", "and", "with")


def test_a_caption_is_returned_when_every_word_breaks_a_rule():
    request = asking(rules="english", min_length=4, max_length=4, avoid=WORDS[1:])
    assert request.text(run([0], request)[0][0], NONE) == "A a a a."


def test_samples_follow_the_probabilities():
    chances = np.array([0, 0, 0, 0, 0.5, 0.3, 0.2, 0, 0, 0]) + 1e-12
    request = asking(max_length=1, sample=True, temperature=1.0)
    found = run([0], request, Table(lambda *_: np.log(chances)), width=2000)[0]
    counts = np.bincount([one.tokens[0] for one in found], minlength=len(chances))
    assert counts / 2000 == pytest.approx(chances, abs=0.03)
