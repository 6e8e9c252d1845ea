"""How likely each name is to be a photo's subject, before the photo is seen."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from captioner.model.names import MOST_WORDS, Names
from captioner.model.pieces import split_pieces, uncapitalized

MOST_USE = 3
# Rounded from a softmax regression on things/val.
WEIGHTS = {
    "in the dictionary": 3.1,  # "piano" over "keytar"
    "use": 0.9,
    "use as the subject": 0.1,
    "use beside the subject": -0.55,  # "sky" and "grass" are in many photos, and the subject of few
    "names of its kind": -0.35,  # a decoder can say "dog" unaided
    "names that end in it": -0.65,  # "street sign" over "sign"
    "several words": 0.5,
    "uncounted": -0.8,
}


def in_order(caption: str, numbers: dict[str, int]) -> list[int]:
    """The names in a caption. Of those that touch, as in "a lime green cone", only the last counts."""
    words, found, place, last_end = split_pieces(caption), [], 0, -1
    words[:1] = map(uncapitalized, words[:1])
    while place < len(words):
        phrases = (words[place : place + size] for size in range(MOST_WORDS, 0, -1))
        phrase = next((phrase for phrase in phrases if " ".join(phrase) in numbers), None)
        if phrase:
            found[len(found) - (place == last_end) :] = [numbers[" ".join(phrase)]]
            last_end = place + len(phrase)
        place += len(phrase) if phrase else 1
    return found


def prior(names: Names, mentions: Sequence[Sequence[int]], nouns: Path) -> np.ndarray:
    """From each training caption's names, the subject first, and WordNet's list of nouns."""
    dictionary = {line.split()[0].replace("_", " ") for line in nouns.read_text().splitlines()}
    subjects = Counter(number for own in mentions for number in own[:1])
    others = Counter(number for own in mentions for number in own[1:])
    kinds = Counter(name.kind for name in names.entries)
    endings = Counter(name.usual.split()[-1] for name in names.entries if " " in name.usual)
    facts = [
        {
            "in the dictionary": name.usual.lower() in dictionary,
            "use": min(np.log1p(subjects[number] + others[number]), MOST_USE),
            "use as the subject": min(np.log1p(subjects[number]), MOST_USE),
            "use beside the subject": np.log1p(others[number]),
            "names of its kind": np.log1p(kinds[number]),
            "names that end in it": np.log1p(endings[name.usual]),
            "several words": " " in name.usual,
            "uncounted": not (name.singular and name.plural),
        }
        for number, name in enumerate(names.entries)
    ]
    return np.array([sum(WEIGHTS[fact] * value for fact, value in own.items()) for own in facts], np.float32)
