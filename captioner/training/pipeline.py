"""A whole run, from data sets and settings to a model folder."""

import logging
from collections.abc import Container, Sequence
from contextlib import nullcontext
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path

import numpy as np
import torch

from captioner.datasets import Example
from captioner.errors import UsageError
from captioner.io.parallel import batches, core_count
from captioner.model.checkpoint import Checkpoint, StoredEncoder, digest_of, save_checkpoint
from captioner.model.pretrained import CLIP
from captioner.model.vocabulary import Vocabulary
from captioner.networks.encoder import Encoder
from captioner.training import guidance, migration
from captioner.training.corpus import Corpus, build_corpus, read_examples
from captioner.training.distributed import Processes
from captioner.training.encoders import choose_encoder, fast_encoder, tunable_encoder
from captioner.training.features import CachedFeatures, FeatureCache, FreshFeatures, photo_key
from captioner.training.initial import initial_decoder
from captioner.training.inputs import Inputs
from captioner.training.loop import Trainer
from captioner.training.names import choose_names
from captioner.training.objective import Objective
from captioner.training.photos import readable_photos
from captioner.training.run_folder import Record, RunFolder
from captioner.training.saving import ModelSaver
from captioner.training.settings import Settings
from captioner.training.text_only import read_caption_groups, summaries_from_text

log = logging.getLogger(__name__)


def train(
    sources: Sequence[Path],
    output: Path,
    settings: Settings,
    initial: Checkpoint | None,
    processes: Processes,
) -> None:
    folder = RunFolder(output)
    stored = folder.stored_settings()
    format_1 = stored is not None and stored["format"] == 1
    settings = migration.format_1_settings(settings) if format_1 else settings
    examples, validation = read_examples(sources, settings.tidy)
    extra = settings.captions_without_photos
    photoless = read_caption_groups(Path(extra)) if extra else []
    settings = settings.suited(len(examples), sum(len(example.captions) for example in examples))
    identity = _identity(settings, examples + validation, photoless, initial)
    if format_1 and (saved := migration.saved_model(folder)):
        del identity["init"]
        initial, settings = saved, replace(settings, encoder=None, freeze_vocabulary=True)
    folder.check(stored or {}, identity)
    processes.wait()

    with folder.claimed() if processes.leads else nullcontext():
        paths = [example.path for example in examples + validation if example.path]
        if initial and not settings.encoder:
            encoder = initial.encoder
        else:
            name, training_paths = settings.encoder or CLIP.architecture, paths[: len(examples)]
            encoder = processes.from_leader(
                lambda: choose_encoder(name, training_paths, settings.before_pooling)
            )
        stages = None if settings.fine_tune_encoder else settings.fine_tune_stages
        tuned = None if stages == 0 else tunable_encoder(encoder, stages)
        if photoless and (encoder.config.architecture != CLIP.architecture or encoder.weights or tuned):
            raise UsageError(f"captions_without_photos needs the frozen encoder {CLIP.architecture}")
        table = choose_names(settings.names, encoder, initial)

        readable, frozen, source = _sources(paths, encoder, tuned, processes)
        examples = [example for example in examples if example.path in readable]
        validation = [example for example in validation if example.path in readable]
        vocabulary = initial.vocabulary if initial else Vocabulary()
        if not (initial and settings.freeze_vocabulary):
            captions = chain(*photoless, *(example.captions for example in examples))
            extend = migration.format_1_vocabulary if format_1 else Vocabulary.extended
            vocabulary = extend(vocabulary, captions, settings.min_word_count or 1)
        corpus = build_corpus(examples, photoless, vocabulary, table.names, initial, settings.name_bonus)

        sample = corpus.sample_paths
        mean_cells, summaries = frozen.overviews(sample)
        torch.manual_seed(settings.seed)
        decoder = initial_decoder(settings.decoder, encoder, corpus, table, initial)
        initial = initial if initial and initial.encoder is encoder else None  # all else is the encoder's
        if initial is None:
            decoder.standardize(frozen.read(sample[:: len(sample) // 200 + 1])[0], summaries)
        del frozen  # it may hold a second copy of the encoder
        device = processes.device
        inputs = Inputs(
            settings=settings,
            config=encoder.config,
            source=source,
            spread=1 / decoder.summary_scale.item(),
            text_summaries=summaries_from_text(photoless, corpus, summaries, device) if photoless else None,
            device=device,
        )
        guide = _guide(settings, corpus, mean_cells, inputs, processes)
        saver = ModelSaver(encoder, decoder, corpus, inputs, summaries, initial)
        if processes.leads and not format_1:
            folder.write_settings(identity)
        Trainer(
            objective=Objective(decoder, corpus, inputs, guide).to(device),
            inputs=inputs,
            corpus=corpus,
            validation=validation,
            folder=folder,
            processes=processes,
            save_model=lambda: save_checkpoint(saver.checkpoint(), output),
        ).run()
    log.info("The model is in %s. Try it with: captioner caption PHOTO --model %s", output, output)


def _sources(
    paths: list[Path], encoder: StoredEncoder, tuned: Encoder | None, processes: Processes
) -> tuple[Container[Path], CachedFeatures | FreshFeatures, CachedFeatures | Encoder]:
    """The photos that can be read, their features as the run finds them, and what its steps read."""
    if tuned is None:
        cached = CachedFeatures(*extract(paths, encoder, processes))
        return cached.keys, cached, cached
    size = encoder.config.size
    readable = processes.from_leader(lambda: readable_photos(paths, size))
    return readable, FreshFeatures(fast_encoder(encoder, processes.device), size), tuned


def _guide(
    settings: Settings, corpus: Corpus, mean_cells: np.ndarray, inputs: Inputs, processes: Processes
) -> guidance.Guide | None:
    if not (settings.guidance and settings.decoder.has_attention and len(mean_cells) >= guidance.MIN_PHOTOS):
        return None
    if not settings.guide_encoder:
        return guidance.Guide(corpus.sample, mean_cells, corpus.vocabulary)
    name, paths = settings.guide_encoder, corpus.sample_paths
    encoder = processes.from_leader(lambda: choose_encoder(name, paths))
    cached = CachedFeatures(*extract(paths, encoder, processes))
    guide = guidance.Guide(corpus.sample, cached.overviews(paths)[0], corpus.vocabulary)
    guide.translate(
        (inputs.plain(batch)[0], cached.read(batch)[0]) for batch in batches(paths[: guidance.MIN_PHOTOS], 20)
    )
    return guide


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


def extract(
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
