"""The `captioner` command. Each subcommand's module has `add_arguments(parser)` and `run(arguments)`."""

import argparse
import importlib
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence

from captioner import __version__
from captioner.errors import CaptionerError, UsageError

COMMANDS = {
    "caption": "describe photos or folders of photos",
    "search": "find photos by words, or by a photo like them",
    "evaluate": "score a model or a results file on a data set",
    "train": "train a model, or adapt one to your own photos",
    "demo": "explore captions and attention in a browser",
    "serve": "caption photos over HTTP",
}
INTERRUPTED = 130


def _parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="captioner", description="Describe photos.")
    parser.add_argument("--version", action="version", version=f"captioner {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        if name in argv[:1]:  # start-up pays for one command's imports only
            module = importlib.import_module(f"captioner.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parse(sys.argv[1:] if argv is None else argv)
    log = logging.getLogger("captioner")
    log.handlers = [logging.StreamHandler(sys.stderr)]
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Windows would write a pipe in the system's code page
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="PIL")  # about odd metadata, without the photo's name
            status: int = arguments.run(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, and would complain about the same pipe.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (CaptionerError, OSError) as error:
        log.error("captioner: %s", error)
        return 2 if isinstance(error, UsageError) else 1
    except MemoryError:
        log.error("captioner: too little memory for this input; free some, or give less at a time")
        return 1
    except KeyboardInterrupt:
        return INTERRUPTED
    return status
