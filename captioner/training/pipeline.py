"""A whole run, from data sets and settings to a model folder."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from captioner.checkpoint import Checkpoint, StoredEncoder, digest_of, save_checkpoint
from captioner.config import DEFAULT_ENCODER
from captioner.datasets import Example
from captioner.errors import CaptionerError, UsageError
from captioner.models import build_decoder, load_weights
from captioner.models.decoder import Decoder
from captioner.options import MAX_WORDS
from captioner.parallel import batches, core_count
from captioner.training import guidance
from captioner.training.corpus import Item, make_items, read_examples
from captioner.training.encoders import choose_encoder, fast_encoder, tunable_encoder, with_tuning
from captioner.training.export import export_decoder
from captioner.training.features import FeatureCache, View
from captioner.training.imagined import Imagined, imagine, read_caption_groups
from captioner.training.inputs import Inputs
from captioner.training.loop import Trainer
from captioner.training.machines import Team
from captioner.training.objective import Objective
from captioner.training.run_folder import Record, RunFolder
from captioner.training.screen import fit_screen, suits
from captioner.training.settings import Settings
from captioner.vocabulary import Vocabulary

SAMPLE_PHOTOS = 5000  # for statistics of the features, so that their cost does not grow with the data
TUNED_SAMPLE_PHOTOS = 256

log = logging.getLogger(__name__)


def train(
    sources: Sequence[Path], output: Path, settings: Settings, initial: Checkpoint | None, team: Team
) -> None:
    examples, validation = read_examples(sources)
    extra = settings.captions_without_photos
    photoless = list(read_caption_groups(Path(extra)).values()) if extra else []
    settings = settings.suited(len(examples), sum(len(example.captions) for example in examples))

    folder = RunFolder(output)
    identity = _identity(settings, examples + validation, photoless, initial)
    folder.check(identity)
    team.wait()
    with folder.claimed() if team.leads else nullcontext():
        encoder = None
        if team.leads:
            encoder = (
                initial.encoder if initial else choose_encoder(settings.encoder or DEFAULT_ENCODER, examples)
            )
        run = Run(settings, team.from_leader(encoder), initial, team)
        trainer = run.prepare(examples, validation, photoless, folder)
        if team.leads:
            folder.write_settings(identity)
        trainer.run()
    log.info("The model is in %s. Try it with: captioner caption PHOTO --model %s", output, output)


def _identity(
    settings: Settings, examples: list[Example], photoless: list[list[str]], initial: Checkpoint | None
) -> Record:
    """All that decides the weights. Paths are not part of it, so data and models may move."""
    content = digest_of(*(repr((example.fingerprint, example.captions)).encode() for example in examples))
    return asdict(settings) | {
        "init": initial.digest if initial else None,
        "captions_without_photos": digest_of(repr(photoless).encode()) if photoless else None,
        "data": f"{len(examples)} photos, {content}",
    }


class Run:
    def __init__(
        self, settings: Settings, encoder: StoredEncoder, initial: Checkpoint | None, team: Team
    ) -> None:
        self.settings, self.encoder, self.initial, self.team = settings, encoder, initial, team
        self.cache = FeatureCache(
            encoder.config, encoder.digest + ("" if team.device.type == "cpu" else "-float")
        )
        self.tuned = (
            tunable_encoder(encoder, settings.fine_tune_stages) if settings.fine_tune_stages else None
        )

    def prepare(
        self,
        examples: list[Example],
        validation: list[Example],
        photoless: list[list[str]],
        folder: RunFolder,
    ) -> Trainer:
        settings = self.settings
        if photoless and (
            self.encoder.config.architecture != DEFAULT_ENCODER or self.encoder.weights or self.tuned
        ):
            raise UsageError(f"captions_without_photos needs the frozen encoder {DEFAULT_ENCODER}")
        keys = self._extract(examples, validation)
        examples, validation = (
            [example for example in split if View(Path(example.path or "")) in keys]
            for split in (examples, validation)
        )
        groups = [(example.path, example.captions) for example in examples] + [
            (None, group) for group in photoless
        ]
        known = self.initial.vocabulary if self.initial else Vocabulary()
        self.vocabulary = known.extended(
            (text for _, texts in groups for text in texts), settings.min_word_count or 1
        )
        items = make_items(groups, self.vocabulary)
        if not any(item.path for item in items):
            raise CaptionerError("no training photo could be read and has a caption with words in it")
        longest = np.quantile([item.tokens.shape[1] - 2 for item in items], 0.95)
        self.max_length = min(
            max(20, round(longest) + 2, self.initial.max_length if self.initial else 0), MAX_WORDS
        )
        self.trained_on = np.union1d(
            np.array([example.fingerprint for example in examples], np.int64),
            self.initial.trained_on if self.initial else np.empty(0, np.int64),
        )
        captions = sum(len(item.captions) for item in items)
        log.info(
            f"Training on {len(examples):,} photos and {captions:,} captions: {len(self.vocabulary):,} words."
        )

        sample = _best_described(items)
        self.sample_paths = [item.path for item in sample if item.path]
        sample_keys = [keys[View(path)] for path in self.sample_paths]
        mean_cells, self.summaries = self.cache.overviews(sample_keys)
        self.decoder = self._decoder(sample_keys)
        imagined = self._imagined(photoless, sample, len(examples)) if photoless else None
        spread = 1 / self.decoder.summary_scale.item()
        inputs = Inputs(
            settings, self.encoder.config, self.cache, keys, spread, imagined, self.tuned, self.team.device
        )
        guided = settings.guidance and settings.decoder.has_attention and len(sample) >= guidance.MIN_PHOTOS
        guide = guidance.Guide(sample, mean_cells, self.vocabulary) if guided else None
        self.objective = Objective(self.decoder, inputs, guide).to(self.team.device)
        return Trainer(
            self.objective,
            items,
            validation,
            self.vocabulary,
            self.max_length,
            folder,
            self.team,
            lambda: save_checkpoint(self._checkpoint(), folder.path),
        )

    def _extract(self, examples: list[Example], validation: list[Example]) -> dict[View, int]:
        """Fill the feature cache, and return the keys of the views that could be read."""
        team = self.team
        views = [View(example.path) for example in examples + validation if example.path]
        if self.settings.mirror and not self.tuned:
            views += [View(example.path, mirrored=True) for example in examples if example.path]
        missing = self.cache.missing(views)
        team.wait()  # so that all agree on what is missing
        # First all processes share the work. Machines that share no disk then each do what they still lack.
        for rank, size in ((team.rank, team.size), (team.local_rank, team.local_size))[
            : 1 + (team.size > team.local_size)
        ]:
            if own := missing[rank::size]:
                self.cache.add(own, fast_encoder(self.encoder, team.device), core_count(), team.leads)
            team.wait()
            self.cache.refresh()
            missing = self.cache.missing(missing)
            team.wait()
        return {view: key for view in views if (key := view.key()) in self.cache}

    def _decoder(self, sample_keys: list[int]) -> Decoder:
        torch.manual_seed(self.settings.seed)
        decoder = build_decoder(self.settings.decoder, self.encoder.config, len(self.vocabulary))
        if self.initial is None:
            decoder.standardize(
                self.cache.read(sample_keys[:: len(sample_keys) // 200 + 1])[0], self.summaries
            )
            return decoder
        weights = {name: tensor.astype(np.float32) for name, tensor in self.initial.weights.items()}
        known = len(self.initial.vocabulary)
        for name in ("embedding.weight", "word_bias"):  # a new word starts near the average old one
            fresh = decoder.state_dict()[name][known:].numpy() + weights[name].mean(0)
            weights[name] = np.concatenate([weights[name], fresh])
        load_weights(decoder, weights)
        return decoder

    def _imagined(self, photoless: list[list[str]], sample: list[Item], first_group: int) -> Imagined:
        paired = [item.captions for item in sample]
        return imagine(photoless, first_group, paired, self.summaries, self.team.device)

    @cached_property
    def _graphs(self) -> tuple[bytes, bytes]:
        """They hold no weights, so they are exported once, and not at all where the initial model's fit."""
        if self.initial and len(self.initial.vocabulary) == len(self.vocabulary):
            return self.initial.start_graph, self.initial.step_graph
        return export_decoder(self.settings.decoder, self.encoder.config, len(self.vocabulary))

    @cached_property
    def _frozen_screen(self) -> dict[str, np.ndarray]:
        # The initial model has seen more kinds of photo, so its screen stays unless it rejects the new ones.
        if self.initial and suits(self.initial.screen, self.summaries):
            return self.initial.screen
        return fit_screen(
            self.summaries, fast_encoder(self.encoder, self.team.device), self.encoder.config.size
        )

    def _checkpoint(self) -> Checkpoint:
        encoder = self.encoder
        if self.tuned:
            paths = self.sample_paths[:TUNED_SAMPLE_PHOTOS]
            encoder = with_tuning(encoder, self.tuned, paths)
            summaries = np.concatenate([self.objective.inputs.plain(batch)[1] for batch in batches(paths, 8)])
            screen = fit_screen(summaries, self.objective.inputs.encode_tuned, encoder.config.size)
        else:
            screen = self._frozen_screen
        halved = dict(self.decoder.named_parameters()).keys()  # the buffers' scales need float32's range
        weights = {
            name: tensor.cpu().numpy().astype(np.float16 if name in halved else np.float32)
            for name, tensor in self.decoder.state_dict().items()
        }
        return Checkpoint(
            encoder,
            self.settings.decoder,
            self.max_length,
            self.vocabulary,
            *self._graphs,
            weights,
            screen,
            self.trained_on,
        )


def _best_described(items: list[Item]) -> list[Item]:
    """A sample of the photos: those with several captions first, and of them the least compressed."""
    once = {item.path: item for item in reversed(items) if item.path}
    return [
        once[path]
        for path in sorted(once, key=lambda path: (len(once[path].captions) < 3, -path.stat().st_size))[
            :SAMPLE_PHOTOS
        ]
    ]
