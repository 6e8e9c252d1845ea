"""COCO's scores from raw captions. Each photo gives a row of statistics, and any sum of rows gives scores."""

import unicodedata
from collections.abc import Sequence
from itertools import chain

import numpy as np

from captioner.evaluation.metrics.bleu import COLUMNS, bleu, bleu_statistics
from captioner.evaluation.metrics.cider import Cider
from captioner.evaluation.metrics.ngrams import PHOTOS_AT_ONCE, Tokens
from captioner.evaluation.metrics.rouge import rouge
from captioner.evaluation.metrics.scripts import lacks_spaces, space_letters
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.io.parallel import batches

KEYS = ("Bleu_1", "Bleu_2", "Bleu_3", "Bleu_4", "ROUGE_L", "CIDEr")


def _words(tokens: Tokens) -> Tokens:
    """BLEU and CIDEr see a mixed fraction as two words, where ROUGE-L sees one."""
    text = " ".join(tokens)
    return text.split() if "\xa0" in text else tokens


class Scorer:
    """A set of photos' references, against which any number of systems can be scored."""

    def __init__(self, references: Sequence[Sequence[str]], systems: Sequence[Sequence[str]] = ()) -> None:
        """`systems` holds their captions. Where one leaves out the spaces, all are scored by letter."""
        if not references or not all(references):
            raise ValueError("scoring needs at least one photo, and at least one reference for each")
        if any(isinstance(group, str) for group in references):
            raise ValueError("each photo's references must be a list of captions, not one string")
        self.by_letter = any(map(lacks_spaces, [chain.from_iterable(references), *systems]))
        self.references = [[tuple(self.tokenize(text)) for text in group] for group in references]
        self._words = [[_words(tokens) for tokens in group] for group in self.references]
        self._cider = Cider(self._words)

    def tokenize(self, text: str) -> list[str]:
        """An accent is the same whether it is stored with its letter or after it."""
        text = unicodedata.normalize("NFC", text)
        return tokenize(space_letters(text) if self.by_letter else text)

    def statistics(self, candidates: Sequence[str]) -> np.ndarray:
        """A row for each photo: BLEU's counts, ROUGE-L, CIDEr, and a 1 that counts the photo."""
        tables = []
        photos = zip(map(self.tokenize, candidates), self.references, self._words, strict=True)
        for batch in batches(photos, PHOTOS_AT_ONCE):
            tokens, references, reference_words = zip(*batch, strict=True)
            words = [_words(candidate) for candidate in tokens]
            columns = (
                bleu_statistics(words, reference_words),
                list(map(rouge, tokens, references)),
                self._cider.score(words, reference_words),
                np.ones(len(batch)),
            )
            tables.append(np.column_stack(columns))
        return np.concatenate(tables)


def scores_of(totals: np.ndarray) -> np.ndarray:
    """(..., len(KEYS)) from sums of `Scorer.statistics` rows."""
    return np.concatenate([bleu(totals[..., :COLUMNS]), totals[..., COLUMNS:-1] / totals[..., -1:]], axis=-1)


def score(candidates: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Candidate i against references[i], under COCO's keys and on COCO's scale."""
    totals = Scorer(references, [candidates]).statistics(candidates).sum(axis=0)
    return dict(zip(KEYS, scores_of(totals).tolist(), strict=True))
