"""Going on with a run of format 1, whose weights are for words without punctuation and have no names."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from captioner.model.checkpoint import CONFIG, Checkpoint, load_checkpoint
from captioner.model.pieces import plain_words
from captioner.model.vocabulary import UNKNOWN, Vocabulary
from captioner.training.run_folder import RunFolder
from captioner.training.settings import Settings


def format_1_settings(settings: Settings) -> Settings:
    return replace(settings, names="none", tidy=False)


def saved_model(folder: RunFolder) -> Checkpoint | None:
    """It stands in for the initial model, which may be a bundled one that has since been replaced."""
    return load_checkpoint(folder.path) if (folder.path / CONFIG).exists() else None


def format_1_vocabulary(known: Vocabulary, captions: Iterable[str], min_count: int) -> Vocabulary:
    """One token for a word in any letter case, shown as the captions mostly spelled it."""
    counts: Counter[str] = Counter()
    spellings: Counter[str] = Counter()
    for words in map(plain_words, captions):
        counts.update(word.lower() for word in words)
        spellings.update(words[1:])
    usual = {word.lower(): word for word, _ in reversed(spellings.most_common())}
    new = [word for word, count in counts.items() if count >= min_count and known.token(word) == UNKNOWN]
    new.sort(key=lambda word: (-counts[word], word))
    return Vocabulary(known.words + [usual.get(word, word) for word in new])
