import itertools
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.decoding.filters import Grammar
from captioner.decoding.search import Plan, search
from captioner.model.vocabulary import END, SPECIAL, START, Vocabulary

WORDS = ["a", "and", "with", "toilet", "sink", "white"]
MORE_WORDS = Vocabulary([*SPECIAL, *WORDS, "red", "another", "sinks", "TV", "television"])
VOCABULARY = Vocabulary([*SPECIAL, *WORDS])
GRAMMAR = Grammar(VOCABULARY)
REAL = range(len(SPECIAL), len(VOCABULARY))


class Table:
    """A decoder whose logits are a function of the photo's number and the whole history."""

    def __init__(self, logits=None):
        self.logits = logits or self.arbitrary

    @staticmethod
    def arbitrary(photo, history):
        seed = zlib.crc32(repr((photo, history)).encode())
        return 2 * np.random.default_rng(seed).standard_normal(len(VOCABULARY))

    def start(self, cells, summary):
        return (summary,), (np.zeros((len(summary), 1, 0), int),)

    def forward(self, tokens, memory, state):
        histories = np.concatenate([state[0], tokens], 2)
        logits = [
            [[self.logits(int(photo), tuple(history.tolist()))] for history in own]
            for photo, own in zip(memory[0], histories, strict=True)
        ]
        # The "attention" is the token just read, so that a test can see which step a map came from.
        return np.array(logits, np.float32), tokens[..., None].astype(np.float32), (histories,)


def run(photos, plan, decoder=None):
    return search(decoder or Table(), None, np.array(photos), plan, [[photo] for photo in photos])


def log_probabilities(photo, words):
    tokens = (START, *words, END)
    rows = [Table.arbitrary(photo, tokens[:place]) for place in range(1, len(tokens))]
    return [row[token] - np.log(np.exp(row).sum()) for row, token in zip(rows, tokens[1:], strict=True)]


photo_numbers = st.integers(0, 10_000)
plans = st.builds(
    Plan,
    width=st.integers(1, 5),
    max_length=st.integers(3, 7),
    min_length=st.integers(1, 3),
    prefix=st.lists(st.sampled_from(REAL), max_size=3),
    banned=st.lists(st.sampled_from(REAL), max_size=3),
    grammar=st.sampled_from([None, GRAMMAR]),
    temperature=st.sampled_from([None, 1.0]),
)


@pytest.mark.parametrize("photo", range(5))
def test_a_very_wide_beam_equals_exhaustive_search(photo):
    plan = Plan(width=300, max_length=3)
    every = [words for length in (1, 2, 3) for words in itertools.product(REAL, repeat=length)]
    every.sort(
        key=lambda words: -sum(log_probabilities(photo, words)) / (len(words) + 1) ** plan.length_penalty
    )
    assert [tuple(found.tokens) for found in run([photo], plan)[0]][:20] == every[:20]


@given(photo_numbers)
def test_width_one_is_greedy(photo):
    words = []
    while len(words) < 6:
        logits = Table.arbitrary(photo, (START, *words))
        best = max([*REAL, END] if words else REAL, key=logits.__getitem__)
        if best == END:
            break
        words.append(best)
    assert run([photo], Plan(1, 6))[0][0].tokens.tolist() == words


@given(st.lists(photo_numbers, min_size=2, max_size=4), plans)
def test_batch_mates_change_nothing(photos, plan):
    for photo, together in zip(photos, run(photos, plan), strict=True):
        alone = run([photo], plan)[0]
        assert [(one.tokens.tolist(), one.score) for one in together] == [
            (one.tokens.tolist(), one.score) for one in alone
        ]


@given(photo_numbers, plans)
def test_every_result_keeps_the_plan_and_carries_its_own_probabilities_and_attention(photo, plan):
    found = run([photo], plan)[0]
    assert 1 <= len(found) <= plan.width
    assert [one.score for one in found] == sorted((one.score for one in found), reverse=True)
    for one in found:
        words = one.tokens.tolist()
        assert plan.min_length <= len(words) <= plan.max_length
        assert words[: len(plan.prefix)] == plan.prefix
        assert set(words[len(plan.prefix) :]) <= set(REAL) - set(plan.banned)
        assert one.log_probabilities == pytest.approx(log_probabilities(photo, words), abs=1e-4)
        assert one.attention[:, 0].tolist() == [START, *words[:-1]]


def wanting(sentence):
    """A decoder that strongly prefers the next word of `sentence`, and then to stop."""
    tokens = [*MORE_WORDS.encode(sentence.split()), END]

    def logits(photo, history):
        row = np.linspace(0, 0.1, len(MORE_WORDS))
        row[tokens[min(len(history), len(tokens)) - 1]] = 20
        return row

    return Table(logits)


def said(sentence, ruled, width=1):
    plan = Plan(width, 12, grammar=Grammar(MORE_WORDS) if ruled else None)
    return " ".join(MORE_WORDS.decode(run([0], plan, wanting(sentence))[0][0].tokens))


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
def test_repeats_and_dangling_ends_are_refused(sentence, width):
    assert said(sentence, False, width) == sentence
    assert said(sentence, True, width) != sentence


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
def test_sound_sentences_are_left_alone(sentence):
    assert said(sentence, True) == sentence


@given(photo_numbers, st.integers(1, 8), st.integers(1, 3), st.sampled_from([None, 1.0]))
def test_no_caption_dangles_or_loops_even_at_the_length_limit(photo, max_length, width, temperature):
    plan = Plan(width, max_length, grammar=GRAMMAR, temperature=temperature)
    words = VOCABULARY.decode(run([photo], plan)[0][0].tokens)
    triples = list(zip(words, words[1:], words[2:], strict=False))
    assert words[-1] not in ("a", "and", "with")
    assert len(set(triples)) == len(triples)


def test_a_caption_is_returned_when_every_word_breaks_a_rule():
    plan = Plan(2, 4, min_length=4, banned=REAL[1:], grammar=GRAMMAR)
    assert VOCABULARY.decode(run([0], plan)[0][0].tokens) == ["a"] * 4


def test_samples_follow_the_probabilities():
    chances = np.array([0, 0, 0, 0, 0.5, 0.3, 0.2, 0, 0, 0]) + 1e-12
    found = run([0], Plan(2000, 1, temperature=1.0), Table(lambda *_: np.log(chances)))[0]
    counts = np.bincount([one.tokens[0] for one in found], minlength=len(chances))
    assert counts / 2000 == pytest.approx(chances, abs=0.03)
