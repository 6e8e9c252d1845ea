"""Train each member of the family on Flickr8k for the same few epochs, and compare them on its test split.

    python benchmarks/family.py FLICKR8K RUNS [--epochs 3] [--plot FILE.png]

Runs resume, so the command can be repeated.
"""

import argparse
import subprocess
import zlib
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from measuring import CAPTIONER

from captioner.datasets import read_dataset
from captioner.evaluation.metrics import KEYS, Scorer, scores_of
from captioner.evaluation.metrics.uncertainty import Measure, intervals
from captioner.inference import Captioner
from captioner.model.checkpoint import load_checkpoint
from captioner.runtime import open_runtime

MEMBERS = {
    "LSTM, context once": ["lstm-initial"],
    "LSTM, context at each step": ["lstm-each-step"],
    "RNN, attention": ["rnn"],
    "GRU, attention": ["gru"],
    "LSTM, attention": ["lstm"],
    "LSTM, attention, bidirectional layer": ["lstm-bidirectional"],
    "Transformer": ["transformer"],
    "LSTM, attention, ImageNet ResNet-50": ["lstm", "--encoder", "resnet50.a1_in1k"],
}
SETTINGS = 'names = "none"\n[decoder]\nwidth = 256\nheads = 4\n'
BASELINE = "LSTM, attention"
PLOTTED = ("LSTM, context once", "LSTM, context at each step", BASELINE)
BLEU, CIDER = KEYS.index("Bleu_4"), KEYS.index("CIDEr")


def load(folder: Path, features: dict) -> Captioner:
    """Models that have the same encoder share its work, through `features`."""
    checkpoint = load_checkpoint(folder)
    encode, decoder = open_runtime(checkpoint, "cpu")

    def encode_once(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        key = checkpoint.encoder.digest, zlib.crc32(pixels)
        if key not in features:
            features[key] = encode(pixels)
        return features[key]

    return Captioner(folder.name, checkpoint, encode_once, decoder)


def shown(measure: Measure, key: int, minus: Measure | None = None) -> str:
    value = measure.values()[key] - (minus.values()[key] if minus else 0)
    low, high = intervals(measure, 0, minus)[key]
    sign = "+" if minus else ""
    return f"{100 * value:{sign}.1f} ({100 * low:{sign}.1f} to {100 * high:{sign}.1f})"


def plot(measures: dict[str, Measure], lengths: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    fifths = np.array_split(np.argsort(lengths, kind="stable"), 5)
    places = [lengths[rows].mean() for rows in fifths]
    for name in PLOTTED:
        parts = [measures[name].of(rows) for rows in fifths]
        axes.plot(places, [100 * part.values()[BLEU] for part in parts], marker="o", label=name)
        axes.fill_between(
            places, *(100 * np.array([intervals(part, 0)[BLEU] for part in parts]).T), alpha=0.12
        )
    axes.set(xlabel="Mean length of the photo's reference captions (words)", ylabel="BLEU-4")
    axes.legend(frameon=False)
    figure.savefig(path, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--epochs", default="3")
    parser.add_argument("--plot", type=Path)
    arguments = parser.parse_args()
    examples = read_dataset(arguments.dataset).split("test")
    scorer = Scorer([example.captions for example in examples])

    arguments.runs.mkdir(parents=True, exist_ok=True)
    (settings := arguments.runs / "narrow.toml").write_text(SETTINGS)

    measures, features = {}, {}
    for name, flags in MEMBERS.items():
        folder = arguments.runs / "-".join(flags[::2])
        command = ["train", arguments.dataset, "--epochs", arguments.epochs, "--config", settings]
        subprocess.run([*CAPTIONER, *command, "--output", folder, "--decoder", *flags], check=True)
        captions = load(folder, features).caption_many(example.path for example in examples)
        measures[name] = Measure(KEYS, scorer.statistics([caption.text for caption in captions]), scores_of)

    print(f"| Model | BLEU-4 | CIDEr | CIDEr against {BASELINE} |\n|---|---|---|---|")
    for name, measure in measures.items():
        lead = "" if name == BASELINE else shown(measure, CIDER, measures[BASELINE])
        print(f"| {name} | {shown(measure, BLEU)} | {shown(measure, CIDER)} | {lead} |")
    if arguments.plot:
        plot(
            measures,
            np.array([np.mean(list(map(len, group))) for group in scorer.references]),
            arguments.plot,
        )


if __name__ == "__main__":
    main()
