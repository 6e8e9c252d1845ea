"""From a data set and a model or a results file to scores: all that `captioner evaluate` does."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from captioner.datasets import Dataset, Example, read_dataset
from captioner.datasets.boxes import Box, boxes_of, find_boxes
from captioner.datasets.examples import some
from captioner.decoding.options import Options
from captioner.errors import CaptionerError, UsageError
from captioner.evaluation.matching import match_results, read_results, split_of_results
from captioner.evaluation.outputs import check_outputs, saved_captions, write
from captioner.evaluation.scoring import Scoring, Summary
from captioner.evaluation.systems import System, run_model
from captioner.model.snapshots import is_hub_name

if TYPE_CHECKING:
    from captioner.inference import Captioner

log = logging.getLogger(__name__)

PathName = str | os.PathLike[str]


def evaluate(
    dataset: PathName,
    model: "Captioner | PathName | None" = None,
    *,
    results: PathName | None = None,
    compare: "Captioner | PathName | None" = None,
    split: str | None = None,
    options: Options | None = None,
    device: str = "cpu",
    boxes: PathName | None = None,
    skip_unknown: bool = False,
    meteor: bool = True,
    output: PathName | None = None,
    report: PathName | None = None,
    overwrite: bool = False,
) -> Summary:
    """Score a model, or a file of `results`, on a data set. Returns what `captioner evaluate --json` prints.

    A model is a loaded one or anything that `load` takes. `compare` is a second model or results file.
    """
    results, boxes, output, report = (Path(p) if p else None for p in (results, boxes, output, report))
    if results and (model or output):
        raise UsageError("--results cannot go with --model or --output; --compare takes a second system")
    check_outputs(output, report, overwrite)
    for path in filter(None, (results, boxes)):
        if not path.exists():
            raise CaptionerError(f"{path}: no such file")
    options = options or Options()

    rival_results = None
    if isinstance(compare, str | os.PathLike) and Path(compare).is_file():
        rival_results = Path(compare)
    paths = [path for path in (results, rival_results) if path]
    data = read_dataset(dataset, ignore=paths)
    files = {path: read_results(path, data, skip_unknown) for path in paths}
    sources = [results or _loaded(model, device)]
    if compare:
        sources.append(rival_results or _loaded(compare, device))
    models = [source for source in sources if not isinstance(source, Path)]

    settings = _options_for_each(models, options)

    if not split and results and not data.made_splits:
        split = split_of_results(files[results], data) or "all"
    split = split or _default_split(data, models)
    wanted = list(data.examples) if split == "all" else data.split(split)
    if data.made_splits and split != "all":
        log.info("%s has no splits; made stable ones by photo, and scoring %s.", data.source, split)
    known_boxes = _boxes(data, wanted, boxes)

    # A fault in a file is found before any model runs.
    texts = {path: match_results(path, files[path], wanted, data) for path in files}
    if models:
        _check_photos(data, wanted)
    names_clash = len({path.name for path in files}) < len(files)
    systems = [
        System(str(source) if names_clash else source.name, texts[source])
        if isinstance(source, Path)
        else run_model(source, wanted, settings[source], device)
        for source in sources
    ]
    if output:
        write(output, saved_captions(systems[0], output.suffix.lower()))

    scoring = Scoring(systems, wanted, known_boxes, options.seed, meteor=meteor)
    summary = scoring.summary(split)
    if report:
        from captioner.evaluation.report.page import render_report

        write(report, render_report(scoring, summary))
    return summary


def _loaded(model: "Captioner | PathName | None", device: str) -> "Captioner":
    from captioner import inference  # a results file needs no ONNX Runtime

    return inference.load(model, device=device) if isinstance(model, str | os.PathLike | None) else model


def _options_for_each(models: Sequence["Captioner"], options: Options) -> dict["Captioner", Options]:
    """Where a model that takes a prompt is compared with one of ours, the prompt is for it alone."""
    prompted = [model for model in models if is_hub_name(model.name)] or models
    settings = {model: options if model in prompted else replace(options, prompt="") for model in models}
    for model, own in settings.items():
        model.try_many([], own)  # the second model must not refuse them after the first has run
    return settings


def _default_split(dataset: Dataset, models: Sequence["Captioner"]) -> str:
    if not dataset.made_splits or any(
        example.is_among(model.trained_on) for model in models for example in dataset.examples
    ):
        return dataset.splits[-1]
    log.info("%s has no splits, so all of it is scored; --split test takes a stable tenth.", dataset.source)
    return "all"


def _boxes(dataset: Dataset, wanted: list[Example], file: Path | None) -> dict[Example, list[Box] | None]:
    try:
        boxes = boxes_of(wanted, [file] if file else find_boxes(dataset.source))
    except CaptionerError as error:
        if file:
            raise
        log.warning("Scoring without boxes: %s", error)
        return {}
    if file and all(group is None for group in boxes):
        raise CaptionerError(f"{file}: has none of the photos to score")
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
