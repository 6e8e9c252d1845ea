"""`search`: all that the `search` command does."""

import logging
import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from captioner.errors import CaptionerError, PhotoError, UsageError
from captioner.inference import load, require_own_model
from captioner.io.urls import without_secrets
from captioner.library.catalogue import Catalogue
from captioner.library.counts import shown
from captioner.library.inputs import Inputs, find_inputs
from captioner.library.patterns import expanded, is_shard
from captioner.library.search.index import Index
from captioner.library.search.ranking import Query, Ranker, check_query
from captioner.model.checkpoint import BUNDLED, load_checkpoint

log = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
FAILURES_SHOWN = 10
_SCORE_DIGITS = 4


class Match(NamedTuple):
    file_name: str
    """As in `caption`'s records: relative to the folder that was searched, with `/`."""
    score: float
    path: Path


class Matches(list[Match]):
    """Best first."""

    def __init__(self, matches: Iterable[Match], failures: list[PhotoError]) -> None:
        super().__init__(matches)
        self.failures = failures
        """The files and folders that could not be read, and so were not searched."""


def search(
    query: str | None,
    paths: AnyPath | Iterable[AnyPath],
    top: int = 20,
    *,
    like: AnyPath | None = None,
    model: AnyPath | None = None,
    device: str = "cpu",
    progress: bool = False,
) -> Matches:
    """The photos that best match some words, or are most `like` a photo, or both.

    Photos that are new to the catalogue are indexed first. `progress` draws a bar on a terminal.
    """
    query, name = (query or "").strip(), BUNDLED[0] if model is None else model
    if query or like is None:
        check_query(query)
    if not isinstance(top, int) or top < 1:
        raise UsageError(f"top must be a whole number from 1 up, not {top!r}")
    if like is not None and not Path(like).is_file():
        raise PhotoError(os.fspath(like), "--like takes a photo, and there is no such file")
    digest, width, ranker = _open(name)
    inputs = _find_photos([paths] if isinstance(paths, str | os.PathLike) else list(paths))
    # Before the photos, so that a failed download does not come at the end of a long wait.
    wanted = ranker.read(query) if query else Query()
    if query and not ranker.tower:
        log.warning("%s has no text encoder, so only its captions and keywords are searched", name)

    with Catalogue() as catalogue:
        index = Index(catalogue, digest, width, cache(partial(load, name, device)), progress)
        if like is not None:
            if (example := index.entries([os.path.realpath(like)])[0]) is None:
                raise index.failures[0]
            wanted = wanted._replace(like=np.frombuffer(example[0], np.int8))
        entries = index.entries(list(map(inputs.path, inputs.names)))
    failures = inputs.failures + index.failures
    _report(failures)

    names = [name for name, entry in zip(inputs.names, entries, strict=True) if entry]
    if not names:
        raise CaptionerError("none of the photos could be read")
    summaries = np.frombuffer(b"".join([entry[0] for entry in entries if entry]), np.int8).reshape(-1, width)
    texts = [entry[1].decode(errors="replace") for entry in entries if entry]
    best = ranker.best(wanted, summaries, texts, top)
    return Matches(
        (Match(names[at], round(score, _SCORE_DIGITS), Path(inputs.path(names[at]))) for at, score in best),
        failures,
    )


def _open(model: AnyPath) -> tuple[str, int, Ranker]:
    """The model's digest, its summaries' width and its ranker. Its networks wait until a photo needs them."""
    require_own_model(model, "search")
    checkpoint = load_checkpoint(model)
    return checkpoint.digest, checkpoint.encoder.config.summary_width, Ranker(checkpoint.encoder)


def _find_photos(paths: list[AnyPath]) -> Inputs:
    if not paths:
        raise UsageError("give at least one photo or folder to search")
    local = []
    for path in (each for given in paths for each in expanded(given)):
        if not isinstance(path, Path) or (is_shard(path.name) and not path.is_dir()):
            raise UsageError(
                f"{without_secrets(str(path))}: search reads no tar file or URL; put the photos in a folder"
            )
        local.append(path)
    inputs = find_inputs(local, (0, 1), None)
    if not inputs.names:
        if inputs.failures:
            _report(inputs.failures[1:])
            raise inputs.failures[0]
        raise CaptionerError(f"{shown(str(inputs.base))}: holds no photos to search")
    return inputs


def _report(failures: list[PhotoError]) -> None:
    for failure in failures[:FAILURES_SHOWN]:
        log.error("%s: %s", shown(failure.name), failure.cause)
    if len(failures) > FAILURES_SHOWN:
        log.error("%s more could not be read either", f"{len(failures) - FAILURES_SHOWN:,}")
