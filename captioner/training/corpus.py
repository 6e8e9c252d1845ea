"""The examples of a run, and the order in which it meets them."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from captioner.datasets import Example, make_splits, read_dataset
from captioner.datasets.examples import some
from captioner.decoding.options import MAX_WORDS
from captioner.decoding.request import Writer
from captioner.errors import CaptionerError
from captioner.model.checkpoint import Checkpoint
from captioner.model.config import Style
from captioner.model.names import Names, Ranking
from captioner.model.pieces import caption_pieces, has_letters, word_places
from captioner.model.vocabulary import END, PAD, SPECIAL, START, Vocabulary
from captioner.training.wording import are_references, choose_grammar, tidied

CAPTIONS_TOGETHER = 5
MAX_VALIDATION_PHOTOS = 1000
SAMPLE_PHOTOS = 12_000
SORTING_POOL = 8
# The bundled models' threshold suits their sharpened chances, which any further training flattens.
HIGHEST_THRESHOLD = 0.5

log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Item:
    """A photo with up to five of its captions, which share its memory in the decoder."""

    path: Path | None
    """None for captions without a photo."""
    captions: Sequence[str]
    tokens: np.ndarray
    """(captions, T): start, words, end, padding."""
    group: int
    """The number of its photo. Groups of captions without a photo are numbered first."""


@dataclass(frozen=True, eq=False)
class Corpus:
    items: list[Item]
    writer: Writer
    trained_on: np.ndarray
    sample: list[Item]
    """For statistics of the features. Photos in a random order."""

    @property
    def sample_paths(self) -> list[Path]:
        return [item.path for item in self.sample if item.path]

    @property
    def vocabulary(self) -> Vocabulary:
        return self.writer.vocabulary

    def tokens(self, item: Item, ranking: Ranking) -> np.ndarray:
        """`item.tokens`, with the offered names copied wherever a caption has them."""
        if not (offered := self.writer.names.offered(ranking)):
            return item.tokens
        return padded([self.vocabulary.encode(_pieces(text), offered).tokens for text in item.captions])


def read_examples(sources: Sequence[Path], tidy: bool | None = None) -> tuple[list[Example], list[Example]]:
    """The training photos of every data set, and the validation photos of the first that has any."""
    datasets = [read_dataset(source) for source in sources]
    if not any("train" in dataset.splits for dataset in datasets):  # such as COCO's val2017 on its own
        datasets = [replace(one, by_split=make_splits(one.examples), made_splits=True) for one in datasets]
    held_out = {
        example.fingerprint
        for dataset in datasets
        for split in ("val", "test")
        for example in dataset.by_split.get(split, ())
    }
    train: list[Example] = []
    for dataset in datasets:
        listed = dataset.split("train")
        if dataset.made_splits:
            sizes = ", ".join(f"{len(dataset.split(split)):,} {split}" for split in dataset.splits)
            log.info("%s has no train split, so stable splits were made by photo: %s.", dataset.source, sizes)
        kept = [example for example in listed if not example.is_among(held_out)]
        if len(kept) < len(listed):
            log.warning("Left out %d training photos that are also in val or test.", len(listed) - len(kept))
        train += tidied(kept) if (are_references(kept) if tidy is None else tidy) else kept
    validation = next((dataset.split("val") for dataset in datasets if "val" in dataset.splits), [])
    if absent := [example.name for example in train + validation if example.path is None]:
        log.warning("Left out %d photos that were not found: %s", len(absent), some(absent))
    train, validation = ([example for example in split if example.path] for split in (train, validation))
    if not train:
        raise CaptionerError(f"{some(sources)}: found none of the training photos")
    return train, validation[:MAX_VALIDATION_PHOTOS]


def build_corpus(
    examples: Sequence[Example],
    photoless: Sequence[Sequence[str]],
    vocabulary: Vocabulary,
    names: Names,
    initial: Checkpoint | None,
    name_bonus: float = 0.0,
) -> Corpus:
    items = make_items(
        [*((None, one) for one in photoless), *((one.path, one.captions) for one in examples)], vocabulary
    )
    photos = {item.path: item for item in reversed(items) if item.path}
    if not photos or len(vocabulary) == len(SPECIAL):
        raise CaptionerError("nothing to train on: no photo could be read, or no word is frequent enough")
    captions = [text for item in items for text in item.captions]
    log.info(f"Training on {len(photos):,} photos and {len(captions):,} captions: {len(vocabulary):,} words.")
    long = (item for item in items if item.tokens.shape[1] >= MAX_WORDS + 2)
    if cut := [item.path for item in long for text in item.captions if _pieces(text) != caption_pieces(text)]:
        log.warning(
            "%d captions are cut at %d words, the most that a model writes: %s",
            len(cut),
            MAX_WORDS,
            some(cut),
        )

    longest = round(np.quantile([item.tokens.shape[1] for item in items], 0.95))
    # What steers the initial model's wording is left behind, so that this one writes as its captions do.
    inherited = initial.style if initial else Style()
    style = Style(
        max_length=min(max(longest, inherited.max_length), MAX_WORDS),
        grammar=choose_grammar(captions, vocabulary),
        name_bonus=name_bonus,
        min_confidence=min(inherited.min_confidence, HIGHEST_THRESHOLD),
    )
    fingerprints = np.array([example.fingerprint for example in examples], np.int64)
    trained_on = np.union1d(fingerprints, initial.trained_on if initial else fingerprints)
    paths = list(photos)
    return Corpus(
        items=items,
        writer=Writer(vocabulary=vocabulary, names=names, style=style),
        trained_on=trained_on,
        sample=[
            photos[paths[place]] for place in np.random.default_rng(0).permutation(len(paths))[:SAMPLE_PHOTOS]
        ],
    )


def make_items(groups: Iterable[tuple[Path | None, Sequence[str]]], vocabulary: Vocabulary) -> list[Item]:
    items = []
    for group, (path, captions) in enumerate(groups):
        split = ((text, _pieces(text)) for text in captions)
        encoded = [(text, vocabulary.encode(own).tokens) for text, own in split if any(map(has_letters, own))]
        for first in range(0, len(encoded), CAPTIONS_TOGETHER):
            texts, words = zip(*encoded[first : first + CAPTIONS_TOGETHER], strict=True)
            items.append(Item(path, texts, padded(words), group))
    return items


def _pieces(caption: str) -> list[str]:
    """Up to the most words that can be generated."""
    pieces = caption_pieces(caption)
    words = word_places(pieces) if len(pieces) > MAX_WORDS else ()
    return pieces[: words[MAX_WORDS][0]] if len(words) > MAX_WORDS else pieces


def padded(captions: Sequence[Sequence[int]]) -> np.ndarray:
    tokens = np.full((len(captions), max(map(len, captions)) + 2), PAD, np.int32)
    for row, words in zip(tokens, captions, strict=True):
        row[: len(words) + 2] = START, *words, END
    return tokens


def epoch_batches(items: Sequence[Item], steps: int, random: np.random.Generator) -> list[list[list[Item]]]:
    """Each step's parts. A part holds items of one kind and of like length, so that little is padding.

    Every step gets an equal share of each kind, or the gradient would swing between them.
    """
    kinds = defaultdict(list)
    for index in random.permutation(len(items)):
        item = items[index]
        kinds[item.path is None, len(item.tokens) > 2].append(item)
    batches: list[list[list[Item]]] = [[] for _ in range(steps)]
    turn = (
        0  # where a kind has too few items for every step, the next kind starts at the steps that it missed
    )
    for _, members in sorted(kinds.items()):
        count = min(steps, len(members))
        edges = np.linspace(0, len(members), count + 1).round().astype(int)
        for first in range(0, count, SORTING_POOL):
            pool = slice(edges[first], edges[min(first + SORTING_POOL, count)])
            members[pool] = sorted(members[pool], key=lambda item: item.tokens.shape[1])
        for part in random.permutation(count):
            batches[turn % steps].append(members[edges[part] : edges[part + 1]])
            turn += 1
    return [batches[index] for index in random.permutation(steps)]
