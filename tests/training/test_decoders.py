"""The decoder contract, for every member of the family."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional

from captioner.decoding.options import Options
from captioner.decoding.request import Request, Writer
from captioner.decoding.search import search
from captioner.model.config import DecoderConfig, EncoderConfig, Style
from captioner.model.names import OFFERED, Name, Names
from captioner.model.vocabulary import END, SPECIAL, START, Vocabulary
from captioner.networks import build_decoder
from captioner.networks.decoder import dropout
from captioner.runtime.graphs import with_weights
from captioner.runtime.onnx_runtime import OnnxDecoder
from captioner.runtime.quantization import quantize_rows
from captioner.runtime.torch_runtime import TorchDecoder
from captioner.training.export import export_decoder
from captioner.training.objective import WordLoss

ENCODER = EncoderConfig("none", None, None, 32, (0,), (1,), rows=2, columns=3, channels=80, summary_width=12)
VOCABULARY = Vocabulary([*SPECIAL, *"abcd"])
WORDS, NAMES = len(VOCABULARY), 70
WITH_NAMES = ["transformer", "lstm", "gru-each-step"]
BASE = DecoderConfig(layers=2, width=64, heads=4)
FAMILY = {
    "transformer": BASE,
    "transformer-bidirectional": replace(BASE, layers=1, bidirectional=True),
    "lstm": replace(BASE, kind="lstm"),
    "lstm-bidirectional": replace(BASE, kind="lstm", layers=1, bidirectional=True),
    "gru": replace(BASE, kind="gru", layers=1),
    "rnn": replace(BASE, kind="rnn", layers=3),
    "lstm-initial": replace(BASE, kind="lstm", context="initial"),
    "gru-each-step": replace(BASE, kind="gru", context="each_step", layers=1),
    "paper-soft": replace(BASE, kind="lstm", context="soft", layers=1, attention_width=16),
    "paper-hard": replace(BASE, kind="lstm", context="hard", layers=1, attention_width=16),
}


def random_decoder(config, names=0):
    torch.manual_seed(0)
    decoder = build_decoder(config, ENCODER, WORDS, names).eval()
    for name, tensor in decoder.state_dict().items():
        if name.startswith("names.") and not tensor.any():
            tensor.normal_(std=0.05) if tensor.is_floating_point() else tensor.random_(4, WORDS)
    if names:
        decoder.names.scorer.vectors.random_(-20, 20)
        decoder.names.twins.zero_()
    return decoder


@pytest.fixture(params=FAMILY)
def decoder(request):
    with torch.no_grad():
        yield random_decoder(FAMILY[request.param], NAMES if request.param in WITH_NAMES else 0)


def choices(decoder):
    return WORDS + 2 * OFFERED if decoder.names else WORDS


def searched(runtime, cells, summary, changes=None, **options):
    opening = runtime.start(np.asarray(cells), np.asarray(summary))
    writer = Writer(vocabulary=VOCABULARY, names=Names([Name("e", "f", -1)] * NAMES), style=Style())
    plan = Request(Options(**options), writer).plan(opening.ranking)
    return search(runtime, opening, replace(plan, **changes or {}))


def features(photos=3):
    generator = torch.Generator().manual_seed(1)
    return torch.randn(photos, 6, 80, generator=generator), torch.randn(photos, 12, generator=generator)


def started(decoder, cells, summary, hypotheses):
    memory, state, _ = decoder.start(cells, summary)
    return memory, tuple(part.repeat_interleave(hypotheses, 1) for part in state)


def test_stepwise_equals_teacher_forced(decoder):
    tokens = torch.randint(choices(decoder), (3, 2, 5))
    memory, state = started(decoder, *features(), 2)
    logits, attention, _ = decoder(tokens, memory, state)
    for step in range(5):
        one, map_, state = decoder(tokens[..., step : step + 1], memory, state)
        torch.testing.assert_close(one[:, :, 0], logits[:, :, step])
        torch.testing.assert_close(map_[:, :, 0], attention[:, :, step])
    assert attention.shape == (3, 2, 5, 6 if decoder.config.has_attention else 0)
    if decoder.config.has_attention:
        torch.testing.assert_close(attention.sum(-1), torch.ones(3, 2, 5))


def test_later_tokens_cannot_change_earlier_logits(decoder):
    tokens = torch.randint(choices(decoder), (3, 2, 5))
    changed = torch.cat([tokens[..., :3], (tokens[..., 3:] + 1) % WORDS], -1)
    first, second = (decoder(given, *started(decoder, *features(), 2))[0] for given in (tokens, changed))
    assert torch.equal(first[:, :, :3], second[:, :, :3])
    assert not torch.allclose(first[:, :, 3:], second[:, :, 3:])


def test_batched_equals_single_and_the_photo_matters(decoder):
    tokens, (cells, summary) = torch.randint(choices(decoder), (1, 2, 4)).expand(3, 2, 4), features()
    together = decoder(tokens, *started(decoder, cells, summary, 2))[0]
    alone = decoder(tokens[1:2, 1:], *started(decoder, cells[1:2], summary[1:2], 1))[0]
    torch.testing.assert_close(alone[0, 0], together[1, 1])
    assert not torch.allclose(together[0], together[1])


def test_a_very_wide_beam_equals_exhaustive_search(decoder):
    cells, summary = features(1)
    every = [(first,) for first in range(4, choices(decoder))]
    every += [(*words, last) for words in every for last in range(4, choices(decoder))]

    def score(words):
        logits = decoder(torch.tensor([[[START, *words]]]), *decoder.start(cells, summary)[:2])[0][0, 0]
        return -functional.cross_entropy(logits, torch.tensor([*words, END]), reduction="sum").item()

    runtime = TorchDecoder(decoder, torch.device("cpu"))
    found = searched(runtime, cells, summary, {"width": 500, "length_penalty": 0}, max_length=2)[0]
    assert [tuple(one.tokens) for one in found[:20]] == sorted(every, key=score, reverse=True)[:20]


def test_onnx_runtime_equals_pytorch(decoder):
    weights = {f"decoder.{name}": tensor.numpy() for name, tensor in decoder.state_dict().items()}
    graphs = export_decoder(decoder.config, ENCODER, WORDS, NAMES if decoder.names else 0)
    assert all(len(graph) < 100_000 and b".py" not in graph for graph in graphs)  # no weights, no paths
    models = [with_weights(graph, dict(weights)) for graph in graphs]
    exact = OnnxDecoder(*(model.SerializeToString() for model in models))
    rounded = OnnxDecoder(*map(quantize_rows, models))
    reference = TorchDecoder(decoder, torch.device("cpu"))
    cells, summary = (part.numpy() for part in features())

    results = (searched(runtime, cells, summary, max_length=6) for runtime in (reference, exact))
    for wanted, got in zip(*results, strict=True):
        assert [one.tokens.tolist() for one in got] == [one.tokens.tolist() for one in wanted]
        np.testing.assert_allclose(got[0].log_probabilities, wanted[0].log_probabilities, atol=1e-4)
        np.testing.assert_allclose(got[0].attention, wanted[0].attention, atol=1e-5)
    forced = {"beam": 1, "max_length": 4, "prefix": "a b c d"}
    wanted, got = (searched(runtime, cells, summary, **forced)[2][0] for runtime in (reference, rounded))
    np.testing.assert_allclose(got.log_probabilities, wanted.log_probabilities, atol=0.05)


@torch.no_grad()
def test_a_word_that_is_offered_as_a_name_can_only_be_copied():
    decoder = random_decoder(BASE, NAMES)
    decoder.names.twins[:, 0] = 5
    chances = decoder(torch.full((3, 1, 1), START), *started(decoder, *features(), 1))[0].softmax(-1)
    assert (chances[..., 5] == 0).all() and (chances[..., 6:] > 0).all()


def test_dropout_drops_at_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = dropout(torch.ones(101, 999), 0.25)
    assert (dropped == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.01)


def test_the_word_loss_has_the_gradient_of_smoothed_cross_entropy():
    logits = torch.randn(7, 11, requires_grad=True)
    targets, weights = torch.randint(11, (7,)), torch.randn(7)
    plain = functional.cross_entropy(logits, targets, label_smoothing=0.1, reduction="none") @ weights
    ours = WordLoss.apply(logits, targets, weights, 0.1)
    torch.testing.assert_close(*(torch.autograd.grad(3 * loss, logits)[0] for loss in (plain, ours)))
