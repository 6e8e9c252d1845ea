"""Whether captions name the right thing off COCO, and whether confidence knows when they do not.

    python benchmarks/naming.py THINGS --split test --model transformer

THINGS has a `names.tsv` with the columns file, names and kinds, the last two split by "|". A caption names
the thing if it holds one of the names as whole words, in any case, with an optional "s" or "es".
"""

import argparse
import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

import captioner
from captioner.decoding.grammar import repeats_itself
from captioner.model.pieces import plain_words


class Thing(NamedTuple):
    path: Path
    names: list[str]
    kinds: list[str]


def read_things(folder: Path, split: str) -> list[Thing]:
    with (folder / "names.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["file"].startswith(f"{split}/")]
    return [Thing(folder / row["file"], row["names"].split("|"), row["kinds"].split("|")) for row in rows]


def holds(text: str, names: Sequence[str]) -> bool:
    return any(re.search(rf"\b{re.escape(name)}(e?s)?\b", text, re.IGNORECASE) for name in names if name)


def area_under_curve(scores: np.ndarray, right: np.ndarray) -> float:
    """The chance that a right caption has a higher score than a wrong one."""
    return float(np.sign(scores[right, None] - scores[~right]).mean() / 2 + 0.5)


def shares(things: Sequence[Thing], captions: Sequence[captioner.Caption]) -> dict[str, float]:
    pairs = list(zip(things, captions, strict=True))
    named = np.array([holds(caption.text, thing.names) for thing, caption in pairs])
    right = named | [holds(caption.text, thing.kinds) for thing, caption in pairs]
    unsure = np.array([caption.unsure for caption in captions])
    return {
        "names the thing": named.mean(),
        "names it or its kind": right.mean(),
        "the same, of those not unsure": right[~unsure].mean(),
        "unsure": unsure.mean(),
        "AUC of confidence": area_under_curve(np.array([one.confidence for one in captions]), right),
        "repeats itself": np.mean([repeats_itself(plain_words(one.text.lower())) for one in captions]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("things", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    things = read_things(arguments.things, arguments.split)
    captions = list(captioner.load(arguments.model).caption_many(thing.path for thing in things))
    print(f"{len(things):,} photos")
    for name, share in shares(things, captions).items():
        print(f"{name:32}{100 * share:6.1f}%")


if __name__ == "__main__":
    main()
