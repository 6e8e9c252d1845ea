"""What training minimises."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from captioner.decoding.grammar import OPENERS, among
from captioner.model.names import OFFERED
from captioner.model.vocabulary import PAD
from captioner.networks.decoder import Decoder
from captioner.networks.published import PublishedDecoder
from captioner.runtime.torch_runtime import TorchDecoder, as_opening
from captioner.training.corpus import Corpus
from captioner.training.guidance import Guide
from captioner.training.hard_attention import entropy, sampling_loss
from captioner.training.inputs import Inputs, Step
from captioner.training.repetition import earlier_words, repetition_loss
from captioner.training.rewards import Rewards, advantages


class Outcome(NamedTuple):
    """Sums, so that they can be divided by the token count of all processes together."""

    loss: Tensor
    tokens: int
    measure: float
    """For people: the words' negative log-likelihood, or in self-critical training the rewards."""
    measured: int


class Objective(nn.Module):
    """One module around all that is trained, because DistributedDataParallel watches only `forward`."""

    may_repeat: Tensor

    def __init__(self, decoder: Decoder, corpus: Corpus, inputs: Inputs, guide: Guide | None) -> None:
        super().__init__()
        self.decoder, self.encoder, self.guide = decoder, inputs.tuned, guide
        self._corpus, self._inputs, self.settings = corpus, inputs, inputs.settings
        vocabulary = corpus.vocabulary
        may_repeat = np.r_[among(vocabulary, OPENERS) | (vocabulary.widths == 0), np.zeros(2 * OFFERED, bool)]
        self.register_buffer("may_repeat", torch.tensor(may_repeat), persistent=False)

    def forward(self, step: Step, rewards: Rewards | None, baseline: float | None) -> Outcome:
        # A process whose share is empty still joins the backward pass.
        loss = 0 * self.decoder.word_bias.sum()
        features, targets, weights, earned, earlier = [], [], [], [], []
        draws = []
        for items in step.parts:
            cells, summary, noise = self._inputs.training(items, step)
            started = self.decoder.train().start(cells, summary, noise)
            opening = as_opening(started)
            references = [
                self._corpus.tokens(item, opening.ranking.of(row)) for row, item in enumerate(items)
            ]
            captions = references
            if rewards:
                captions, reward = rewards.try_captions(
                    TorchDecoder(self.decoder.eval(), cells.device), opening, items
                )
                torch.clear_autocast_cache()  # those casts were made without gradients
                earned += reward.ravel().tolist()
            tokens = _stacked(captions).to(cells.device)
            offset = self.settings.self_critical_offset
            weight = torch.tensor(advantages(reward) + offset) if rewards else torch.ones(tokens.shape[:2])

            state = tuple(part.expand(*tokens.shape[:2], *part.shape[2:]) for part in started.state)
            wanted = tokens[..., 1:]
            real = wanted != PAD
            decoder, given = self.decoder.train(), (tokens[..., :-1], started.memory, state)
            if isinstance(decoder, PublishedDecoder) and decoder.config.context == "hard" and not rewards:
                hidden, attention, log_chances = decoder.sample(*given)
                draws.append((log_chances, real))
                loss = loss - self.settings.entropy_weight * entropy(attention[real])
            else:
                hidden, attention, _ = decoder.advance(*given)
            features.append([part[real] for part in hidden])
            targets.append(wanted[real])
            weights.append(weight.to(cells.device, torch.float32)[..., None].expand_as(real)[real])
            if self.settings.repetition and not rewards:  # with only a reward, it learns to leave nouns out
                earlier.append(earlier_words(tokens[..., :-1], references, self.may_repeat)[real])
            if attention.shape[-1]:
                loss = loss + self._attention_loss(attention, cells, self.decoder.as_words(wanted, started))
        if not step.parts:
            return Outcome(loss, 0, 0.0, 0)

        smoothing = 0.0 if rewards else self.settings.label_smoothing
        logits = self.decoder.logits(*(torch.cat(part) for part in zip(*features, strict=True)))
        words = WordLoss.apply(logits, torch.cat(targets), torch.cat(weights), smoothing)
        if earlier:
            loss = loss + self.settings.repetition * repetition_loss(logits, earlier)
        if draws and baseline is not None:
            losses = functional.cross_entropy(logits.detach(), torch.cat(targets), reduction="none")
            for (log_chances, real), own in zip(draws, losses.split(list(map(len, targets))), strict=True):
                loss = loss + self.settings.sampling_weight * sampling_loss(log_chances, own, real, baseline)
        measure = (sum(earned), len(earned)) if rewards else (words.item(), len(logits))
        return Outcome(loss + words, len(logits), *measure)

    def _attention_loss(self, attention: Tensor, cells: Tensor, wanted: Tensor) -> Tensor | float:
        loss: Tensor | float = 0.0
        if self.settings.doubly_stochastic:
            # Xu et al. 2015: over a caption, each cell should get about one word's worth of attention.
            real = wanted != PAD
            shortfall = (1 - (attention * real[..., None]).sum(2)).square().mean(-1)
            loss += self.settings.doubly_stochastic * (shortfall * real.sum(-1)).sum()
        if self.guide:
            loss += self.settings.guidance * self.guide(attention, cells, wanted)
        return loss


class WordLoss(torch.autograd.Function):
    """Weighted cross-entropy whose gradient is label-smoothed, made in place in one 16-bit array.

    PyTorch's own makes five float32 arrays of (tokens, words), which is a quarter of a step on a CPU.
    """

    @staticmethod
    def forward(context: Any, logits: Tensor, targets: Tensor, weights: Tensor, smoothing: float) -> Tensor:
        rows = torch.arange(len(targets), device=targets.device)
        gradient = logits.softmax(-1, dtype=logits.dtype)
        chances = gradient[rows, targets].float()
        gradient -= smoothing / logits.shape[1]
        gradient[rows, targets] -= 1 - smoothing
        context.save_for_backward(gradient, weights)
        return -(weights * chances.clamp(min=1e-30).log()).sum()

    @staticmethod
    def backward(context: Any, outer: Tensor) -> tuple[Tensor, None, None, None]:
        gradient, weights = context.saved_tensors
        return gradient.mul_((outer * weights).to(gradient.dtype)[:, None]), None, None, None


def _stacked(captions: Sequence[np.ndarray]) -> Tensor:
    """Each item's (captions, T) tokens -> (B, K, T)."""
    tokens = np.full((len(captions), *np.max([own.shape for own in captions], 0)), PAD)
    for place, own in zip(tokens, captions, strict=True):
        place[: own.shape[0], : own.shape[1]] = own
    return torch.from_numpy(tokens)
