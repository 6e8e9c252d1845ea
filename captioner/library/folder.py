"""`caption_folder`: all that the `caption` command does."""

import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from captioner.decoding.options import Options
from captioner.errors import UsageError
from captioner.images import PHOTO_SUFFIXES
from captioner.inference import DEFAULTS, Captioner, load, require_own_model
from captioner.io.paths import split_suffix
from captioner.io.urls import Location, is_url, path_or_url, without_secrets
from captioner.library.attention import AttentionPictures
from captioner.library.catalogue import Catalogue
from captioner.library.choice import Chooser
from captioner.library.counts import Counts
from captioner.library.cuts import mend
from captioner.library.finished import FinishedPhotos
from captioner.library.inputs import Inputs, find_inputs
from captioner.library.job import Job, Model
from captioner.library.keeper import Keeper
from captioner.library.ledger import Ledger, note_name
from captioner.library.lookup import SidecarLookup
from captioner.library.moves import Fetcher, Tracker
from captioner.library.patterns import expanded, is_shard
from captioner.library.places import Recording
from captioner.library.record_names import RecordNames
from captioner.library.saved import SavedTexts
from captioner.library.tagging import Tagger
from captioner.overlay import OVERLAY_FORMATS
from captioner.records.formats import FORMATS, FORMATS_BY_SUFFIX, Alone, Format
from captioner.records.output import OutputFile, Stream, open_stream
from captioner.records.sidecars import KINDS, TEXT_KINDS
from captioner.records.template import Template

log = logging.getLogger(__name__)

AnyPath = str | os.PathLike[str]
PARQUET = "parquet"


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
    attention_format: str = "jpg",
    overwrite: bool = False,
    keep_unsure: bool = False,
    shard: tuple[int, int] = (0, 1),
    ray: bool | str = False,
    progress: bool = False,
) -> Counts:
    """Caption photos, folders, shards and URLs as the command does, whose flags these are.

    Without `output`, it prints. A photo that fails is logged and counted, and the rest carry on. `ray` is
    True or a cluster's address. `progress` draws a bar on a terminal.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    given = [each for path in listed for each in expanded(path)]
    kinds = list(dict.fromkeys([sidecar] if isinstance(sidecar, str) else sidecar))
    file = None if output is None else path_or_url(output)
    pictures = None if attention is None else Path(attention)
    _check(given, file, kinds, pictures, shard)
    layout = _layout(format, file, options, keywords, is_alone(given))
    shape = _template(template, kinds, prints_text=not file and layout is not None and layout.name == "text")
    if attention_format not in (OVERLAY_FORMATS if pictures else ("jpg",)):
        raise UsageError(f"--attention-format is one of {', '.join(OVERLAY_FORMATS)}, with --attention DIR")
    if keywords or (shape and "keywords" in shape.fields):
        require_own_model(model, "--keywords")
    if keywords and kinds and not (file or shape or "xmp" in kinds):
        log.warning('keywords go into a %s sidecar only through --template "{caption} {keywords}"', kinds[0])
    address, counts = _ray_address(ray, device), Counts()

    def loaded() -> Captioner:
        if isinstance(model, Captioner):
            return model
        return load(model, device, threads=1) if address else load(model, device)

    inputs = _photos_on_disk(given, file, layout, shard, writes_beside=bool(kinds or pictures or shape))
    if inputs is None:
        from captioner.library.shards import caption_sources  # slow to import

        with _summary_if_interrupted(counts):
            caption_sources(
                given,
                load=loaded,
                options=options,
                output=file,
                layout=layout,
                keywords=keywords,
                overwrite=overwrite,
                shard=shard,
                ray=address,
                progress=progress,
                counts=counts,
            )
        return counts

    assert layout and not isinstance(file, str)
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
            attention=AttentionPictures(pictures, attention_format) if pictures else None,
            catalogue=catalogue,
            finished=finished,
            tracker=tracker,
            fetcher=Fetcher(catalogue, lookup, saved, inputs.base, recording),
            chooser=chooser,
            tagger=Tagger(chooser, keywords, shape),
            keeper=Keeper(catalogue, lookup, finished, saved, recording, kinds, shape),
            counts=counts,
        )

        def captioner() -> Model:
            if not address:
                return loaded()
            from captioner.library.cluster import Cluster

            return Cluster(address, loaded(), options, held)

        with _summary_if_interrupted(counts):
            job.run(captioner, options, progress)
    return counts


def is_alone(paths: list[Path | str]) -> bool:
    """Whether they are one photo."""
    if len(paths) != 1:
        return False
    if isinstance(path := paths[0], Path):
        return not (path.is_dir() or is_shard(path.name))
    url = without_secrets(path)
    return split_suffix(url)[1] in PHOTO_SUFFIXES and set(url).isdisjoint("*?[")


def _photos_on_disk(
    given: list[Path | str],
    output: Path | str | None,
    layout: Format | None,
    shard: tuple[int, int],
    writes_beside: bool,
) -> Inputs | None:
    """None if this is a job for shards, URLs or parquet, which knows nothing of sidecars."""
    paths = [path for path in given if isinstance(path, Path)]
    shards = [path for path in paths if is_shard(path.name) and not path.is_dir()]
    # `photos/*` may bring in a backup, and the photos beside it should still get their sidecars.
    is_local = len(paths) == len(given) and (not shards or (writes_beside and shards != paths))
    if layout and is_local and not isinstance(output, str) and not _names_photos_at_a_url(output):
        inputs = find_inputs(paths, shard, output)
        if not inputs.has_folder_of_shards or (writes_beside and inputs.names):
            return inputs
    if writes_beside:
        raise UsageError(
            "--sidecar, --attention and --template do not go with shards, URLs or parquet, nor with an"
            " output that holds photos from a URL; leave them out"
        )
    return None


def _names_photos_at_a_url(output: Path | None) -> bool:
    """Then `1.jpg` in it is not the `1.jpg` on this disk, and only the job for shards tells them apart."""
    if not (output and output.is_file() and output.with_name(note_name(output.name)).exists()):
        return False
    return is_url(Ledger(Location.of(output.resolve()), "", has_records=output.stat().st_size > 0).base)


def _ray_address(ray: bool | str, device: str) -> str | None:
    if not ray:
        return None
    from captioner.library.ray_instance import LOCAL, check_address

    if device != "cpu":
        raise UsageError(f"--ray runs the model on the cluster's cores; leave out --device {device}")
    check_address(address := LOCAL if ray is True else ray)
    return address


@contextmanager
def _summary_if_interrupted(counts: Counts) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        log.info("Interrupted: %s", counts)
        raise


def _check(
    paths: list[Path | str],
    output: Path | str | None,
    kinds: list[str],
    attention: Path | None,
    shard: tuple[int, int],
) -> None:
    if not paths:
        raise UsageError("give at least one photo or folder")
    if isinstance(output, Path) and output.is_dir():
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


def _layout(
    format: str | None, output: Path | str | None, options: Options, keywords: bool, alone: bool
) -> Format | None:
    """None for parquet, which has no lines."""
    shown = without_secrets(str(output or ""))
    suffix = Path(shown).suffix.lower()
    name = format or (PARQUET if suffix == f".{PARQUET}" else FORMATS_BY_SUFFIX.get(suffix))
    if name == PARQUET:
        if output is None or (isinstance(output, Path) and output.exists() and not output.is_file()):
            raise UsageError("parquet cannot be printed or piped; give --output FILE.parquet")
        return None
    if isinstance(output, str):
        raise UsageError(f"{shown}: an output at a URL must be parquet; use the extension .parquet")
    if name is None:
        raise UsageError(
            f"{output}: use the extension .jsonl, .csv, .json, .txt or .parquet, or give --format"
        )
    if name not in FORMATS:
        raise UsageError(f"{name!r} is not a format; use {', '.join(FORMATS)}, {PARQUET}")
    layout = Alone if alone and name == "text" and not output else FORMATS[name]
    return layout(options.n_best, keywords)


def _open_output(layout: Format, path: Path | None, inputs: Inputs, held: ExitStack) -> Recording | Stream:
    if stream := open_stream(layout, path, held):
        return stream
    assert path
    output = held.enter_context(OutputFile(layout, path))
    return Recording(output, RecordNames(output, inputs))
