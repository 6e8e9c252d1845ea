"""Embed a sample of training captions, by which search knows the photos that are near every text.

    python -m recipes.typical_queries data/coco data/wide

It writes captioner/library/search/typical_queries/.
"""

import random
import sys
from pathlib import Path

import numpy as np

from captioner.datasets import read_dataset
from captioner.library.search.ranking import typical_queries_file
from captioner.model.pretrained import PRETRAINED
from captioner.runtime.text_encoder import OnnxTextEncoder

QUERIES = 1500

texts = []
for folder in (folders := sys.argv[1:]):
    # By caption and not by photo, which favours COCO's photos with five, the more varied ones.
    captions = [text for example in read_dataset(Path(folder)).split("train") for text in example.captions]
    texts += random.Random(0).sample(captions, QUERIES // len(folders))
for pretrained in PRETRAINED:
    vectors = np.stack(list(map(OnnxTextEncoder(pretrained), texts)))
    scaled = 127 * vectors / np.abs(vectors).max(1, keepdims=True)
    np.save(typical_queries_file(pretrained), np.rint(scaled).astype(np.int8))
