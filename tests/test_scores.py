"""The tokenizer and the metrics, against known values and against the original scorers."""

import json
import lzma
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from captioner.evaluation.metrics import KEYS, score
from captioner.evaluation.metrics.cider import Cider
from captioner.evaluation.metrics.meteor import meteor_command, meteor_measures
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.metrics.uncertainty import Measure, intervals, p_values

REFERENCES = [
    ["a dog runs on the grass", "a brown dog is running across a field"],
    ["two men ride bikes down a street", "men on bicycles"],
    ["a cat sleeps on a red sofa", "the cat is asleep on the couch"],
]
TOKENS = {
    "A man's dog isn't here.": "a man 's dog is n't here",
    "The dogs' bowls": "the dogs bowls",
    "they're I'm we've he'll she'd y'all": "they 're i 'm we 've he 'll she 'd y' all",
    "cannot gonna wanna gotta can't won't": "can not gon na wan na got ta ca n't wo n't",
    "man 's dog does n't": "man 's dog does n't",
    "A (red) bus [big] {old}": "a -lrb- red -rrb- bus -lsb- big -rsb- -lcb- old -rcb-",
    "A sign says \"STOP\" 'here'": "a sign says stop here",
    "black-and-white t-shirt": "black-and-white t-shirt",
    "a man - and a dog -- run --- far a- b -c": "a man and a dog run far a b c",
    "black/white and/or w/ w/o 1/2 cup": "black/white and/or w / w/o 1/2 cup",
    "It costs $5.50, 1,000 or 50%": "it costs $ 5.50 1,000 or 50 %",
    "at 3:30 p.m. on Main St. in the U.S.": "at 3:30 p.m. on main st. in the u.s.",
    "Mr. Smith vs. Dr. Who etc.": "mr. smith vs. dr. who etc.",
    "a T.V. on a tv.": "a t.v. on a tv",
    "the letter A.": "the letter a.",
    "no. 5 jersey says no.": "no. 5 jersey says no",
    "wow!!! what?! ok.. fine... so....": "wow !!! what ?! ok fine so",
    "a cat.A dog,a cow": "a cat.a dog a cow",
    "AT&T b&w salt & pepper": "at&t b & w salt & pepper",
    "caf\xe9 \u201ccurly\u201d it\u2019s \u2014 dash \u2026 end": "caf\xe9 curly it 's dash end",
    "#1 @home a*b a+b a=b <unk> <start>": "# 1 @home a * b a + b a = b <unk> <start>",
    "5 o'clock rock 'n' roll 1950's '90s": "5 o'clock rock 'n' roll 1950 's '90s",
    "a 6' 2\" man 10ft 3rd 2-3": "a 6 2 man 10ft 3rd 2-3",
    "1 1/2 cups": "1\xa01/2 cups",
    "one\rtwo\u2028three\nfour": "one two three four",
    ".": "",
}


def sentences(shortest):
    return st.lists(
        st.sampled_from(["a", "dog", "cat", "on", "red", "1 1/2"]), min_size=shortest, max_size=9
    ).map(" ".join)


def corpora(shortest):
    return st.lists(
        st.tuples(sentences(shortest), st.lists(sentences(0), min_size=1, max_size=4)), min_size=1, max_size=6
    )


def unpacked(path):
    return lzma.decompress(path.read_bytes()).decode()


@pytest.fixture(scope="module")
def coco_references(shared):
    references = {}
    for annotation in json.loads(unpacked(shared / "metrics/references.json.xz"))["annotations"]:
        references.setdefault(annotation["image_id"], []).append(annotation["caption"])
    return references


@pytest.mark.parametrize("text", TOKENS)
def test_tokens(text):
    assert " ".join(tokenize(text)) == TOKENS[text]


@given(st.text())
def test_any_text_gives_lower_case_tokens_without_spaces(text):
    assert all(token and token == token.lower() and " " not in token for token in tokenize(text))


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_tokens_agree_with_the_java_tokenizer(shared, coco_references):
    original = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer")
    flickr = [
        line.split("\t")[1] for line in unpacked(shared / "flickr8k/Flickr8k.token.txt.xz").splitlines()
    ]
    for texts in ([text for group in coco_references.values() for text in group], flickr):
        expected = original.PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
        agreed = [" ".join(tokenize(text)) == tokens for text, tokens in zip(texts, expected, strict=True)]
        assert np.mean(agreed) >= 0.999


@pytest.mark.parametrize(
    ("second", "expected"),
    [
        ("Two men ride down a street.", (0.894839, 0.833050, 0.745302, 0.592796, 0.783582, 3.611578)),
        ("men", (0.793923, 0.753181, 0.696433, 0.605127, 0.632982, 3.018199)),
        ("", (0.716531, 0.679761, 0.628545, 0.546140, 0.480100, 2.636320)),
    ],
)
def test_known_scores(second, expected):
    scores = score(["a dog runs on the field", second, "a cat sleeps on the couch"], REFERENCES)
    assert scores == pytest.approx(dict(zip(KEYS, expected, strict=True)), abs=1e-6)


@pytest.mark.parametrize("system", ["fakecap", "soft_attention", "up_down", "puret"])
def test_published_systems_get_their_scores(shared, coco_references, system):
    results = json.loads(unpacked(shared / f"metrics/{system}.json.xz"))
    expected = json.loads((shared / "metrics/expected.json").read_text())[system]
    scores = score([r["caption"] for r in results], [coco_references[r["image_id"]] for r in results])
    assert scores == pytest.approx({key: expected[key] for key in KEYS}, abs=2e-5)


@given(corpora(0).filter(lambda corpus: any(any(group) for _, group in corpus)))
def test_scores_equal_pycocoevalcap(corpus):
    bleu, rouge, cider = (pytest.importorskip(f"pycocoevalcap.{m}.{m}") for m in ("bleu", "rouge", "cider"))
    ours = {i: [" ".join(tokenize(text))] for i, (text, _) in enumerate(corpus)}
    theirs = {i: [" ".join(tokenize(text)) for text in group] for i, (_, group) in enumerate(corpus)}
    expected = [
        *bleu.Bleu(4).compute_score(theirs, ours, verbose=0)[0],
        rouge.Rouge().compute_score(theirs, ours)[0],
        cider.Cider().compute_score(theirs, ours)[0],
    ]
    assert list(score(*zip(*corpus, strict=True)).values()) == pytest.approx(expected, abs=1e-9)


@pytest.mark.filterwarnings("ignore:\\s+The hypothesis contains")
@given(corpora(4))
def test_bleu_equals_nltk_when_no_caption_is_under_four_words(corpus):
    nltk = pytest.importorskip("nltk.translate.bleu_score")
    candidates, references = zip(*corpus, strict=True)
    expected = nltk.corpus_bleu(
        [[text.split() for text in group] for group in references],
        [text.split() for text in candidates],
        [(1 / order,) * order for order in range(1, 5)],
    )
    assert list(score(candidates, references).values())[:4] == pytest.approx(expected, abs=1e-3)


@pytest.mark.skipif(not meteor_command(), reason="needs Java and pycocoevalcap")
def test_meteor_equals_pycocoevalcap():
    from pycocoevalcap.meteor.meteor import Meteor

    references = [*REFERENCES, ["a large automobile is parked in front of a house"], ["a bird"], ["a pot"]]
    candidates = [
        "a dog is running",
        "men on bicycles",
        "",
        "a big car parked outside a home",
        "birds",
        "zebra",
    ]
    expected, each = Meteor().compute_score(dict(enumerate(references)), dict(enumerate(zip(candidates))))
    tokens = [list(map(tokenize, group)) for group in references]
    (measure,) = meteor_measures(meteor_command(), [list(map(tokenize, candidates))], tokens)
    assert measure.values() == pytest.approx([expected])
    assert measure.reduce(measure.table)[:, 0] == pytest.approx(each)


def test_the_size_of_a_batch_moves_no_score(monkeypatch):
    candidates = ["a dog runs on the field", "men", "a cat sleeps on the couch"]
    whole = score(candidates, REFERENCES)
    for module in ("cider", "scorer"):
        monkeypatch.setattr(f"captioner.evaluation.metrics.{module}.PHOTOS_AT_ONCE", 2)
    assert score(candidates, REFERENCES) == pytest.approx(whole)


def test_a_reward_takes_its_weights_from_the_corpus_and_not_from_its_batch():
    corpus = [list(map(tokenize, group)) for group in REFERENCES]
    cider = Cider(iter(corpus))
    good, bad = tokenize("a dog runs on the field"), tokenize("zebra")
    (alone,) = cider.score([good], corpus[:1])
    assert alone > 1
    assert cider.score([bad, good, []], [corpus[0]] * 3) == pytest.approx([0, alone, 0])


def mean_of(values):
    return Measure(
        ("mean",), np.column_stack([values, np.ones(len(values))]), lambda t: t[..., :1] / t[..., 1:]
    )


def test_the_interval_of_a_mean_is_the_textbook_one_and_is_seeded():
    values = np.random.default_rng(1).normal(5, 2, 900)
    (bounds,) = intervals(mean_of(values), seed=0)
    assert bounds == pytest.approx(values.mean() + np.array([-1.96, 1.96]) * values.std() / 30, abs=0.02)
    assert [bounds] == intervals(mean_of(values), seed=0) != intervals(mean_of(values), seed=1)


def test_pairing_finds_a_small_steady_lead_and_nothing_in_noise():
    random = np.random.default_rng(1)
    values, noise = random.normal(5, 2, 200), random.normal(0, 0.05, 200)
    base, better, same = (
        mean_of(values),
        mean_of(values + noise + 0.05),
        mean_of(values + noise - noise.mean()),
    )
    assert intervals(better, 0, minus=base)[0] == pytest.approx([0.04, 0.055], abs=0.01)
    assert p_values(better, base, 0) < 0.002
    assert p_values(same, base, 0) > 0.9
    assert p_values(base, base, 0) == 1
