"""`captioner caption`: describe photos or folders of photos."""

import argparse
import logging
import re
from pathlib import Path

from captioner.cli.arguments import add_model_arguments, add_search_arguments, search_options
from captioner.library.folder import PARQUET, caption_folder, is_alone
from captioner.library.patterns import expanded
from captioner.overlay import OVERLAY_FORMATS
from captioner.records.formats import FORMATS
from captioner.records.sidecars import KINDS

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="photos, folders, tar shards or URLs such as s3://"
    )
    add_model_arguments(parser)
    add = parser.add_argument_group("results").add_argument
    add("--format", choices=[*FORMATS, PARQUET], help="by default text, or what --output's extension implies")
    add("--output", metavar="FILE", help="add records to this file; photos already in it are done")
    add(
        "--sidecar",
        choices=KINDS,
        action="append",
        default=[],
        help="write each caption beside its photo; may be repeated",
    )
    add("--keywords", action="store_true", help="add keywords to records and XMP, beside a person's own")
    add("--template", metavar="TEXT", help='shape txt sidecars, as in "ohwx_d0g, {caption} {keywords}"')
    add("--attention", type=Path, metavar="DIR", help="draw where the model looked for each word")
    add("--attention-format", choices=OVERLAY_FORMATS, default="jpg", help="png and pdf are fit for a paper")
    add("--overwrite", action="store_true", help="caption these photos again, and replace their text")
    add("--keep-unsure", action="store_true", help="write sidecars for captions that are marked unsure too")
    add(
        "--shard",
        type=_shard,
        default=(0, 1),
        metavar="I/N",
        help="do part I of N, counting from 0 or from 1",
    )
    add(
        "--ray",
        nargs="?",
        const=True,
        default=False,
        metavar="ADDRESS",
        help="run on Ray: on this machine, or on the cluster at HOST:PORT or auto",
    )
    add_search_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    paths = [path for given in arguments.paths for path in expanded(given)]
    counts = caption_folder(
        paths,
        model=arguments.model,
        device=arguments.device,
        options=search_options(arguments),
        output=None if arguments.output == "-" else arguments.output,
        format=arguments.format,
        sidecar=arguments.sidecar,
        keywords=arguments.keywords,
        template=arguments.template,
        attention=arguments.attention,
        attention_format=arguments.attention_format,
        overwrite=arguments.overwrite,
        keep_unsure=arguments.keep_unsure,
        shard=arguments.shard,
        ray=arguments.ray,
        progress=True,
    )
    if not is_alone(paths) or counts.done or counts.saved:
        log.info("%s", counts)
    return 1 if counts.failed else 0


def _shard(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d+)/(\d+)", text)
    if not match or int(match[2]) < max(1, int(match[1])):
        raise argparse.ArgumentTypeError(f"expected I/N with I at most N, such as 2/8, not {text}")
    return int(match[1]), int(match[2])
