"""METEOR 1.5 (Denkowski and Lavie 2014), from the Java program that pycocoevalcap ships.

The program aligns each caption. Its counts are pooled here, so that METEOR has intervals like the rest.
"""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from captioner.errors import CaptionerError
from captioner.evaluation.metrics.ngrams import Tokens
from captioner.evaluation.metrics.uncertainty import Measure

ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])  # exact, stem, synonym, paraphrase
# The program's columns. Each but the chunks is in pairs: the candidate's, then the reference's.
_WORDS, _FUNCTION_WORDS, _STAGES, _CHUNKS, _MATCHED = (
    slice(0, 2),
    slice(2, 4),
    slice(4, 20),
    20,
    slice(21, 23),
)


def meteor_command() -> list[str] | None:
    """None without Java or pycocoevalcap."""
    java, package = shutil.which("java"), importlib.util.find_spec("pycocoevalcap")
    for folder in (package and package.submodule_search_locations) or ():
        if java and (jar := Path(folder, "meteor", "meteor-1.5.jar")).is_file():
            options = ["-", "-", "-stdio", "-l", "en", "-norm"]
            return [java, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar), *options]
    return None


def _meteor(totals: np.ndarray) -> np.ndarray:
    stages = totals[..., _STAGES].reshape(*totals.shape[:-1], 4, 2, 2)
    matched = np.einsum("...skp,s,k->...p", stages, STAGE_WEIGHTS, [DELTA, 1 - DELTA])
    length = DELTA * totals[..., _WORDS] + (1 - 2 * DELTA) * totals[..., _FUNCTION_WORDS]
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / length, -1, 0)
        mean = precision * recall / (ALPHA * precision + (1 - ALPHA) * recall)
        fragmentation = totals[..., _CHUNKS] / totals[..., _MATCHED].mean(axis=-1)
    return np.nan_to_num(mean * (1 - GAMMA * fragmentation**BETA))[..., None]


def meteor_measures(
    command: list[str], systems: Sequence[Sequence[Tokens]], references: Sequence[Sequence[Tokens]]
) -> list[Measure]:
    """One for each system, from one run of the program, which takes seconds to start."""
    lines = [
        " ||| ".join(["SCORE", *(" ".join(tokens).replace("|", "") for tokens in (*group, candidate))])
        for candidates in systems
        for candidate, group in zip(candidates, references, strict=True)
    ]
    done = subprocess.run(command, input="\n".join([*lines, ""]), capture_output=True, encoding="utf-8")
    rows = [row for line in done.stdout.splitlines() if len(row := line.split()) == _MATCHED.stop]
    if done.returncode or len(rows) != len(lines):
        raise CaptionerError(f"Java failed ({' '.join(done.stderr.split()):.200})")
    table = np.array(rows, float)
    whole = (table[:, _MATCHED] == table[:, _WORDS]).all(axis=1) & (table[:, _CHUNKS] == 1)
    table[whole, _CHUNKS] = 0  # a caption that matches from end to end is not fragmented
    return [Measure(("METEOR",), part, _meteor) for part in np.split(table, len(systems))]
