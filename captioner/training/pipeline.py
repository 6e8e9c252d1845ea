"""A whole run, from data sets and settings to a model folder."""

import logging
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch

from captioner.datasets import Example
from captioner.errors import UsageError
from captioner.io.parallel import core_count
from captioner.model.checkpoint import Checkpoint, StoredEncoder, digest_of, save_checkpoint
from captioner.model.config import DEFAULT_ENCODER
from captioner.networks import build_decoder, load_weights
from captioner.networks.decoder import Decoder
from captioner.training import guidance
from captioner.training.corpus import Corpus, build_corpus, read_examples
from captioner.training.distributed import Processes
from captioner.training.encoders import choose_encoder, fast_encoder, tunable_encoder
from captioner.training.features import FeatureCache, photo_key
from captioner.training.inputs import Inputs
from captioner.training.loop import Trainer
from captioner.training.objective import Objective
from captioner.training.run_folder import Record, RunFolder
from captioner.training.saving import ModelSaver
from captioner.training.settings import Settings
from captioner.training.text_only import imagine, read_caption_groups

log = logging.getLogger(__name__)


def train(
    sources: Sequence[Path],
    output: Path,
    settings: Settings,
    initial: Checkpoint | None,
    processes: Processes,
) -> None:
    examples, validation = read_examples(sources)
    extra = settings.captions_without_photos
    photoless = read_caption_groups(Path(extra)) if extra else []
    settings = settings.suited(len(examples), sum(len(example.captions) for example in examples))
    folder, identity = RunFolder(output), _identity(settings, examples + validation, photoless, initial)
    folder.check(identity)
    processes.wait()

    with folder.claimed() if processes.leads else nullcontext():
        name = settings.encoder or DEFAULT_ENCODER
        encoder = processes.from_leader(
            lambda: initial.encoder if initial else choose_encoder(name, examples)
        )
        tuned = tunable_encoder(encoder, settings.fine_tune_stages) if settings.fine_tune_stages else None
        if photoless and (encoder.config.architecture != DEFAULT_ENCODER or encoder.weights or tuned):
            raise UsageError(f"captions_without_photos needs the frozen encoder {DEFAULT_ENCODER}")

        paths = [example.path for example in examples + validation if example.path]
        cache, keys = _extract(paths, encoder, processes)
        examples = [example for example in examples if example.path in keys]
        validation = [example for example in validation if example.path in keys]
        corpus = build_corpus(examples, photoless, settings.min_word_count or 1, initial)

        sample_keys = [keys[path] for path in corpus.sample_paths]
        mean_cells, summaries = cache.overviews(sample_keys)
        decoder = _decoder(settings, encoder, corpus, initial)
        if initial is None:
            decoder.standardize(cache.read(sample_keys[:: len(sample_keys) // 200 + 1])[0], summaries)
        imagined = imagine(photoless, corpus, summaries, processes.device) if photoless else None
        spread = 1 / decoder.summary_scale.item()
        inputs = Inputs(settings, encoder.config, cache, keys, spread, imagined, tuned, processes.device)
        guided = (
            settings.guidance and settings.decoder.has_attention and len(summaries) >= guidance.MIN_PHOTOS
        )
        guide = guidance.Guide(corpus.sample, mean_cells, corpus.vocabulary) if guided else None

        objective = Objective(decoder, inputs, guide).to(processes.device)
        saver = ModelSaver(encoder, decoder, corpus, inputs, summaries, initial)
        if processes.leads:
            folder.write_settings(identity)
        Trainer(
            objective,
            corpus,
            validation,
            folder,
            processes,
            lambda: save_checkpoint(saver.checkpoint(), output),
        ).run()
    log.info("The model is in %s. Try it with: captioner caption PHOTO --model %s", output, output)


def _identity(
    settings: Settings, examples: list[Example], photoless: list[list[str]], initial: Checkpoint | None
) -> Record:
    """All that decides the weights. Paths to data and models are not part of it, so they may move."""
    content = digest_of(*(repr((one.file_fingerprint, one.captions)).encode() for one in examples))
    return asdict(settings) | {
        "init": initial.digest if initial else None,
        "captions_without_photos": digest_of(repr(photoless).encode()) if photoless else None,
        "data": f"{len(examples)} photos, {content}",
    }


def _extract(
    paths: list[Path], encoder: StoredEncoder, processes: Processes
) -> tuple[FeatureCache, dict[Path, int]]:
    """The filled feature cache, and the keys of the photos that could be read."""
    cache = FeatureCache(
        encoder.config, encoder.digest + ("" if processes.device.type == "cpu" else "-float")
    )
    shares = [slice(processes.rank, None, processes.size)]
    if processes.size > processes.local_size:  # machines that share no disk then each do what they still lack
        shares.append(slice(processes.local_rank, None, processes.local_size))
    for share in shares:
        own = cache.missing(paths)[share]
        processes.wait()  # so that all agree on what is missing
        if own:
            log.info("Encoding %s photos. This happens once.", f"{len(own):,}")
            cache.add(own, fast_encoder(encoder, processes.device), core_count(), processes.leads)
        processes.wait()
        cache.refresh()
    return cache, {path: key for path in paths if (key := photo_key(path)) in cache}


def _decoder(
    settings: Settings, encoder: StoredEncoder, corpus: Corpus, initial: Checkpoint | None
) -> Decoder:
    torch.manual_seed(settings.seed)
    decoder = build_decoder(settings.decoder, encoder.config, len(corpus.vocabulary))
    if initial:
        weights = {name: tensor.astype(np.float32) for name, tensor in initial.weights.items()}
        for name in ("embedding.weight", "word_bias"):  # a new word starts near the average old one
            fresh = decoder.state_dict()[name][len(initial.vocabulary) :].numpy() + weights[name].mean(0)
            weights[name] = np.concatenate([weights[name], fresh])
        load_weights(decoder, weights)
    return decoder
