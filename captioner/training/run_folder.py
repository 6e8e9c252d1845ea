"""What a run keeps beside its model: resolved settings, metrics, curves, and the state to resume from."""

import io
import json
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout

from captioner.errors import CaptionerError
from captioner.io.files import write_atomically
from captioner.model.checkpoint import CONFIG

SETTINGS, METRICS, CURVES, STATE, LOCK = "settings.json", "metrics.jsonl", "curves.png", "resume.pt", ".lock"
FORMAT = 2
# These cannot change the weights, so a run may resume with other values.
FREE_SETTINGS = {"save_seconds", "tensorboard"}
# What a run had, if it began before its settings said.
UNLESS_STATED = {"format": 1, "before_pooling": False, "fine_tune_encoder": False}

Record = dict[str, Any]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def stored_settings(self) -> Record | None:
        """None for a new run. Refuses a folder that holds anything but a run."""
        if not (self.path / SETTINGS).is_file():
            if self.path.exists() and any(not entry.name.startswith(".") for entry in self.path.iterdir()):
                held = "another model" if (self.path / CONFIG).exists() else "other files"
                raise CaptionerError(f"{self.path} already holds {held}; choose a new --output folder")
            return None
        try:
            return UNLESS_STATED | json.loads((self.path / SETTINGS).read_bytes())
        except (ValueError, TypeError) as error:
            raise CaptionerError(
                f"{self.path / SETTINGS} is damaged ({error}); choose a new --output"
            ) from error

    def check(self, stored: Record, settings: Record) -> None:
        """Refuse to resume with other settings. Those that the run's format lacked are not compared."""
        for name, value in settings.items():
            if isinstance(value, dict) and isinstance(stored.get(name), dict):
                self.check(stored[name], value)
            elif name not in FREE_SETTINGS and stored.get(name, value) != value:
                raise CaptionerError(
                    f"{self.path} holds a run that cannot be resumed: {name} was {stored[name]} and is now "
                    f"{value}. Choose a new --output, with --init {self.path} to build on that model"
                )

    @contextmanager
    def claimed(self) -> Iterator[None]:
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / LOCK, timeout=0).acquire()
        except Timeout as error:
            raise CaptionerError(f"{self.path} is being trained by another process") from error
        with lock:
            for partial in self.path.glob(".*.partial"):  # left by a process that was killed while saving
                partial.unlink()
            yield

    def write_settings(self, settings: Record) -> None:
        write_atomically(self.path / SETTINGS, json.dumps({"format": FORMAT} | settings, indent=2).encode())

    def load_state(self) -> Record | None:
        path = self.path / STATE
        if not path.exists():
            if (self.path / CONFIG).exists():
                raise CaptionerError(
                    f"{self.path} holds a model but no {STATE} to go on from; choose a new --output"
                )
            return None
        try:
            state = torch.load(path, map_location="cpu", weights_only=True)
        except (RuntimeError, EOFError, OSError, LookupError, pickle.UnpicklingError) as error:
            raise CaptionerError(
                f"{path} is damaged; choose a new --output, with --init {self.path}"
            ) from error
        if state["format"] > FORMAT:
            raise CaptionerError(f"{path} was written by a newer release; upgrade captioner")
        return state

    def save_state(self, state: Record) -> None:
        torch.save({"format": FORMAT, **state}, content := io.BytesIO())
        write_atomically(self.path / STATE, content.getvalue())

    def write_metrics(self, history: list[Record], tensorboard: bool) -> None:
        write_atomically(self.path / METRICS, "".join(json.dumps(row) + "\n" for row in history).encode())
        write_atomically(self.path / CURVES, _curves(history))
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            with SummaryWriter(self.path / "tensorboard") as writer:
                for name, value in history[-1].items():
                    writer.add_scalar(name, value, history[-1]["step"])


def _curves(history: list[Record]) -> bytes:
    from matplotlib.figure import Figure

    titles = {
        "loss": "Training loss",
        "reward": "Training reward",
        "CIDEr": "Val CIDEr",
        "Bleu_4": "Val BLEU-4",
    }
    shown = [name for name in titles if any(name in row for row in history)]
    figure = Figure(figsize=(3.4 * len(shown), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(shown), squeeze=False)[0], shown, strict=True):
        rows = [row for row in history if name in row]
        axes.plot([row["epoch"] for row in rows], [row[name] for row in rows], marker="o")
        axes.set(title=titles[name], xlabel="Epoch")
        axes.locator_params(axis="x", integer=True)
        axes.grid(alpha=0.3)
    figure.savefig(content := io.BytesIO(), format="png")
    return content.getvalue()
