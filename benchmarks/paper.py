"""Train Show, Attend and Tell's presets on Flickr8k, narrowed for a CPU, and score them beside the paper.

    python benchmarks/paper.py FLICKR8K RUNS [--epochs 10] [--full]

Runs resume, so the command can be repeated.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
from family import BLEU, CIDER, load, shown
from measuring import CAPTIONER

from captioner.datasets import read_dataset
from captioner.evaluation.metrics import KEYS, Scorer, scores_of
from captioner.evaluation.metrics.ngrams import ORDERS
from captioner.evaluation.metrics.uncertainty import Measure

# BLEU-1 to 4 in Table 1 of Xu et al. 2015.
PUBLISHED = {"soft": (67, 44.8, 29.9, 19.5), "hard": (67, 45.7, 31.4, 21.3)}
NARROW = "batch_size = 16\nlearning_rate = 0.003\n[decoder]\nwidth = 256\nattention_width = 64\n"


def without_brevity_penalty(statistics: np.ndarray) -> list[float]:
    """BLEU-1 to 4 as the paper has them, which is as if the references were shorter than any caption."""
    totals = statistics.sum(0)
    totals[2 * ORDERS] = 1
    return [100 * value for value in scores_of(totals)[:ORDERS]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("runs", type=Path)
    parser.add_argument("--epochs", default="10")
    parser.add_argument("--full", action="store_true", help="the presets' own widths")
    arguments = parser.parse_args()
    examples = read_dataset(arguments.dataset).split("test")
    scorer = Scorer([example.captions for example in examples])

    arguments.runs.mkdir(parents=True, exist_ok=True)
    (settings := arguments.runs / "paper.toml").write_text("" if arguments.full else NARROW)

    rows, measures, features = [], {}, {}
    for name, published in PUBLISHED.items():
        folder = arguments.runs / f"paper-{name}"
        command = ["train", arguments.dataset, "--epochs", arguments.epochs, "--config", settings]
        subprocess.run([*CAPTIONER, *command, "--output", folder, "--decoder", folder.name], check=True)
        captions = load(folder, features).caption_many(example.path for example in examples)
        statistics = scorer.statistics([caption.text for caption in captions])
        measure = measures[name] = Measure(KEYS, statistics, scores_of)
        lower = [f"{100 * value:.1f}" for value in measure.values()[:BLEU]]
        rows += [
            [f"Paper, {name}", "no", *map(str, published), ""],
            [
                f"`{folder.name}`",
                "no",
                *(f"{value:.1f}" for value in without_brevity_penalty(statistics)),
                "",
            ],
            [f"`{folder.name}`", "yes", *lower, shown(measure, BLEU), shown(measure, CIDER)],
        ]

    print("| Model | Brevity penalty | BLEU-1 | BLEU-2 | BLEU-3 | BLEU-4 | CIDEr |\n" + "|---" * 7 + "|")
    for row in rows:
        print(f"| {' | '.join(row)} |")
    for title, key in (("BLEU-4", BLEU), ("CIDEr", CIDER)):
        print(f"{title}, hard less soft: {shown(measures['hard'], key, measures['soft'])}")


if __name__ == "__main__":
    main()
