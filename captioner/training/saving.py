"""The modules in training, packed as a model that captions on the fast path."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from captioner.io.parallel import batches
from captioner.model.checkpoint import Checkpoint, StoredEncoder, Tensors
from captioner.model.confidence import support
from captioner.model.names import Ranking
from captioner.networks.decoder import Decoder
from captioner.runtime import Encode
from captioner.training.confidence import fit_agreement, fit_screen, suits
from captioner.training.corpus import Corpus
from captioner.training.encoders import fast_encoder, with_tuning
from captioner.training.export import export_decoder
from captioner.training.inputs import Inputs

TUNED_SAMPLE_PHOTOS = 256  # these go through the encoder at each save
CHECKED_PHOTOS, LEAST_SUPPORT = 500, 0.3


@dataclass
class ModelSaver:
    encoder: StoredEncoder
    decoder: Decoder
    corpus: Corpus
    inputs: Inputs
    summaries: np.ndarray
    """Of `corpus.sample`, by the encoder as the run found it."""
    initial: Checkpoint | None

    def checkpoint(self) -> Checkpoint:
        encoder, corpus, style = self.encoder, self.corpus, self.corpus.writer.style
        if self.inputs.tuned:
            paths = corpus.sample_paths[:TUNED_SAMPLE_PHOTOS]
            encoder = with_tuning(encoder, self.inputs.tuned, paths)
            summaries = np.concatenate([self.inputs.plain(batch)[1] for batch in batches(paths, 8)])
            screen = self._screen(summaries, self.inputs.encode_tuned)
        else:
            screen = self._frozen_screen
        halved = dict(self.decoder.named_parameters())  # the buffers' scales need float32's range
        weights = {
            name: (tensor.half() if name in halved else tensor).cpu().numpy().copy()
            for name, tensor in self.decoder.state_dict().items()
        }
        start_graph, step_graph = self._graphs
        return Checkpoint(
            encoder=encoder,
            decoder=self.decoder.config,
            style=style if self._judged_by_names else replace(style, min_confidence=0),
            vocabulary=corpus.vocabulary,
            names=corpus.writer.names,
            start_graph=start_graph,
            step_graph=step_graph,
            weights=weights,
            confidence=self._inherited | screen,
            trained_on=corpus.trained_on,
        )

    @cached_property
    def _graphs(self) -> tuple[bytes, bytes]:
        """They hold no weights, so they are exported once, and not at all where the initial model's fit."""
        sizes = len(self.corpus.vocabulary), len(self.corpus.writer.names)
        if self.initial and (len(self.initial.vocabulary), len(self.initial.names)) == sizes:
            return self.initial.start_graph, self.initial.step_graph
        return export_decoder(self.decoder.config, self.encoder.config, *sizes)

    @cached_property
    def _inherited(self) -> Tensors:
        if not self.initial:
            return fit_agreement(self.summaries, [item.captions for item in self.corpus.sample])
        dropped = () if self._judged_by_names else ("scene_weight", "scene_bias")
        return {name: tensor for name, tensor in self.initial.confidence.items() if name not in dropped}

    @cached_property
    def _judged_by_names(self) -> bool:
        """Whether the initial model's test for an unknown subject still holds.

        It does not for captions in another language, or about things that the names do not cover.
        """
        if not (self.initial and self.decoder.names) or self.inputs.tuned:
            return False
        with torch.no_grad():
            ranked = self.decoder.names.scorer.rank(
                torch.tensor(self.summaries[:CHECKED_PHOTOS], device=self.inputs.device)
            )
        ranking, names = Ranking(*(part.cpu().numpy() for part in ranked)), self.corpus.writer.names
        items = enumerate(self.corpus.sample[:CHECKED_PHOTOS])
        found = [support(names, ranking.of(row), item.captions[0]).related for row, item in items]
        return bool(np.mean(found) >= LEAST_SUPPORT)

    @cached_property
    def _frozen_screen(self) -> Tensors:
        # The initial model has seen more kinds of photo, so its screen stays unless it rejects the new ones.
        if self.initial and suits(self.initial.confidence, self.summaries):
            return {}
        return self._screen(self.summaries, fast_encoder(self.encoder, self.inputs.device))

    def _screen(self, summaries: np.ndarray, encode: Encode) -> Tensors:
        return fit_screen(summaries, encode, self.encoder.config.size)
