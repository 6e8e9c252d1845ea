"""How a data set's captions are written, and what of that a model should learn."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from captioner.datasets import Example
from captioner.decoding.grammar import Grammar, is_english
from captioner.model.pieces import capitalized, caption_pieces, plain_words
from captioner.model.vocabulary import END, Vocabulary

# Where this share of photos has three different captions, they are annotators' references.
REFERENCE_SHARE = 0.1
MOST_REFUSED = 0.01
CHECKED_CAPTIONS = 1000


def are_references(examples: Sequence[Example]) -> bool:
    """Whether many people wrote these, as for COCO, so that their capitals and full stops are accidents."""
    several = sum(len(set(example.captions)) >= 3 for example in examples)
    sentences = sum(example.captions[0].rstrip().endswith(".") for example in examples)
    return min(several, sentences) > REFERENCE_SHARE * len(examples)


def tidied(examples: Sequence[Example]) -> list[Example]:
    """With each caption a sentence, each word spelled as it mostly is, and no space before a comma."""

    def words(text: str) -> list[str]:
        return (text.lower() if text.isupper() else text).split()

    spellings = Counter(word for one in examples for text in one.captions for word in words(text)[1:])
    usual = {word.lower(): word for word, _ in reversed(spellings.most_common())}

    def tidy(text: str) -> str:
        text = " ".join(usual.get(word.lower(), word) for word in words(text))
        text = re.sub(r" (?=[,;:!?.](?: |$))", "", text).rstrip(" .,")
        return capitalized(text if text.endswith(("!", "?")) else f"{text}.")

    return [replace(example, captions=tuple(map(tidy, example.captions))) for example in examples]


def choose_grammar(captions: Sequence[str], vocabulary: Vocabulary) -> str:
    """The English filter, if these captions are English and keep its rules."""
    sample = captions[:: len(captions) // CHECKED_CAPTIONS + 1]
    if not is_english([word for text in sample for word in plain_words(text)]):
        return "none"
    grammar = Grammar(vocabulary)
    refused = sum(refuses(grammar, text, vocabulary) for text in sample)
    return "english" if refused <= MOST_REFUSED * len(sample) else "none"


def refuses(grammar: Grammar, caption: str, vocabulary: Vocabulary) -> bool:
    tokens = np.array([*vocabulary.encode(caption_pieces(caption)).tokens, END])
    for place, token in enumerate(tokens):
        scores = np.zeros((1, len(vocabulary)), np.float32)
        grammar.penalize(scores, tokens[None, :place], np.array([False]))
        if scores[0, token]:
            return True
    return False
