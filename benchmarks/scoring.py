"""Scoring, intervals included, beside pycocoevalcap on the same metrics; and on ten times as many captions.

python benchmarks/scoring.py ANNOTATIONS RESULTS.json [--captions 5000]

Both start from raw captions in memory. The original needs Java for its tokenizer.
"""

import argparse
import contextlib
import io
import time
from pathlib import Path

from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from captioner.datasets import Example, read_dataset
from captioner.evaluation.matching import match_results, read_results
from captioner.evaluation.metrics import KEYS, ngrams, tokenizer
from captioner.evaluation.scoring import Scoring
from captioner.evaluation.systems import System


def ours(texts: dict[Example, str]) -> tuple[float, list[float]]:
    tokenizer._split.cache_clear()  # each timing starts as cold as a new process
    ngrams._word_key.cache_clear()
    start = time.perf_counter()
    summary = Scoring([System("results", texts)], list(texts), {}).summary("all")
    return time.perf_counter() - start, [summary[key] for key in KEYS]


def original(texts: dict[Example, str]) -> tuple[float, list[float]]:
    start = time.perf_counter()
    references = PTBTokenizer().tokenize({e.id: [{"caption": text} for text in e.captions] for e in texts})
    candidates = PTBTokenizer().tokenize({e.id: [{"caption": text}] for e, text in texts.items()})
    with contextlib.redirect_stdout(io.StringIO()):
        bleu, rouge, cider = (m.compute_score(references, candidates)[0] for m in (Bleu(4), Rouge(), Cider()))
    return time.perf_counter() - start, [*bleu, rouge, cider]


def tenfold(texts: dict[Example, str]) -> dict[Example, str]:
    """Each copy's words are turned round by a different step, so that it brings n-grams of its own."""

    def turned(text: str, step: int) -> str:
        return " ".join(text.split()[step:] + text.split()[:step])

    return {
        Example(e.id, f"{step}/{e.name}", None, tuple(turned(c, step) for c in e.captions)): turned(
            text, step
        )
        for step in range(10)
        for e, text in texts.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("annotations", type=Path)
    parser.add_argument("results", type=Path)
    parser.add_argument("--captions", type=int, default=5000)
    arguments = parser.parse_args()
    dataset = read_dataset(arguments.annotations)
    records = read_results(arguments.results, dataset)
    texts = match_results(arguments.results, records[: arguments.captions], dataset.examples, dataset)

    their_seconds, their_scores = original(texts)
    seconds, scores = ours(texts)
    more_seconds, _ = ours(tenfold(texts))
    gap = max(abs(a - b) for a, b in zip(scores, their_scores, strict=True))
    print(f"pycocoevalcap, {len(texts):,} captions: {their_seconds:.2f} s")
    print(f"ours, with intervals: {seconds:.2f} s, {their_seconds / seconds:.1f} times as fast")
    print(f"ours, ten times as many: {more_seconds:.2f} s, {more_seconds / seconds:.1f} times as long")
    print(f"largest difference in any score: {gap:.1e}")


if __name__ == "__main__":
    main()
