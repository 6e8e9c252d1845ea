"""Sentences to token numbers, and back."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

PAD, START, END, UNKNOWN = range(4)
SPECIAL = ("<pad>", "<start>", "<end>", "<unknown>")

# Anything but spaces and punctuation, so that scripts with combining marks stay whole.
_LETTERS = r"""[^\s\x00-/:-@\[-`{-~\u00a1\u00ab\u00bb\u00bf\u2010-\u2027\u3001\u3002\ufeff]+"""
_WORD = re.compile(rf"{_LETTERS}(?:(?:['\-/&]|(?<=\d)[.,:](?=\d)){_LETTERS})*")


def split_words(text: str) -> list[str]:
    """The words as they were typed, without the punctuation between them."""
    return _WORD.findall(unicodedata.normalize("NFC", text).replace("\u2019", "'"))


def sentence(words: Sequence[str]) -> str:
    text = " ".join(words)
    return f"{text[:1].upper()}{text[1:]}."


class Vocabulary:
    """Words are looked up in any letter case, and shown as the training captions mostly spelled them."""

    def __init__(self, words: Sequence[str] = SPECIAL) -> None:
        self.words = list(words)
        self._tokens = {word.lower(): token for token, word in enumerate(self.words)}

    def __len__(self) -> int:
        return len(self.words)

    def encode(self, words: Iterable[str]) -> list[int]:
        return [self._tokens.get(word.lower(), UNKNOWN) for word in words]

    def forms(self, words: Iterable[str]) -> list[int]:
        """The tokens of these words and of those built on them, such as "man's" and "man-made" for "man"."""
        stems = {word.lower() for word in words}
        if not stems:
            return []
        known = list(self._tokens.items())[len(SPECIAL) :]
        return [token for word, token in known if stems & {word, *re.split(r"['/-]", word)}]

    def decode(self, tokens: Iterable[int]) -> list[str]:
        return [self.words[token] for token in tokens]

    def extended(self, captions: Iterable[str], min_count: int) -> "Vocabulary":
        """These words, with their numbers kept, and then the new ones that occur often enough."""
        counts: Counter[str] = Counter()
        spellings: Counter[str] = Counter()
        for caption in captions:
            words = split_words(caption)
            counts.update(word.lower() for word in words)
            spellings.update(words[1:])  # a first word's capital says nothing about it
        usual = {word.lower(): word for word, _ in reversed(spellings.most_common())}
        new = [word for word, count in counts.items() if count >= min_count and word not in self._tokens]
        new.sort(key=lambda word: (-counts[word], word))
        return Vocabulary(self.words + [usual.get(word, word) for word in new])
