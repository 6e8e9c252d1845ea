"""List a data set's training photos with a model's captions, for another to learn from (Kim and Rush 2016).

    python recipes/teach.py DATASET TEACHER OUTPUT.jsonl

The val photos keep their own captions.
"""

import sys
from dataclasses import replace
from pathlib import Path

from subsets import write_list

import captioner
from captioner.datasets import read_dataset

source, teacher, output = sys.argv[1:]
train, val = map(read_dataset(Path(source).absolute()).split, ("train", "val"))
captions = captioner.load(teacher).caption_many(example.path for example in train)
taught = (
    replace(example, captions=(caption.text,)) for example, caption in zip(train, captions, strict=True)
)
write_list(Path(output), taught, val)
