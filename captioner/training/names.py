"""Giving a decoder its names: the table that ranks them, and their ties to its vocabulary."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy

from captioner.errors import CaptionerError, UsageError
from captioner.io.files import write_atomically
from captioner.model.checkpoint import Checkpoint, StoredEncoder, Tensors, bundled_on
from captioner.model.names import Name, Names, mentioned
from captioner.model.vocabulary import PAD, UNKNOWN, Vocabulary

SCORER = "names.scorer."
FAMILIAR_COUNT = 30


@dataclass(frozen=True, eq=False)
class NameTable:
    names: Names
    scorer: Tensors
    """The buffers of `networks.names.NameScorer`."""

    @classmethod
    def of(cls, model: Checkpoint) -> "NameTable":
        own = {name.removeprefix(SCORER): value for name, value in model.weights.items() if SCORER in name}
        return cls(model.names, own)

    @classmethod
    def read(cls, path: Path) -> "NameTable":
        try:
            with safetensors.safe_open(path, "numpy") as file:
                return cls(Names.from_json(file.metadata()["names"]), safetensors.numpy.load_file(path))
        except (OSError, LookupError, TypeError, ValueError, safetensors.SafetensorError) as error:
            raise CaptionerError(f"{path} is not a table of names ({error})") from error

    def write(self, path: Path) -> None:
        write_atomically(path, safetensors.numpy.save(self.scorer, {"names": self.names.to_json()}))


NO_NAMES = NameTable(Names(), {})


def choose_names(setting: str | None, encoder: StoredEncoder, initial: Checkpoint | None) -> NameTable:
    """Unless set, those of the initial model, or else of the bundled model with this very encoder."""
    if setting == "none":
        return NO_NAMES
    if setting:
        table = NameTable.read(Path(setting))
        if len(table.scorer["centre"]) != encoder.config.summary_width:
            raise UsageError(f"the names in {setting} were fitted to another encoder")
        return table
    if initial and initial.names and initial.encoder is encoder:
        return NameTable.of(initial)
    bundled = bundled_on(encoder.config.repository)
    return NameTable.of(bundled) if bundled and not encoder.weights else NO_NAMES


def twins(names: Names, vocabulary: Vocabulary) -> np.ndarray:
    """(names, 2): the token of each form that is also a word of the vocabulary."""
    tokens = [vocabulary.token(form) if form in vocabulary else PAD for form in names.forms]
    return np.array(tokens, np.int32).reshape(-1, 2)


def likenesses(names: Names, vocabulary: Vocabulary, captions: Iterable[str]) -> Tensors:
    """The words that each form is written and read like; see `networks.names.NameCopier`."""
    forms = frozenset(names.forms)
    counts = Counter(form for caption in captions for form in mentioned(caption) & forms)

    def familiar(name: Name) -> bool:
        times = counts[name.singular] + counts[name.plural]
        return times >= FAMILIAR_COUNT and all(word in vocabulary for word in name.usual.split())

    familiars = {name for name in names.entries if familiar(name)}
    written, read = np.full((2, len(names), 2), PAD, np.int32)
    for number, name in enumerate(names.entries):
        like = next((kind for kind in names.lineage(number) if kind in familiars), None)
        for place in np.flatnonzero([bool(form) for form in name[:2]]):
            words = (like[:2][place] or like.usual).split() if like else []
            if like and not all(word in vocabulary for word in words):
                words = like.usual.split()
            tokens = [vocabulary.token(word) for word in words] or [UNKNOWN]
            written[number, place], read[number, place] = tokens[0], tokens[-1]
    flags = np.array([name in familiars for name in names.entries], np.float32)
    return {"names.written_like": written, "names.read_like": read, "names.familiar": flags}
