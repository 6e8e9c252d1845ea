"""Files on any of fsspec's file systems, and URLs that are safe to show."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from captioner.errors import CaptionerError, UsageError

if TYPE_CHECKING:
    from fsspec import AbstractFileSystem

_URL = re.compile(r"(?:\w+::)*[A-Za-z][\w+.-]+://")
# A secret key may hold a slash, but then what follows the colon is not a port.
_LOGIN = re.compile(r"(?<=://)(?:[^/\s]*@|[^/:@\s]+:(?!\d*/)[^@\s]*@)")
_QUERY = re.compile(r"(https?://[^?\s]*)\?[^\s'\"]*", re.IGNORECASE)
_PACKAGES = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
_WEB = ("http", "https")
_BLOCK_BYTES = 8 << 20


def is_url(path: object) -> bool:
    return isinstance(path, str) and bool(_URL.match(path))


def path_or_url(given: str | os.PathLike[str]) -> Path | str:
    """A string only for what is not on this machine's disks."""
    text = os.fspath(given)
    if not is_url(text):
        return Path(text)
    if not text.lower().startswith("file://"):
        return text
    from urllib.request import url2pathname

    # fsspec takes the rest as it stands, while Path.as_uri() and browsers escape it.
    plain = re.sub(r"^localhost(?=/)", "", text[len("file://") :])
    return Path(plain if os.path.lexists(plain) else url2pathname(plain))


def without_secrets(text: str) -> str:
    """Without the login and the query, where a signature would be, of each URL in it."""
    return _LOGIN.sub("", _QUERY.sub(r"\1", text))


@dataclass(frozen=True, repr=False)
class Location:
    """A file or folder. As a string it holds no credentials."""

    system: "AbstractFileSystem"
    path: str
    root: str = ""
    """The URL of the archive or server, where the file system's own paths do not say which."""

    @classmethod
    def of(cls, given: Path | str) -> "Location":
        import fsspec.archive  # slow to import, and a local folder does not need it

        if isinstance(given, Path):
            return cls(fsspec.filesystem("file", auto_mkdir=True), given.absolute().as_posix())
        protocol, shown = given.partition("://")[0].lower(), without_secrets(given)
        if protocol in _PACKAGES and shown != given:
            raise UsageError(f"{shown}: give credentials in the environment or a profile, and not in the URL")
        try:
            system, path = fsspec.url_to_fs(protocol + given[len(protocol) :])
        except ImportError as error:
            package = "aiohttp" if protocol in _WEB else _PACKAGES.get(protocol)
            remedy = f"Run: pip install {package}" if package else str(error)
            raise UsageError(f"{shown}: {protocol}:// needs a library that is missing. {remedy}") from error
        except Exception as error:  # each file system has errors of its own
            raise UsageError(f"{shown}: {cause_of(error)}") from None
        system.invalidate_cache()  # fsspec keeps its listings for the life of the program
        if isinstance(system, fsspec.archive.AbstractArchiveFileSystem) and "::" in given:
            outer = given.partition("::")[2]
            archive = cls.of(outer if is_url(outer) else Path(outer))
            return cls(system, path, f"{protocol}::{'file://' if archive.is_local else ''}{archive}")
        server = [str(system.storage_options.get(part) or "") for part in ("host", "port")]
        return cls(system, path, f"{protocol}://{':'.join(filter(None, server))}" if server[0] else "")

    def __repr__(self) -> str:
        if self.root:
            return f"{self.root}/{self.path.lstrip('/')}"
        return self.path if self.is_local else without_secrets(self.system.unstrip_protocol(self.path))

    @property
    def protocol(self) -> str:
        protocols = self.system.protocol
        return protocols if isinstance(protocols, str) else protocols[0]

    @property
    def is_local(self) -> bool:
        return self.protocol == "file"

    @property
    def is_web(self) -> bool:
        return self.protocol in _WEB

    @property
    def name(self) -> str:
        return str(self).rpartition("/")[2]

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    def beside(self, name: str) -> "Location":
        return self.at(f"{self.path.rpartition('/')[0]}/{name}")

    def open(self) -> Any:
        """For reading. A web server need not serve ranges, so its file cannot seek."""
        return self.system.open(self.path, "rb", block_size=0 if self.is_web else _BLOCK_BYTES)

    @contextmanager
    def replacing(self) -> Iterator[IO[bytes]]:
        """What is written takes the file's place once the block has finished, and otherwise never does."""
        partial = self.beside(f".{self.name}.partial").path  # the next run writes over a killed one's
        try:
            with self.system.open(partial, "wb", block_size=_BLOCK_BYTES) as file:
                yield file
                if self.is_local:
                    file.flush()
                    os.fsync(file.fileno())
            if self.is_local:
                with suppress(FileNotFoundError):
                    shutil.copymode(self.path, partial)
                Path(partial).replace(self.path)
            else:  # `mv` would take brackets in the name for a pattern
                self.system.cp_file(partial, self.path)
        finally:
            with suppress(Exception):
                self.system.rm_file(partial)

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """For an output, without which a job cannot go on."""
        try:
            yield
        except (CaptionerError, MemoryError):
            raise
        except Exception as error:
            raise CaptionerError(
                f"{self}: {cause_of(error)}; once that is put right, the same command finishes the job"
            ) from None


def cause_of(error: BaseException) -> str:
    """One line without credentials, since clients quote the URL that they were given."""
    if isinstance(error, FileNotFoundError):
        behind = error.__cause__  # fsspec calls any fault of a web server a missing file
        if (
            not (behind and type(behind).__module__.startswith("aiohttp"))
            or getattr(behind, "status", 0) == 404
        ):
            return "no such file or folder"
        error = behind
    cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
    return without_secrets(" ".join(str(cause).split()))
