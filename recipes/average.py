"""Average two models that were trained from the same one (Wortsman et al. 2022).

    python recipes/average.py FIRST SECOND OUTPUT

The first may know more words than the second, and keeps its own weights for those.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from captioner.model.checkpoint import load_checkpoint, save_checkpoint

first, second = (load_checkpoint(name) for name in sys.argv[1:3])
if first.vocabulary.words[: len(second.vocabulary)] != second.vocabulary.words:
    sys.exit(f"the words of {sys.argv[1]} do not begin with those of {sys.argv[2]}")

weights = {name: tensor.copy() for name, tensor in first.weights.items()}
for name, other in second.weights.items():
    shared = weights[name][: len(other)]
    shared[:] = (shared.astype(np.float32) + other) / 2
trained_on = np.union1d(first.trained_on, second.trained_on)
save_checkpoint(replace(first, weights=weights, trained_on=trained_on), Path(sys.argv[3]))
