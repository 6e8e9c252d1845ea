"""The training loop. A step depends only on the seed and its number, so a resumed run is the same run."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from captioner.datasets import Example
from captioner.decoding.options import Options
from captioner.decoding.request import Request
from captioner.decoding.search import search
from captioner.errors import CaptionerError
from captioner.evaluation.metrics import score
from captioner.io.parallel import batches
from captioner.runtime.torch_runtime import TorchDecoder
from captioner.training.corpus import Corpus, epoch_batches
from captioner.training.distributed import Processes, half_precision, mixed_precision
from captioner.training.hard_attention import moved_baseline
from captioner.training.inputs import Inputs, Step
from captioner.training.objective import Objective
from captioner.training.rewards import Rewards
from captioner.training.run_folder import Record, RunFolder

WARM_UP_SHARE = 0.05
# On fewer photos than this, CIDEr is mostly chance, and the last epoch is a better bet than the best-scoring.
MIN_PHOTOS_TO_CHOOSE = 50

log = logging.getLogger(__name__)


@dataclass
class Progress:
    step: int = 0
    seconds: float = 0.0
    total: float = 0.0
    """This epoch's losses or rewards, summed."""
    count: float = 0.0
    history: list[Record] = field(default_factory=list)
    best: float | None = None
    baseline: float | None = None
    """The moving mean of a word's loss, against which hard attention's draws are judged."""

    @classmethod
    def restored(cls, stored: Record) -> "Progress":
        if "sums" in stored:  # format 1
            stored["total"], stored["count"] = stored.pop("sums")
        return cls(**stored)


@dataclass(kw_only=True)
class Trainer:
    objective: Objective
    inputs: Inputs
    corpus: Corpus
    validation: Sequence[Example]
    folder: RunFolder
    processes: Processes
    save_model: Callable[[], None]

    def __post_init__(self) -> None:
        self.settings = settings = self.objective.settings
        assert settings.batch_size and settings.epochs is not None
        self.likelihood_epochs, self.epochs = settings.epochs, settings.epochs + settings.self_critical_epochs
        self.steps_per_epoch = math.ceil(len(self.corpus.items) / settings.batch_size)
        self.trained = {
            name: value for name, value in self.objective.named_parameters() if value.requires_grad
        }
        self.optimizer = self._optimizer()
        needs_scaling = settings.mixed_precision and half_precision(self.processes.device) == torch.float16
        self.scaler = torch.amp.GradScaler(self.processes.device.type, enabled=needs_scaling)
        self.progress = Progress()

    def run(self) -> None:
        if state := self.processes.from_leader(self.folder.load_state):
            self.objective.load_state_dict(state["weights"], strict=False)
            self.optimizer.load_state_dict(state["optimizer"])
            self.scaler.load_state_dict(state["scaler"])
            self.progress = Progress.restored(state["progress"])
            log.info("Resuming after step %d of %d.", self.progress.step, self.epochs * self.steps_per_epoch)
        module: nn.Module = self.objective
        if self.processes.size > 1:
            module = DistributedDataParallel(module, broadcast_buffers=False, find_unused_parameters=True)
        self._save_state()
        for epoch in range(self.progress.step // self.steps_per_epoch, self.epochs):
            self._train_epoch(module, epoch)
            if self.processes.leads:
                self._close_epoch(epoch)
            self.progress.total = self.progress.count = 0.0
            self._save_state()
            self.processes.wait()

    def _train_epoch(self, module: nn.Module, epoch: int) -> None:
        order = epoch_batches(
            self.corpus.items, self.steps_per_epoch, np.random.default_rng([self.settings.seed, epoch])
        )
        rewards = self._rewards if epoch >= self.likelihood_epochs else None
        done = self.progress.step % self.steps_per_epoch
        title, hidden = f"Epoch {epoch + 1}/{self.epochs}", None if self.processes.leads else True
        own = slice(self.processes.rank, None, self.processes.size)
        shares = [[part[own] for part in parts if part[own]] for parts in order[done:]]
        steps = self.inputs.steps(shares, self.progress.step)
        bar = tqdm(steps, title, len(order), leave=False, unit="step", initial=done, disable=hidden)
        began = time.monotonic()
        for step in bar:
            self.progress.seconds += time.monotonic() - began  # the wait for its photos
            # Saved before a step and never after one, so that an epoch's last step is always validated.
            if time.monotonic() - self._saved_at > self.settings.save_seconds:
                self._save_state()
            began = time.monotonic()
            self._step(module, step, rewards)
            self.progress.seconds += time.monotonic() - began
            mean = self.progress.total / self.progress.count
            bar.set_postfix_str(f"{'reward' if rewards else 'loss'} {mean:.3f}", refresh=False)
            began = time.monotonic()

    def _step(self, module: nn.Module, share: Step, rewards: Rewards | None) -> None:
        step, processes = share.number, self.processes
        self._schedule(step)
        torch.manual_seed(np.random.default_rng([self.settings.seed, step, processes.rank]).integers(2**62))
        with mixed_precision(processes.device, self.settings.mixed_precision):
            outcome = module(share, rewards, self.progress.baseline)
        loss, tokens, total, count = processes.total(outcome.loss.item(), *outcome[1:])
        # DistributedDataParallel averages over processes; we want the mean over all of their tokens.
        self.scaler.scale(outcome.loss * processes.size / tokens).backward()
        self.scaler.unscale_(self.optimizer)
        norm = nn.utils.clip_grad_norm_(self.trained.values(), 1.0).item()
        if not math.isfinite(loss) or not (math.isfinite(norm) or self.scaler.is_enabled()):
            kept = "the last good model" if self.progress.history else "no model yet"
            raise CaptionerError(
                f"the loss is not finite at step {step + 1}; {self.folder.path} holds {kept}. "
                "Try a lower learning_rate"
            )
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        self.progress.step += 1
        self.progress.total += total
        self.progress.count += count
        if not rewards:
            self.progress.baseline = moved_baseline(self.progress.baseline, total / count)

    def _optimizer(self) -> torch.optim.Optimizer:
        def group(owner: str, decayed: bool) -> Record:
            chosen = [
                value
                for name, value in self.trained.items()
                if name.startswith(owner) and (value.ndim > 1) == decayed
            ]
            return {"params": chosen, "owner": owner, "weight_decay": self.settings.weight_decay * decayed}

        groups = [group(owner, decayed) for owner in ("decoder", "encoder") for decayed in (True, False)]
        return torch.optim.AdamW(
            [group for group in groups if group["params"]], betas=(0.9, 0.98), fused=True
        )

    def _schedule(self, step: int) -> None:
        """Each stage warms up, and then decays linearly to zero."""
        settings, first = self.settings, self.likelihood_epochs * self.steps_per_epoch
        rate, steps = settings.learning_rate or 0.0, first
        if step >= first:
            step, steps = step - first, settings.self_critical_epochs * self.steps_per_epoch
            rate = settings.self_critical_learning_rate
            if step == 0:
                self.optimizer.state.clear()  # the moments of another loss would mis-scale the first steps
        share = min((step + 1) / (WARM_UP_SHARE * steps + 1), (steps - step) / steps)
        for group in self.optimizer.param_groups:
            group["lr"] = share * (settings.encoder_learning_rate if group["owner"] == "encoder" else rate)

    @cached_property
    def _rewards(self) -> Rewards:
        return Rewards(self.corpus)

    def _close_epoch(self, epoch: int) -> None:
        progress = self.progress
        mean = progress.total / progress.count
        measures = {"loss" if epoch < self.likelihood_epochs else "reward": mean} | self._validate()
        row = {
            "epoch": epoch + 1,
            "step": progress.step,
            "seconds": round(progress.seconds, 1),
        } | measures
        quality = measures["CIDEr"] if len(self.validation) >= MIN_PHOTOS_TO_CHOOSE else epoch
        best = progress.best is None or quality >= progress.best
        if best:
            progress.best = quality
            self.save_model()
        progress.history.append(row)
        self.folder.write_metrics(progress.history, self.settings.tensorboard)
        shown = [f"{name} {measures[name]:.3f}" for name in ("loss", "reward") if name in measures]
        shown += [
            f"val {name} {100 * measures[name]:.1f}" for name in ("Bleu_4", "CIDEr") if name in measures
        ]
        log.info("Epoch %d/%d: %s%s", epoch + 1, self.epochs, ", ".join(shown), " (saved)" if best else "")

    def _validate(self) -> dict[str, float]:
        if len(self.validation) < 2:  # CIDEr needs other photos to weigh words against
            return {}
        decoder = TorchDecoder(self.objective.decoder.eval(), self.processes.device)
        request = Request(Options(), self.corpus.writer)
        texts: list[str] = []
        for paths in batches((example.path for example in self.validation if example.path), 32):
            with mixed_precision(self.processes.device, self.settings.mixed_precision):
                opening = decoder.start(*self.inputs.plain(paths))
                found = search(decoder, opening, request.plan(opening.ranking))
            texts += [request.text(best, opening.ranking.of(row)) for row, (best, *_) in enumerate(found)]
        return score(texts, [example.captions for example in self.validation])

    def _save_state(self) -> None:
        self._saved_at = time.monotonic()
        if self.processes.leads:
            weights = {name: value.detach() for name, value in self.trained.items()}
            parts = {"optimizer": self.optimizer.state_dict(), "scaler": self.scaler.state_dict()}
            self.folder.save_state({"weights": weights, "progress": asdict(self.progress), **parts})
