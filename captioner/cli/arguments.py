"""Flags that several subcommands share."""

import argparse
from dataclasses import fields

from captioner.decoding.options import Options


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--model", metavar="M", help="transformer (the default), large, lstm, a folder, or hf:OWNER/NAME"
    )
    parser.add_argument("--device", default="cpu", help="cpu (the default), or cuda or mps through PyTorch")


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("choosing words")

    def add(flag: str, kind: type, metavar: str, description: str) -> None:
        default = getattr(Options, flag[2:].replace("-", "_"))
        shown = f" (default {default})" if default else ""
        group.add_argument(flag, type=kind, metavar=metavar, default=default, help=description + shown)

    add("--beam", int, "N", "beam width; 1 is greedy")
    add("--n-best", int, "N", "captions for each photo")
    add("--min-length", int, "N", "fewest words")
    add("--max-length", int, "N", "most words")
    add("--prompt", str, "TEXT", "what to ask of an hf: model")
    add("--prefix", str, "TEXT", "words that every caption starts with")
    group.add_argument(
        "--avoid", action="append", default=[], metavar="WORDS", help="words never to use, such as man,woman"
    )
    group.add_argument("--sample", action="store_true", help="draw words at random in place of a search")
    add("--temperature", float, "T", "for --sample; higher is more varied")
    add("--seed", int, "N", "for --sample, and for the intervals of evaluate")
    group.add_argument(
        "--no-grammar", dest="grammar", action="store_false", help="let a caption loop or end on any word"
    )
    add("--min-confidence", float, "X", "mark captions below this as unsure (default: the model's own)")


def search_options(arguments: argparse.Namespace) -> Options:
    return Options(**{field.name: getattr(arguments, field.name) for field in fields(Options)})
