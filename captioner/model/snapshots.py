"""The files of someone else's model: `hf:OWNER/NAME`, `hf:OWNER/NAME@REVISION` or `hf:FOLDER`."""

import hashlib
import json
import logging
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from captioner.errors import CaptionerError, UsageError
from captioner.model.hub import sha256_of

SCHEME = "hf:"
# Neither code nor pickles. Subfolders hold other builds of the same weights.
WANTED, UNWANTED = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"], ["*/*"]

log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    folder: Path
    source: str
    """The name that gives these very files again, from any working directory."""
    digest: str


def is_hub_name(model: object) -> bool:
    return isinstance(model, str) and model.startswith(SCHEME)


def find_snapshot(name: str) -> Snapshot:
    """A model that is in the hub client's cache is opened without a request."""
    place = name.removeprefix(SCHEME)
    if (folder := Path(place)).is_dir() and place:
        _check(name, folder)
        files = sorted(path for pattern in WANTED for path in folder.glob(pattern))
        digest = hashlib.sha256("".join(map(sha256_of, files)).encode()).hexdigest()
        return Snapshot(folder, f"{SCHEME}{folder.resolve()}", f"{SCHEME}{digest[:12]}")
    if not (match := re.fullmatch(r"(\w[\w.-]*/\w[\w.-]*)(?:@(\S+))?", place, re.ASCII)):
        raise UsageError(f"{name}: expected hf:OWNER/NAME, or hf: and then a folder that exists")
    folder = _downloaded(name, *match.groups())
    _check(name, folder)
    pinned = f"{SCHEME}{match[1]}@"
    return Snapshot(folder, pinned + folder.name, pinned + folder.name[:12])


def _downloaded(name: str, repository: str, revision: str | None) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import snapshot_download

    def fetch(**settings: Any) -> Path:
        settings |= {"allow_patterns": WANTED, "ignore_patterns": UNWANTED}
        return Path(snapshot_download(repository, revision=revision, **settings))

    with suppress(OSError, ValueError):  # it is not in the cache, or only a part of it is
        folder = fetch(local_files_only=True)
        if (folder / "config.json").exists() and any(folder.glob("*.safetensors")):
            return folder
    log.info("Downloading %s. This happens once.", repository)
    try:
        return fetch()
    except Exception as error:  # the client's errors, and its HTTP library's, share no base class
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        cause = type(error).__name__ if response is None else f"HTTP status {response.status_code}"
        raise CaptionerError(
            f"{name}: could not download it ({cause}). Check the name and the network; "
            "a gated or private model also needs `hf auth login`"
        ) from error


def _check(name: str, folder: Path) -> None:
    """Refuse the ways, other than `trust_remote_code`, in which a model's files can ask for code."""
    if not (folder / "config.json").exists():
        raise CaptionerError(f"{name}: is not a transformers model, as it has no config.json")
    try:
        config = dict(json.loads((folder / "config.json").read_bytes()))
        indexes = [json.loads(path.read_bytes()) for path in folder.glob("*.safetensors.index.json")]
        weights = [str(file) for index in indexes for file in index["weight_map"].values()]
    except (OSError, ValueError, TypeError, KeyError) as error:
        raise CaptionerError(f"{name}: its config.json or index of weights is damaged ({error})") from error
    weights += [path.name for path in folder.glob("*.safetensors")]
    if not weights or not all(file.endswith(".safetensors") for file in weights):
        raise CaptionerError(
            f"{name}: its weights are not safetensors, and pickled ones can run code; "
            "choose a model or a revision that has model.safetensors"
        )
    for key, value in _settings(config):
        is_kernel = "_implementation" in key and re.search("/|flash", str(value))
        if is_kernel or (value and key in ("quantization_config", "transformers_weights")):
            raise CaptionerError(
                f"{name}: {key} in its config.json could load code, which is never run; choose another model"
            )
    if (folder / "adapter_config.json").exists():
        raise CaptionerError(f"{name}: is an adapter for another model; merge the two, and give the result")


def _settings(config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        yield key, value
        if isinstance(value, dict):
            yield from _settings(value)
