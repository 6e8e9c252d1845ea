"""The photos in a tar shard, read once from start to end and never unpacked."""

import io
import tarfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, Any, Self

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES
from captioner.images.formats import read_header
from captioner.io.paths import split_suffix
from captioner.io.urls import Location, cause_of
from captioner.library.listing import KINDS, SIDECAR_SUFFIXES, is_ignored
from captioner.records.parquet import require_pyarrow

MAX_PHOTO_BYTES = 256 << 20
"""A photo that is not on a disk is held in memory whole."""
TOO_LARGE = f"larger than the limit of {MAX_PHOTO_BYTES >> 20} MB for a photo in a shard or at a URL"

_MAX_HEADER_BYTES = 1 << 20
_LONG_HEADERS = (b"L", b"K", b"x", b"X", b"g")  # GNU's and POSIX's, which tarfile reads into memory
# WebDataset's labels and arrays, and kinds whose extra is missing.
_NEVER_OPENED = frozenset({*SIDECAR_SUFFIXES, *KINDS, ".json", ".cls", ".npy", ".npz", ".pth", ".bak"})
_CUT_OFF = "the shard is cut off"


def shard_photos(shard: Location, passed_over: Counter[str]) -> Iterator[tuple[str, bytes | str]]:
    """Each photo's name in the shard, with its bytes or with why it is refused.

    Raises PhotoError where the shard breaks off. A photo's companions, such as its `.json`, are not counted
    in `passed_over`.
    """
    last = ""
    names: dict[str, int | None] = {}
    others: list[tuple[str, str]] = []
    try:
        for name, member, archive in _members(shard):
            last, suffix = name, split_suffix(name)[1]
            if not member.isreg():
                others.append(("", "link"))
            elif member.size > MAX_PHOTO_BYTES and suffix in PHOTO_SUFFIXES:
                names[name] = None
                yield name, TOO_LARGE
            elif (content := _photo(archive, member, suffix)) is None:
                others.append((_sample(name), KINDS.get(suffix) or suffix or "without extension"))
            elif name not in names:
                names[name] = hash(content)
                yield name, content
            elif names[name] != hash(content):
                yield name, "a different photo earlier in the shard has this name; rename one of them"
    except ImportError:
        raise
    except Exception as error:  # decompressors and file systems share no base class
        is_cut = isinstance(error, EOFError) or "end of data" in str(error) or "Truncated" in str(error)
        cause = _CUT_OFF if is_cut else cause_of(error)
        raise PhotoError(str(shard), cause + (f", at or after {last}" if last else "")) from None
    finally:
        samples = set(map(_sample, names))
        passed_over.update(kind for sample, kind in others if sample not in samples)


def _sample(name: str) -> str:
    """WebDataset's key, which ends at the first dot of the file's name."""
    folder, slash, file = name.rpartition("/")
    return folder + slash + file.partition(".")[0]


def _photo(archive: tarfile.TarFile, member: tarfile.TarInfo, suffix: str) -> bytes | None:
    """By its extension; where that says nothing, by its content, as in a folder."""
    if suffix in _NEVER_OPENED or member.size > MAX_PHOTO_BYTES:
        return None
    content = (archive.extractfile(member) or io.BytesIO()).read()
    if suffix in PHOTO_SUFFIXES:
        return content
    with suppress(Exception):
        if not (read_header(io.BytesIO(content)).format in ("TIFF", "VIDEO") and suffix):
            return content
    return None


def _members(shard: Location) -> Iterator[tuple[str, tarfile.TarInfo, tarfile.TarFile]]:
    with ExitStack() as held:
        file, can_seek = held.enter_context(shard.open()), not shard.is_web
        if shard.name.lower().endswith("zst"):  # tarfile reads this only from Python 3.14 on
            file, can_seek = require_pyarrow(str(shard)).CompressedInputStream(file, "zstd"), False
        archive = held.enter_context(_opened(file, can_seek))
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            parts = [part for part in member.name.split("/") if part not in ("", ".")]
            if not (member.isdir() or any(is_ignored(part) for part in parts if part != "..")):
                yield "/".join(parts), member, archive
            # In a stream, tarfile would count its way through all that a header claims, even past the end.
            while not can_seek and (left := archive.offset - archive.fileobj.tell()) > 0:
                if not archive.fileobj.read(min(left, 1 << 20)):
                    raise EOFError


def _opened(file: IO[bytes], can_seek: bool) -> tarfile.TarFile:
    mode: Any = "r:*" if can_seek else "r|*"
    try:
        # Reading on past the zeros at the end finds shards that were joined with `cat`.
        return tarfile.open(fileobj=file, mode=mode, tarinfo=_Header, ignore_zeros=True, encoding="utf-8")
    except tarfile.ReadError:
        raise tarfile.ReadError("not a tar file, or damaged at its start") from None


class _Header(tarfile.TarInfo):
    """tarfile takes a missing or damaged header for the end, which would lose the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        after_zeros, archive.after_zeros = getattr(archive, "after_zeros", False), False
        errors: Any = tarfile
        try:
            return super().fromtarfile(archive)
        except errors.EOFHeaderError:
            archive.after_zeros = True
            raise
        except (errors.EmptyHeaderError, errors.TruncatedHeaderError):
            if after_zeros:
                raise
            raise EOFError from None
        except errors.InvalidHeaderError:
            raise tarfile.ReadError("the shard is damaged") from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses."""
        if self.size < 0 or (self.type in _LONG_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("the shard is damaged")
        return super()._proc_member(archive)  # type: ignore[misc]
