"""`captioner caption`: describe photos or folders of photos."""

import argparse
import logging
import os
import re
import sys
import warnings
from contextlib import ExitStack, nullcontext
from pathlib import Path

from captioner.cli.arguments import add_model_arguments, add_search_arguments, search_options
from captioner.decoding.options import Options
from captioner.errors import UsageError
from captioner.inference import load
from captioner.library.formats import FORMATS, FORMATS_BY_SUFFIX, Alone, Format
from captioner.library.inputs import find_inputs
from captioner.library.job import Job
from captioner.library.origin import Origin
from captioner.library.output import Output, OutputFile
from captioner.library.pictures import Pictures
from captioner.library.sidecars import open_sidecars
from captioner.overlay import NO_ATTENTION

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="photos, or folders to search")
    add_model_arguments(parser)
    add = parser.add_argument_group("results").add_argument
    add("--format", choices=list(FORMATS), help="by default text, or what --output's extension implies")
    add("--output", type=Path, metavar="FILE", help="add records to this file; photos already in it are done")
    add(
        "--sidecar",
        choices=["txt", "caption", "xmp"],
        action="append",
        default=[],
        help="write each caption beside its photo; may be repeated",
    )
    add("--attention", type=Path, metavar="DIR", help="draw where the model looked for each word")
    add("--overwrite", action="store_true", help="caption these photos again, and replace their results")
    add("--keep-unsure", action="store_true", help="write sidecars for pictures that are marked unsure too")
    add(
        "--shard",
        type=_shard,
        default=(0, 1),
        metavar="I/N",
        help="do part I of N, counting from 0 or from 1",
    )
    add_search_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    options = search_options(arguments)
    if arguments.output == Path("-"):
        arguments.output = None
    alone = len(arguments.paths) == 1 and not arguments.paths[0].is_dir()
    layout = _layout(arguments, options, alone)
    if arguments.output and arguments.output.is_dir():
        raise UsageError(f"{arguments.output}: is a folder; --output takes a file")
    if arguments.attention and arguments.attention.exists() and not arguments.attention.is_dir():
        raise UsageError(f"{arguments.attention}: is a file; --attention takes a folder")
    with ExitStack() as held:
        held.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", module="PIL")  # about odd metadata, without the photo's name
        job = _open_job(arguments, layout, held)
        try:
            if pending := job.plan():
                _caption(job, pending, arguments, options)
            if job.inputs.names or not job.tally.failed:
                job.finish()
        except KeyboardInterrupt:
            log.info("Interrupted: %s", job.tally)
            raise
    if not alone or job.tally.done:
        log.info("%s", job.tally)
    return 1 if job.tally.failed else 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[2]) < max(1, int(match[1])):
        raise argparse.ArgumentTypeError(f"expected I/N with I at most N, such as 2/8, not {text}")
    return int(match[1]), int(match[2])


def _layout(arguments: argparse.Namespace, options: Options, alone: bool) -> Format:
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    name = arguments.format or FORMATS_BY_SUFFIX.get(suffix)
    if name is None:
        raise UsageError(
            f"{arguments.output}: use the extension .jsonl, .csv, .json or .txt, or give --format"
        )
    return Alone() if alone and name == "text" and not arguments.output else FORMATS[name](options.n_best)


def _open_job(arguments: argparse.Namespace, layout: Format, held: ExitStack) -> Job:
    path = arguments.output
    inputs = find_inputs(arguments.paths, arguments.shard, path)
    origin = None
    if path is None:
        output = Output(layout, sys.stdout.buffer)
    elif path.exists() and not path.is_file():  # a pipe or a device
        output = Output(layout, held.enter_context(path.open("wb")))
    else:
        output = held.enter_context(OutputFile(layout, path, inputs.names))
        origin = Origin(path.resolve(), inputs.base, output.records)
    return Job(
        inputs,
        output,
        origin,
        sidecars=[open_sidecars(kind, arguments.overwrite) for kind in dict.fromkeys(arguments.sidecar)],
        pictures=Pictures(arguments.attention) if arguments.attention else None,
        overwrite=arguments.overwrite,
        keep_unsure=arguments.keep_unsure,
    )


def _caption(job: Job, names: list[str], arguments: argparse.Namespace, options: Options) -> None:
    model = load(arguments.model, arguments.device)
    if job.pictures and not model.has_attention:
        log.warning(NO_ATTENTION)
        job.pictures = None
    outcomes = zip(names, model.try_many(map(job.inputs.path, names), options), strict=True)
    if len(names) == 1 or not sys.stderr.isatty():
        for name, outcome in outcomes:
            job.take(name, outcome)
        return

    from tqdm.contrib.logging import tqdm_logging_redirect

    shares_terminal = not arguments.output and sys.stdout.isatty()
    loggers = [logging.getLogger("captioner")]
    # tqdm draws nothing on a terminal that reports no size, as those of containers and job runners may.
    size = {} if all(os.get_terminal_size(sys.stderr.fileno())) else {"ncols": 80, "nrows": 24}
    with tqdm_logging_redirect(
        total=len(names), unit="photo", smoothing=0.05, loggers=loggers, **size
    ) as bar:
        for name, outcome in outcomes:
            with bar.external_write_mode() if shares_terminal else nullcontext():
                job.take(name, outcome)
            bar.update()
