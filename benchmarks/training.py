"""What training costs.

python benchmarks/training.py epoch FLICKR8K    the attention LSTM's epoch, beside the usual recipe's
python benchmarks/training.py memory COCO       peak memory on 5,000 photos and on all of them
python benchmarks/training.py adapt COCO        fine-tuning the default model on 200 new photos
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from measuring import CAPTIONER, process_cost, seconds

from captioner.datasets import Example, read_dataset

EPOCHS = 10
BATCH = 32


def write_dataset(folder: Path, train: Sequence[Example], val: Sequence[Example]) -> Path:
    rows = [
        {"file_name": str(example.path), "text": text, "split": split}
        for split, examples in (("train", train), ("val", val))
        for example in examples
        for text in example.captions
    ]
    path = folder / f"photos-{len(train)}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def usual_recipe_seconds(examples: Sequence[Example]) -> float:
    """For one caption: our LSTM and encoder in float32, one caption a sample, with no cached features."""
    import torch

    from captioner.images import load_pixels
    from captioner.model.checkpoint import load_checkpoint
    from captioner.model.pieces import caption_pieces
    from captioner.model.vocabulary import PAD, Vocabulary
    from captioner.networks import build_decoder
    from captioner.runtime.torch_runtime import load_encoder
    from captioner.training.corpus import padded
    from captioner.training.settings import resolve_settings

    stored = load_checkpoint("lstm").encoder
    vocabulary = Vocabulary().extended((text for example in examples for text in example.captions), 4)
    encoder = load_encoder(stored)
    decoder = build_decoder(resolve_settings("lstm", None, {}, None).decoder, stored.config, len(vocabulary))
    optimizer = torch.optim.Adam(decoder.parameters())

    def step(batch: Sequence[Example]) -> None:
        with torch.no_grad():
            features = encoder(torch.tensor(np.stack([load_pixels(example.path, 224) for example in batch])))
        words = [vocabulary.encode(caption_pieces(example.captions[0])).tokens for example in batch]
        tokens = torch.tensor(padded(words)).long()[:, None]
        logits = decoder(tokens[..., :-1], *decoder.start(*features)[:2])[0].flatten(0, 2)
        torch.nn.functional.cross_entropy(logits, tokens[..., 1:].flatten(), ignore_index=PAD).backward()
        optimizer.step()
        optimizer.zero_grad()

    times = [seconds(lambda at=at: step(examples[at : at + BATCH])) for at in range(0, 4 * BATCH, BATCH)]
    return float(np.median(times)) / BATCH


def extraction_seconds(examples: Sequence[Example]) -> float:
    """For one photo."""
    from captioner.io.parallel import core_count
    from captioner.model.checkpoint import load_checkpoint
    from captioner.runtime.onnx_runtime import OnnxEncoder
    from captioner.training.features import FeatureCache

    stored = load_checkpoint("lstm").encoder
    cache, encoder = FeatureCache(stored.config, stored.digest), OnnxEncoder(stored)
    paths = [example.path for example in examples]
    return seconds(lambda: cache.add(paths, encoder, core_count(), show_progress=False)) / len(paths)


def epoch(source: Path, scratch: Path) -> None:
    process_cost(
        *CAPTIONER, "train", source, "--decoder", "lstm", "--epochs", 1, "--output", scratch / "model"
    )
    steps = json.loads((scratch / "model" / "metrics.jsonl").read_text())["seconds"]
    examples = read_dataset(source).split("train")
    os.environ["CAPTIONER_CACHE"] = str(scratch / "cache")
    features = extraction_seconds(examples[:512]) * len(examples)
    usual = usual_recipe_seconds(examples) * sum(len(example.captions) for example in examples)
    ours = steps + features / EPOCHS
    print(f"Ours: {ours:.0f} s an epoch (steps {steps:.0f} s, features {features:.0f} s over {EPOCHS})")
    print(f"Usual recipe: {usual:.0f} s an epoch, {usual / ours:.1f} times as long")


def memory(source: Path, scratch: Path) -> None:
    dataset = read_dataset(source)
    train = dataset.split("train")
    # A decoder's size adds the same to both peaks, so a small one shows the growth sooner.
    (small := scratch / "small.toml").write_text("epochs = 1\n[decoder]\nlayers = 1\nwidth = 48\n")
    for examples in (train[:: len(train) // 5000][:5000], train):
        listed = write_dataset(scratch, examples, dataset.split("val")[:500])
        cost = process_cost(*CAPTIONER, "train", listed, "--config", small, "--output", scratch / listed.stem)
        print(f"{len(examples):,} photos: {cost.megabytes:.0f} MB at the peak, {cost.seconds:.0f} s")


def adapt(source: Path, scratch: Path) -> None:
    (folder := scratch / "photos").mkdir()
    for number, example in enumerate(read_dataset(source).split("train")[:200]):
        shutil.copy(example.path, folder / f"{number}.jpg")  # a new path, so its features are not cached
        (folder / f"{number}.txt").write_text(f"Holiday snapshot {number % 7}: {example.captions[0]}")
    cost = process_cost(*CAPTIONER, "train", folder, "--init", "transformer", "--output", scratch / "model")
    print(f"200 photos: {cost.seconds:.0f} s, {cost.megabytes:.0f} MB at the peak")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("measure", choices=["epoch", "memory", "adapt"])
    parser.add_argument("dataset", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        getattr(sys.modules[__name__], arguments.measure)(arguments.dataset, Path(scratch))
