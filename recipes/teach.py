"""List training photos with a model's captions, for another model to learn from (Kim and Rush 2016).

    python -m recipes.teach DATASET TEACHER OUTPUT.jsonl

Each photo has the teacher's caption after its own. With --replace it has the teacher's alone.
Val photos keep their own.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import captioner
from captioner.datasets import read_dataset
from captioner.decoding.grammar import repeats_itself
from captioner.model.pieces import plain_words
from recipes.features import captions_of
from recipes.subsets import write_list


def best(caption: captioner.Caption) -> str:
    texts = [one.text for one in (caption, *caption.alternatives)]
    return min(texts, key=lambda text: repeats_itself(plain_words(text.lower())))


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("dataset", type=Path)
parser.add_argument("teacher")
parser.add_argument("output", type=Path)
parser.add_argument("--replace", action="store_true")
arguments = parser.parse_args()

train, val = map(read_dataset(arguments.dataset.absolute()).split, ("train", "val"))
captions = captions_of([example.path for example in train], arguments.teacher, captioner.Options(n_best=3))
taught = (
    replace(example, captions=(*(() if arguments.replace else example.captions), best(caption)))
    for example, caption in zip(train, captions, strict=True)
)
write_list(arguments.output, taught, val)
