"""The files that an evaluation writes: the model's captions and the report."""

import json
import logging
from pathlib import Path

from captioner.errors import UsageError
from captioner.evaluation.systems import System
from captioner.io.files import write_atomically
from captioner.records import Record
from captioner.records.formats import render

log = logging.getLogger(__name__)

REPORT_OPENING = (
    '<!doctype html>\n<html lang="en"><head><meta charset="utf-8"><meta name="generator" content="captioner">'
)
"""By which an earlier report is told from a page that must not be replaced."""


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(REPORT_OPENING)) == REPORT_OPENING.encode()


def check_outputs(output: Path | None, report: Path | None, overwrite: bool) -> None:
    """Refuse what cannot be written, before minutes are spent on captioning."""
    if output and output.suffix.lower() not in (".json", ".jsonl", ".csv"):
        raise UsageError(f"{output}: --output must end in .json, .jsonl or .csv")
    if output and report and output.resolve() == report.resolve():
        raise UsageError(f"{output}: --output and --report need different files")
    for path in filter(None, (output, report)):
        if path.is_dir():
            raise UsageError(f"{path}: is a folder; give a file name")
        if path.exists() and not (overwrite or _is_report(path)):
            raise UsageError(f"{path}: already exists; choose another name or add --overwrite")


def saved_captions(system: System, suffix: str) -> bytes:
    if suffix == ".json":  # under the data set's own ids, which a file name does not always give
        return json.dumps([{"image_id": e.id, "caption": text} for e, text in system.texts.items()]).encode()
    return render(
        suffix[1:], [Record.of(example.name, caption) for example, caption in system.captions.items()]
    )


def write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    log.info("Wrote %s", path)
