"""The photos in a tar shard, read from start to end and never unpacked."""

import io
import tarfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import cache, partial
from os.path import commonprefix
from typing import IO, Any, Self

from captioner.errors import PhotoError
from captioner.images import PHOTO_SUFFIXES
from captioner.images.formats import read_header
from captioner.io.paths import split_suffix
from captioner.io.urls import Location, cause_of
from captioner.library.listing import KINDS, NEVER_OPENED, SIDECAR_SUFFIXES, is_ignored
from captioner.records.parquet import require_pyarrow

MAX_PHOTO_BYTES = 256 << 20
"""A photo that is not on a disk is held in memory whole."""
TOO_LARGE = f"larger than the limit of {MAX_PHOTO_BYTES >> 20} MB for a photo in a shard or at a URL"

_MAX_HEADER_BYTES = 1 << 20
_LONG_HEADERS = (b"L", b"K", b"x", b"X", b"g")  # GNU's and POSIX's, which tarfile reads into memory
_MAX_ZEROS = 4 << 20  # far more than any writer pads with
_NOT_PHOTOS = (*NEVER_OPENED, *SIDECAR_SUFFIXES, ".cls", ".npy", ".npz", ".pth")  # the last are WebDataset's
_CUT_OFF = "the shard is cut off"


def shard_photos(shard: Location, passed_over: Counter[str]) -> Iterator[tuple[str, bytes | str]]:
    """Each photo's name in the shard, with its bytes or with why it is refused.

    Raises PhotoError where the shard breaks off. A photo's companions, such as its `.json`, are not counted
    in `passed_over`. A file that needs a missing extra is given too, so that a shard has one checksum
    whatever is installed.
    """
    last = ""
    names: dict[str, int | None] = {}
    others: list[tuple[str, str]] = []
    try:
        for name, size, read in _files(shard):
            last, suffix = name, split_suffix(name)[1]
            if read is None:
                others.append(("", "link"))
            elif size > MAX_PHOTO_BYTES and _is_named_as_photo(name):
                names[name] = None
                yield name, TOO_LARGE
            elif size > MAX_PHOTO_BYTES or (content := _photo(name, read)) is None:
                others.append((_sample(name), suffix or "without extension"))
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


def _is_named_as_photo(name: str) -> bool:
    return (suffix := split_suffix(name)[1]) in PHOTO_SUFFIXES or suffix in KINDS


def _photo(name: str, read: Callable[[], bytes]) -> bytes | None:
    """By its extension; where that says nothing, by its content, as in a folder."""
    if _is_named_as_photo(name):
        return read()
    if name.lower().endswith(_NOT_PHOTOS):
        return None
    content = read()
    with suppress(Exception):
        if not (read_header(io.BytesIO(content)).format in ("TIFF", "VIDEO") and split_suffix(name)[1]):
            return content
    return None


def _files(shard: Location) -> Iterator[tuple[str, int, Callable[[], bytes] | None]]:
    """Each name and size, and a way to its bytes until the next is asked for; None for a link.

    `tar` stores a file's further names as hard links. A stream cannot go back, so these take a second pass.
    """
    linked = defaultdict(list)
    for name, member, archive in _members(shard):
        if member.islnk() and _is_named_as_photo(name):
            linked["/".join(_parts(member.linkname))].append(name)
        else:
            yield name, member.size, partial(_content, archive, member) if member.isreg() else None
    for name, member, archive in _members(shard) if linked else ():
        if member.isreg():
            read = cache(partial(_content, archive, member))
            yield from ((link, member.size, read) for link in linked.pop(name, ()))
    yield from ((link, 0, None) for links in linked.values() for link in links)


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    return (archive.extractfile(member) or io.BytesIO()).read()


def _parts(name: str) -> list[str]:
    return [part for part in name.split("/") if part not in ("", ".")]


def _is_left_out(parts: list[str], root: list[str]) -> bool:
    """The folder that was packed may itself lie in a hidden one, such as `.cache`."""
    shared = len(commonprefix([parts, root]))  # noqa: RUF071
    looked_at = [part for part in parts[:shared] if not part.startswith(".")] + parts[shared:]
    return any(is_ignored(part) for part in looked_at if part != "..")


def _members(shard: Location) -> Iterator[tuple[str, tarfile.TarInfo, tarfile.TarFile]]:
    with ExitStack() as held:
        file, can_seek = held.enter_context(shard.open()), not shard.is_web
        if shard.name.lower().endswith("zst"):  # tarfile reads this only from Python 3.14 on
            file, can_seek = require_pyarrow(str(shard)).CompressedInputStream(file, "zstd"), False
        archive = held.enter_context(_opened(file, can_seek))
        if not (first := archive.firstmember):  # type: ignore[attr-defined]
            return
        root = _parts(first.name) if first.isdir() else _parts(first.name)[:-1]
        while member := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]
            parts = _parts(member.name)
            if not (member.isdir() or _is_left_out(parts, root)):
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
        zeros, archive.zeros = getattr(archive, "zeros", 0), 0
        errors: Any = tarfile
        try:
            return super().fromtarfile(archive)
        except errors.EOFHeaderError:
            archive.zeros = zeros + tarfile.BLOCKSIZE
            if archive.zeros > _MAX_ZEROS:
                raise tarfile.ReadError("the shard goes on as zeros, like an unfinished download") from None
            raise
        except (errors.EmptyHeaderError, errors.TruncatedHeaderError):
            if zeros:
                raise
            raise EOFError from None
        except errors.InvalidHeaderError:
            raise tarfile.ReadError("the shard is damaged") from None

    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        """tarfile's hook for subclasses."""
        if self.size < 0 or (self.type in _LONG_HEADERS and self.size > _MAX_HEADER_BYTES):
            raise tarfile.ReadError("the shard is damaged")
        return super()._proc_member(archive)  # type: ignore[misc]
