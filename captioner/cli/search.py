"""`captioner search`: find photos by words, or by a photo like them."""

import argparse
import json
import os
from pathlib import Path

from captioner.cli.arguments import add_model_arguments
from captioner.errors import UsageError
from captioner.library.search.finding import search
from captioner.records.text import encode, one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("query", metavar="QUERY", help="what the photos show, in quotes; optional with --like")
    # With --like, the first argument may be the only path. An optional QUERY would trip on a flag after it.
    add("paths", nargs="+", metavar="PATH", help="photos, or folders to search").required = False
    add("--like", type=Path, metavar="PHOTO", help="find photos like this one")
    add("--top", type=int, default=20, metavar="N", help="how many to list (default 20)")
    add("--format", choices=["text", "jsonl"], default="text", help="text (the default) or jsonl")
    add_model_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    query, paths = _query_and_paths(arguments)
    matches = search(
        query,
        paths,
        arguments.top,
        like=arguments.like,
        model=arguments.model,
        device=arguments.device,
        progress=True,
    )
    for name, score, _ in matches:
        if arguments.format == "jsonl":
            print(
                one_line(encode(json.dumps({"file_name": name, "score": score}, ensure_ascii=False)).decode())
            )
        else:
            print(f"{one_line(name)}\t{score:.4f}")
    return 1 if matches.failures else 0


def _query_and_paths(arguments: argparse.Namespace) -> tuple[str | None, list[str]]:
    query, paths = arguments.query, arguments.paths or []
    if arguments.like is None and not paths:
        raise UsageError(
            'give a query and then the photos, as in: captioner search "a fox in the snow" photos'
        )
    if arguments.like is not None and (not paths or os.path.lexists(query)):
        return None, [query, *paths]
    # Each further word of a query without quotes would be reported as missing, and the first searched alone.
    if query and len(paths) > 1 and paths[0].isalpha() and not os.path.lexists(paths[0]):
        raise UsageError(f"{paths[0]}: no such file or folder; put a query of several words in quotes")
    return query, paths
