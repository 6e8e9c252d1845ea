"""Show, Attend and Tell as published. `test_decoders` holds it to the decoders' contract."""

from dataclasses import replace

import pytest
import torch

import captioner
from captioner.cli import main
from captioner.errors import UsageError
from captioner.model.checkpoint import load_checkpoint
from captioner.model.config import DecoderConfig, EncoderConfig
from captioner.networks import build_decoder
from captioner.training.hard_attention import entropy, moved_baseline, sampling_loss
from captioner.training.loop import Trainer
from captioner.training.settings import resolve_settings

ENCODER = EncoderConfig("none", None, None, 32, (0,), (1,), rows=1, columns=3, channels=5, summary_width=5)
HARD = DecoderConfig("lstm", "hard", layers=1, width=8, attention_width=4, dropout=0)


def small_decoder(context):
    torch.manual_seed(0)
    return build_decoder(replace(HARD, context=context), ENCODER, 7), torch.randn(1, 3, 5)


@torch.no_grad()
def test_the_soft_decoder_follows_the_paper_s_equations():
    decoder, cells = small_decoder("soft")
    lstm = torch.nn.LSTMCell(8 + 5, 8)
    order = torch.arange(32).view(4, 8)[[0, 1, 3, 2]].flatten()  # PyTorch's output gate comes last
    lstm.weight_ih.copy_(torch.cat([decoder.word_gates.weight, decoder.cell_gates.weight], 1)[order])
    lstm.weight_hh.copy_(decoder.hidden_gates.weight[order])
    lstm.bias_ih.copy_(decoder.word_gates.bias[order])
    lstm.bias_hh.zero_()

    tokens = torch.tensor([1, 4, 6])
    logits, maps, _ = decoder(tokens[None, None], *decoder.start(cells, torch.randn(1, 5))[:2])
    hidden, kept = decoder.cell_initial(cells[0].mean(0)).tanh().chunk(2)
    for step, word in enumerate(decoder.embedding(tokens) * 8**0.5):
        alpha = decoder.score((decoder.cell_key(cells[0]) + decoder.query(hidden)).tanh())[:, 0].softmax(0)
        context = decoder.gate(hidden).sigmoid() * (alpha @ cells[0])
        hidden, kept = lstm(torch.cat([word, context]), (hidden, kept))
        deep = (word + decoder.hidden_output(hidden) + decoder.cell_output(context)).tanh()
        torch.testing.assert_close(logits[0, 0, step], decoder.word_output(deep) + decoder.word_bias)
        torch.testing.assert_close(maps[0, 0, step], alpha)


def test_half_of_the_captions_draw_a_cell_and_their_gradient_is_that_of_the_expected_loss():
    decoder, cells = small_decoder("hard")
    decoder.score.weight.data *= 5
    count, token = 40_000, torch.ones(1, 1, 1, dtype=torch.int64)
    memory, state, _ = decoder.start(cells, torch.zeros(1, 5))

    def cost(features):
        return -decoder.logits(*features).log_softmax(-1)[..., 4].flatten()

    (keys, grid), alone = memory, []
    for cell in range(3):
        alone.append(cost(decoder.advance(token, (keys[:, [cell]], grid[:, [cell]]), state)[0]))
    features, attention, _ = decoder.advance(token, memory, state)
    costs, chances = torch.cat([*alone, cost(features)]).detach(), attention.flatten()

    tiled = tuple(part.expand(1, count, -1) for part in state)
    features, _, log_chances = decoder.sample(token.expand(1, count, 1), memory, tiled)
    read = (cost(features)[:, None] - costs).abs().argmin(1)
    assert (read.bincount() / count).tolist() == pytest.approx([*(chances / 2).tolist(), 0.5], abs=0.01)
    assert torch.equal(log_chances.flatten() == 0, read == 3)

    real = torch.ones(1, count, 1, dtype=torch.bool)
    estimated = sampling_loss(log_chances, cost(features), real, costs.mean().item()) / (count / 2)
    got, wanted = (
        torch.autograd.grad(loss, decoder.cell_key.weight, retain_graph=True)[0]
        for loss in (estimated, chances @ costs[:3])
    )
    assert (got - wanted).norm() < 0.05 * wanted.norm()


def test_a_caption_is_judged_by_its_mean_word_and_padding_counts_for_nothing():
    log_chances = torch.zeros(1, 3, 2, requires_grad=True)
    real = torch.tensor([[[True, True], [True, False], [False, False]]])
    sampling_loss(log_chances, torch.tensor([1.0, 2.0, 5.0]), real, 2.0).backward()
    assert log_chances.grad.tolist() == [[[-0.5, -0.5], [3, 0], [0, 0]]]


def test_the_baseline_and_the_entropy():
    assert moved_baseline(moved_baseline(None, 4.0), 2.0) == pytest.approx(3.8)
    assert entropy(torch.tensor([[0.5, 0.5], [1, 0]])).item() == pytest.approx(0.6931, abs=1e-4)


@pytest.mark.parametrize("preset", ["paper-soft", "paper-hard"])
def test_a_preset_trains_captions_and_is_adapted(command, boxes, draw_photos, tmp_path, preset):
    settings = {"epochs": 10, "decoder.attention_width": 16, "decoder.dropout": 0.1}
    assert main(command(tmp_path / "model", "--decoder", preset, **settings)) == 0
    assert not load_checkpoint(tmp_path / "model").encoder.config.before_pooling  # this is no VGG
    caption = captioner.load(tmp_path / "model").caption(boxes / "00.png")
    assert (caption.text, caption.attention.shape) == ("A red box on a table.", (6, 7, 7))

    own = draw_photos(tmp_path / "own", 10, {"Magenta": (230, 20, 230)}, seed=3)
    settings = {"data": (own, boxes), "tiny": False, "epochs": 6, "learning_rate": 0.01, "batch_size": 4}
    assert main(command(tmp_path / "mine", "--init", tmp_path / "model", **settings)) == 0
    assert captioner.load(tmp_path / "mine").caption(own / "00.png").text == "A Magenta box on a table."


def test_hard_attention_resumes_with_its_baseline(command, tmp_path, monkeypatch):
    monkeypatch.setattr(Trainer, "_close_epoch", lambda *_: None)  # which would export
    settings = {"epochs": 1, "save_seconds": 0, "decoder.context": "hard", "decoder.attention_width": 16}
    assert main(command(tmp_path / "whole", **settings)) == 0
    step = Trainer._step

    def failing(self, *rest):
        step(self, *rest)
        if self.progress.step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_step", failing)
        assert main(command(tmp_path / "broken", **settings)) == 130
    assert main(command(tmp_path / "broken", **settings)) == 0
    assert main(command(tmp_path / "unrewarded", sampling_weight=0, **settings)) == 0
    whole, broken, unrewarded = (
        torch.load(tmp_path / name / "resume.pt")["weights"] for name in ("whole", "broken", "unrewarded")
    )
    torch.testing.assert_close(whole, broken, rtol=0, atol=0)
    assert not torch.equal(whole["decoder.score.weight"], unrewarded["decoder.score.weight"])


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("decoder.layers = 2", "needs one lstm layer"),
        ('decoder.kind = "gru"', "needs one lstm layer"),
        ("decoder.attention_width = 0", "must be 1 or more"),
        ('names = "table.safetensors"', "reads only cells"),
        ('captions_without_photos = "more.tsv"', "reads only cells"),
    ],
)
def test_what_the_paper_s_decoder_lacks_is_refused(tmp_path, text, reason):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"run\.toml.*{reason}"):
        resolve_settings("paper-soft", tmp_path / "run.toml", {}, None)
