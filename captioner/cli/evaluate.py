"""`captioner evaluate`: score a model or a results file on a data set."""

import argparse
import json
import logging
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.cli.arguments import add_model_arguments, add_search_arguments, search_options
from captioner.datasets import SPLITS, Dataset, Example, read_dataset
from captioner.datasets.boxes import Box, boxes_of, find_boxes
from captioner.datasets.entries import Entry
from captioner.datasets.records import some
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.matching import match_results, read_results, split_of_results
from captioner.evaluation.report import OPENING, render_report
from captioner.evaluation.study import Study
from captioner.evaluation.systems import System, run_model
from captioner.evaluation.table import as_text
from captioner.io.files import write_atomically
from captioner.library.formats import render

if TYPE_CHECKING:
    from captioner.inference import Captioner

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", type=Path, metavar="DATASET", help="a data set's folder, or an annotation file")
    add(
        "--split",
        choices=(*SPLITS, "all"),
        help="by default test, else val; or the one that the results are for",
    )
    add_model_arguments(parser)
    add(
        "--results",
        type=Path,
        metavar="FILE",
        help="captions to score in place of a model's: JSON, jsonl or csv",
    )
    add("--skip-unknown", action="store_true", help="leave out results for photos that DATASET lacks")
    add("--compare", metavar="M|FILE", help="a second model or results file, for a paired test")
    add("--boxes", type=Path, metavar="FILE", help="COCO's instances file or a boxes.json, if not in DATASET")
    add("--no-meteor", action="store_true", help="skip METEOR, which is slow, even where Java has it")
    add("--json", action="store_true", help="print one JSON object, on COCO's scale, in place of the table")
    add("--report", type=Path, metavar="FILE.html", help="write a self-contained page")
    add(
        "--output",
        type=Path,
        metavar="FILE",
        help="save the captions: .json for COCO's server, .jsonl or .csv",
    )
    add("--overwrite", action="store_true", help="let --output or --report replace a file")
    add_search_arguments(parser)
    parser.epilog = "--seed also seeds the intervals and the paired test."


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(len(OPENING)) == OPENING.encode()


def _check(arguments: argparse.Namespace) -> None:
    """Everything that can be refused before minutes are spent on captioning."""
    if arguments.results and (arguments.model or arguments.output):
        raise UsageError("--results cannot go with --model or --output; --compare takes a second system")
    if arguments.output and arguments.output.suffix.lower() not in (".json", ".jsonl", ".csv"):
        raise UsageError(f"{arguments.output}: --output must end in .json, .jsonl or .csv")
    if arguments.output and arguments.output == arguments.report:
        raise UsageError(f"{arguments.output}: --output and --report need different files")
    for path in filter(None, (arguments.results, arguments.boxes)):
        if not path.exists():
            raise CaptionerError(f"{path}: no such file")
    for path in filter(None, (arguments.output, arguments.report)):
        if path.is_dir():
            raise UsageError(f"{path}: is a folder; give a file name")
        if path.exists() and not (arguments.overwrite or _is_report(path)):
            raise UsageError(f"{path}: already exists; choose another name or add --overwrite")


def _load(name: str | None, device: str) -> "Captioner":
    from captioner.inference import load  # a results file needs no ONNX Runtime

    return load(name, device=device)


def _default_split(dataset: Dataset, results: Sequence[list[Entry]], models: Sequence["Captioner"]) -> str:
    held_out = dataset.splits[-1]
    if not dataset.made_splits:
        return (split_of_results(results[0], dataset) or "all") if results else held_out
    if any(example.fingerprint in model.trained_on for model in models for example in dataset.examples):
        return held_out
    log.info("%s has no splits, so all of it is scored; --split test takes a stable tenth.", dataset.source)
    return "all"


def _boxes(arguments: argparse.Namespace, wanted: list[Example]) -> dict[Example, list[Box] | None]:
    try:
        boxes = boxes_of(wanted, [arguments.boxes] if arguments.boxes else find_boxes(arguments.dataset))
    except CaptionerError as error:
        if arguments.boxes:
            raise
        log.warning("Scoring without boxes: %s", error)
        return {}
    if arguments.boxes and all(group is None for group in boxes):
        raise CaptionerError(f"{arguments.boxes}: has none of the photos to score")
    return dict(zip(wanted, boxes, strict=True))


def _check_photos(dataset: Dataset, wanted: list[Example]) -> None:
    missing = [example.name for example in wanted if not example.path]
    if len(missing) == len(wanted):
        raise CaptionerError(
            f"{dataset.source}: found none of its photos ({some(missing, 2)}); "
            "put them beside it, or score a file of captions with --results"
        )
    if missing:
        log.error("Photos that were not found: %s", some(missing))


def _saved_captions(system: System, suffix: str) -> bytes:
    if suffix == ".json":  # under the data set's own ids, which a file name does not always give
        return json.dumps([{"image_id": e.id, "caption": text} for e, text in system.texts.items()]).encode()
    return render(suffix[1:], [(example.name, caption) for example, caption in system.captions.items()])


def _write(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, content)
    log.info("Wrote %s", path)


def run(arguments: argparse.Namespace) -> int:
    _check(arguments)
    options = search_options(arguments)
    sources: list[Path | str | None] = [arguments.results or arguments.model]
    if arguments.compare:
        sources.append(Path(arguments.compare) if Path(arguments.compare).is_file() else arguments.compare)
    results = {source: read_results(source) for source in sources if isinstance(source, Path)}
    dataset = read_dataset(arguments.dataset, ignore=results)
    models = {source: _load(source, arguments.device) for source in sources if not isinstance(source, Path)}

    first = [results[arguments.results]] if arguments.results else []
    split = arguments.split or _default_split(dataset, first, list(models.values()))
    wanted = list(dataset.examples) if split == "all" else dataset.split(split)
    if dataset.made_splits and split != "all":
        log.info("%s has no splits; made stable ones by photo, and scoring %s.", dataset.source, split)
    boxes = _boxes(arguments, wanted)

    systems: dict[Path | str | None, System] = {}
    for path, entries in results.items():
        alike = len({other.name for other in results}) < len(results)
        texts = match_results(path, entries, wanted, dataset, arguments.skip_unknown)
        systems[path] = System(str(path) if alike else path.name, texts)
    if models:
        _check_photos(dataset, wanted)
    for name, model in models.items():
        systems[name] = run_model(model, wanted, options, arguments.device)

    study = Study([systems[s] for s in sources], wanted, boxes, options.seed, meteor=not arguments.no_meteor)
    summary = study.summary(split)
    if arguments.output:
        _write(arguments.output, _saved_captions(study.systems[0], arguments.output.suffix.lower()))
    if arguments.report:
        _write(arguments.report, render_report(study, summary))
    if arguments.json:
        for note in summary["notes"]:
            log.warning("%s", note)
    text = json.dumps(summary, indent=2) if arguments.json else as_text(summary)
    encoding = sys.stdout.encoding or "utf-8"  # a file name may hold what the terminal cannot show
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return int(any(len(systems[name].texts) < len(wanted) for name in models))
