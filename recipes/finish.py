"""Average models that were trained from the same one (Wortsman et al. 2022), and fit their confidence.

python -m recipes.finish OUTPUT MODEL... [--fit FIVE WIDE GRAPHICS] [--name-bonus X] ...
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from captioner.datasets import read_dataset
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.objects import ObjectNames
from captioner.model.checkpoint import Checkpoint, Tensors, load_checkpoint, save_checkpoint
from captioner.runtime.onnx_runtime import OnnxEncoder
from captioner.training.confidence import fit_agreement, fit_scenes, fit_screen
from captioner.training.non_photos import EMPTY_KINDS
from recipes.features import summaries_of


def averaged(models: list[Checkpoint]) -> Checkpoint:
    first = models[0]
    if any(model.vocabulary.words != first.vocabulary.words for model in models):
        raise SystemExit("the models have different words")
    weights = {
        name: np.mean([model.weights[name] for model in models], 0, np.float64).astype(tensor.dtype)
        for name, tensor in first.weights.items()
    }
    return replace(
        first, weights=weights, trained_on=np.unique(np.hstack([one.trained_on for one in models]))
    )


def fitted_confidence(model: Checkpoint, five: Path, wide: Path, graphics: Path) -> Tensors:
    """Screenshots and pages are not screened out, since these models have learned to describe them."""
    coco, others = read_dataset(five).split("train"), read_dataset(wide).split("train")[::2]
    summaries = summaries_of([example.path for example in others], model.encoder)
    # An everyday scene shows one of COCO's things; birds are too various to count.
    # Within one data set, or the map would learn to tell the two apart by their compression.
    objects = ObjectNames()
    mentions = (objects.mentions(tokenize(example.captions[0])) for example in others)
    everyday = np.array([any(one.category != "bird" for one in found) for found in mentions])
    drawn = summaries_of([example.path for example in read_dataset(graphics).split("train")], model.encoder)
    described = np.concatenate([summaries[::3], drawn])
    return (
        fit_agreement(summaries_of([one.path for one in coco], model.encoder), [one.captions for one in coco])
        | fit_scenes(summaries[everyday], summaries[~everyday])
        | fit_screen(described, OnnxEncoder(model.encoder), model.encoder.config.size, EMPTY_KINDS)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--fit", type=Path, nargs=3)
    parser.add_argument("--name-bonus", type=float, default=0.0)
    parser.add_argument("--min-confidence", type=float, default=0.0)
    arguments = parser.parse_args()
    model = averaged([load_checkpoint(name) for name in arguments.models])
    style = replace(model.style, name_bonus=arguments.name_bonus, min_confidence=arguments.min_confidence)
    confidence = fitted_confidence(model, *arguments.fit) if arguments.fit else model.confidence
    save_checkpoint(replace(model, style=style, confidence=confidence), arguments.output)
