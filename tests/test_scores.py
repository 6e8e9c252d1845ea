"""The tokenizer and the metrics, against known values and against the original scorers."""

import json
import lzma
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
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


def letters(*ranges):
    found = (chr(code) for first, last in ranges for code in range(first, last + 1))
    return [character for character in found if unicodedata.ucd_3_2_0.category(character) != "Cn"]


SCRIPTS = {
    "Latin": letters((0x61, 0x7A), (0xC0, 0x17F), (0x300, 0x30C), (0x1EA0, 0x1EF9)),
    "Greek": letters((0x386, 0x3CE)),
    "Cyrillic": letters((0x400, 0x486)),
    "Armenian": letters((0x531, 0x58A)),
    "Hebrew": letters((0x591, 0x5F4)),
    "Arabic": letters((0x60C, 0x66A), (0x66E, 0x6D5), (0x200C, 0x200F)),
    "Devanagari": letters((0x901, 0x970)),
    "Bengali": letters((0x981, 0x9FA)),
    "Gurmukhi": letters((0xA02, 0xA6F)),
    "Gujarati": letters((0xA81, 0xAEF)),
    "Tamil": letters((0xB82, 0xBCD)),
    "Telugu": letters((0xC01, 0xC6F)),
    "Thai": letters((0xE01, 0xE5B)),
    "Lao": letters((0xE81, 0xEDD)),
    "Georgian": letters((0x10D0, 0x10FB)),
    "Ethiopic": letters((0x1200, 0x137C)),
    "Hangul": letters((0xAC00, 0xAD00), (0x1100, 0x1112)),
    "symbols": [*"abc°±©€₹№™→★❤\ufe0f²①", "\U0001f600"],
}


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
@settings(max_examples=2)
@given(st.randoms(use_true_random=True))
def test_tokens_agree_with_the_java_tokenizer_in_many_scripts(random):
    """Starting Java takes a second, so each example is thousands of sentences."""
    original = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer")

    def word(alphabet):
        ending = random.choice([" ", " ", " ", ", ", ". ", "? ", " - "])
        return "".join(random.choices(alphabet, k=random.randint(2, 7))) + ending

    texts = ["".join(word(alphabet) for _ in range(6)) for alphabet in SCRIPTS.values() for _ in range(100)]
    expected = original.PTBTokenizer().tokenize({0: [{"caption": text} for text in texts]})[0]
    found = {text: (" ".join(tokenize(text)), tokens) for text, tokens in zip(texts, expected, strict=True)}
    assert {text: pair for text, pair in found.items() if pair[0] != pair[1]} == {}


@pytest.mark.parametrize(
    "text",
    ["मेज़ पर एक केक रखा है", "টেবিলে একটি কেক", "แมว นั่ง อยู่", "gru\u0308ne a\u0308pfel", "ಕಾಲು ಕೋಲು", "බල්ලා දුවයි"],
)
def test_no_word_is_split_at_a_mark(text):
    assert tokenize(text) == text.split()


def test_an_accent_is_the_same_composed_or_not():
    texts = ["Grüne Äpfel auf dem Tisch", "Ein Bär läuft über die Straße"]
    references = [[unicodedata.normalize("NFD", text)] for text in texts]
    assert score(texts, references) == score(texts, list(zip(texts)))


def test_chinese_and_japanese_are_cut_into_characters_without_their_punctuation():
    assert (
        " ".join(tokenize("一只狗\uff0c在看TV。「犬がボールを」2匹"))
        == "一 只 狗 在 看 tv 犬 が ボ ー ル を 2 匹"
    )


@pytest.mark.parametrize(
    ("references", "near"),
    [
        (["一只狗在草地上奔跑", "两个男人在街上骑自行车"], ["一只狗在草地上跑", "两个男人在路上骑自行车"]),
        (
            ["犬が芝生の上を走っている", "机の上にケーキがあります"],
            ["犬が芝生を走っている", "机の上にケーキがある"],
        ),
        (["สุนัขกำลังวิ่งอยู่บนสนามหญ้า", "มีเค้กวางอยู่บนโต๊ะไม้"], ["สุนัขวิ่งอยู่บนสนามหญ้า", "มีเค้กวางอยู่บนโต๊ะ"]),
    ],
)
def test_without_spaces_a_near_miss_scores_far_above_an_unrelated_caption(references, near):
    good, unrelated = score(near, list(zip(references))), score(near[::-1], list(zip(references)))
    assert good["Bleu_4"] > 0.6 and good["CIDEr"] > 6
    assert unrelated["Bleu_4"] < 0.25 and unrelated["CIDEr"] < 0.5


def test_thai_that_is_cut_into_words_is_scored_by_word():
    assert score(["แมว นั่ง บน เสื่อ"], [["แมว นอน บน เสื่อ"]])["Bleu_1"] == pytest.approx(3 / 4)


def test_bleu_of_chinese_equals_sacrebleu():
    sacrebleu = pytest.importorskip("sacrebleu")
    candidates, references = (
        ["一只狗在草地上跑", "两个男人在看TV"],
        ["一只狗在草地上奔跑", "两个男人正在看TV"],
    )
    expected = sacrebleu.corpus_bleu(candidates, [references], tokenize="zh").score / 100
    assert score(candidates, list(zip(references)))["Bleu_4"] == pytest.approx(expected)


def test_a_string_is_not_taken_for_a_list_of_references():
    with pytest.raises(ValueError, match="not one string"):
        score(["A dog."], ["A dog."])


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


@pytest.mark.parametrize(
    "reference",
    ["สุนัข กำลัง วิ่ง บน สนาม หญ้า", "ឆ្កែ\u200bកំពុង\u200bរត់\u200bលើ\u200bស្មៅ", "ခွေးက မြက်ပေါ်မှာ ပြေးနေတယ်"],
)
def test_a_caption_need_not_be_cut_into_words_as_its_references_are(reference):
    assert score([reference.replace(" ", "").replace("\u200b", "")], [[reference]])["ROUGE_L"] == 1
