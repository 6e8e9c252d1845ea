"""`caption_folder`: all that the `caption` command does."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

from captioner.decoding.options import Options
from captioner.errors import UsageError
from captioner.inference import DEFAULTS, Captioner, load
from captioner.library.attention import AttentionPictures
from captioner.library.catalogue import Catalogue
from captioner.library.choice import Chooser
from captioner.library.counts import Counts
from captioner.library.cuts import mend
from captioner.library.finished import FinishedPhotos
from captioner.library.inputs import Inputs, find_inputs
from captioner.library.job import Job
from captioner.library.keeper import Keeper
from captioner.library.lookup import SidecarLookup
from captioner.library.moves import Fetcher, Tracker
from captioner.library.places import Recording
from captioner.library.record_names import RecordNames
from captioner.library.saved import SavedTexts
from captioner.library.tagging import Tagger
from captioner.records.formats import FORMATS, FORMATS_BY_SUFFIX, Alone, Format
from captioner.records.output import OutputFile, Stream
from captioner.records.sidecars import KINDS, TEXT_KINDS
from captioner.records.template import Template

log = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]


def caption_folder(
    paths: AnyPath | Iterable[AnyPath],
    *,
    model: AnyPath | Captioner | None = None,
    device: str = "cpu",
    options: Options = DEFAULTS,
    output: AnyPath | None = None,
    format: str | None = None,
    sidecar: str | Iterable[str] = (),
    keywords: bool = False,
    template: str | None = None,
    attention: AnyPath | None = None,
    overwrite: bool = False,
    keep_unsure: bool = False,
    shard: tuple[int, int] = (0, 1),
    progress: bool = False,
) -> Counts:
    """Caption photos and folders as the command does, whose flags these are. Without `output`, it prints.

    A photo that fails is logged and counted, and the rest carry on. `progress` draws a bar on a terminal.
    """
    given = [Path(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    kinds = list(dict.fromkeys([sidecar] if isinstance(sidecar, str) else sidecar))
    file, pictures = (None if path is None else Path(path) for path in (output, attention))
    _check(given, file, kinds, pictures, shard)
    layout = _layout(format, file, options, keywords, is_alone(given))
    shape = _template(template, kinds, prints_text=not file and layout.name == "text")
    if keywords and kinds and not (file or shape or "xmp" in kinds):
        log.warning('keywords go into a %s sidecar only through --template "{caption} {keywords}"', kinds[0])
    inputs, counts = find_inputs(given, shard, file), Counts()
    with ExitStack() as held:
        destination = _open_output(layout, file, inputs, held)
        recording = destination if isinstance(destination, Recording) else None
        saved = SavedTexts(recording.output.path.parent if recording else inputs.first, counts)
        catalogue = held.enter_context(Catalogue(lasting=bool(recording or kinds) or not is_alone(given)))
        if recording:
            mend(recording, inputs, catalogue, saved)
            recording.output.widen()
        lookup, tracker = SidecarLookup(catalogue), Tracker(catalogue)
        chooser = Chooser(overwrite, keep_unsure, tracker.is_replaced)
        finished = FinishedPhotos(
            catalogue,
            lookup,
            recording,
            job=(recording and str(recording.output.path), sorted(kinds), keep_unsure, keywords, template),
            model_settings=(model.digest if isinstance(model, Captioner) else model, options),
        )
        job = Job(
            inputs=inputs,
            output=destination,
            attention=AttentionPictures(pictures) if pictures else None,
            catalogue=catalogue,
            finished=finished,
            tracker=tracker,
            fetcher=Fetcher(catalogue, lookup, saved, inputs.base, recording),
            chooser=chooser,
            tagger=Tagger(chooser, keywords, shape),
            keeper=Keeper(catalogue, lookup, finished, saved, recording, kinds, shape),
            counts=counts,
        )
        try:
            job.run(lambda: model if isinstance(model, Captioner) else load(model, device), options, progress)
        except KeyboardInterrupt:
            log.info("Interrupted: %s", counts)
            raise
    return counts


def is_alone(paths: list[Path]) -> bool:
    """Whether they are one photo."""
    return len(paths) == 1 and not paths[0].is_dir()


def _check(
    paths: list[Path], output: Path | None, kinds: list[str], attention: Path | None, shard: tuple[int, int]
) -> None:
    if not paths:
        raise UsageError("give at least one photo or folder")
    if output and output.is_dir():
        raise UsageError(f"{output}: is a folder; --output takes a file")
    if attention and attention.exists() and not attention.is_dir():
        raise UsageError(f"{attention}: is a file; --attention takes a folder")
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise UsageError(f"{unknown[0]!r} is not a kind of sidecar; use {', '.join(KINDS)}")
    if not 0 <= shard[0] <= shard[1] or not shard[1]:
        raise UsageError(f"a shard is (I, N) with I from 0 to N, not {shard}")


def _template(text: str | None, kinds: list[str], prints_text: bool) -> Template | None:
    template = None if text is None else Template(text)
    if template and not any(kind in TEXT_KINDS for kind in kinds) and (kinds or not prints_text):
        raise UsageError("--template shapes text sidecars, and not records or XMP; add --sidecar txt")
    return template


def _layout(format: str | None, output: Path | None, options: Options, keywords: bool, alone: bool) -> Format:
    name = format or FORMATS_BY_SUFFIX.get(output.suffix.lower() if output else "")
    if name is None:
        raise UsageError(f"{output}: use the extension .jsonl, .csv, .json or .txt, or give --format")
    if name not in FORMATS:
        raise UsageError(f"{name!r} is not a format; use {', '.join(FORMATS)}")
    layout = Alone if alone and name == "text" and not output else FORMATS[name]
    return layout(options.n_best, keywords)


def _open_output(layout: Format, path: Path | None, inputs: Inputs, held: ExitStack) -> Recording | Stream:
    if path is None:
        return Stream(layout, sys.stdout)
    if path.exists() and not path.is_file():  # a pipe or a device
        return Stream(layout, held.enter_context(path.open("w", encoding="utf-8", newline="")))
    output = held.enter_context(OutputFile(layout, path))
    return Recording(output, RecordNames(output, inputs))
