"""`captioner evaluate`: score a model or a results file on a data set."""

import argparse
import logging
import sys
from pathlib import Path

from captioner.cli.arguments import add_model_arguments, add_search_arguments, search_options
from captioner.datasets import SPLITS
from captioner.evaluation import evaluate
from captioner.evaluation.report.formats import FORMATS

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
    printed = parser.add_mutually_exclusive_group().add_argument
    printed("--format", choices=FORMATS, default="text", help="how to print the scores; text by default")
    printed("--json", action="store_const", dest="format", const="json", help="short for --format json")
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


def run(arguments: argparse.Namespace) -> int:
    summary = evaluate(
        arguments.dataset,
        arguments.model,
        results=arguments.results,
        compare=arguments.compare,
        split=arguments.split,
        options=search_options(arguments),
        device=arguments.device,
        boxes=arguments.boxes,
        skip_unknown=arguments.skip_unknown,
        meteor=not arguments.no_meteor,
        output=arguments.output,
        report=arguments.report,
        overwrite=arguments.overwrite,
    )
    if arguments.format == "json":
        for note in summary["notes"]:
            log.warning("%s", note)
    text = FORMATS[arguments.format](summary)
    encoding = sys.stdout.encoding or "utf-8"  # a file name may hold what the terminal cannot show
    print(text.encode(encoding, "backslashreplace").decode(encoding))
    return 1 if summary["images_unread"] else 0
