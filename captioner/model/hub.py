"""Pretrained weights from the Hugging Face hub."""

import hashlib
import logging
import os
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.io.files import cache_folder
from captioner.model.pretrained import PRETRAINED

WEIGHTS = "model.safetensors"

log = logging.getLogger(__name__)


def hub_file(repository: str, revision: str | None, name: str = WEIGHTS, sha256: str = "") -> Path:
    """The copy on this machine, or else a download.

    Its checksum is tested each time, which is only when a graph is prepared from it.
    """
    size = ""
    for pinned in PRETRAINED:
        for file in (pinned.weights, pinned.text.weights, pinned.text.tokenizer):
            if (pinned.repository, pinned.revision, file.name) == (repository, revision, name):
                sha256, size = file.sha256, f" ({file.megabytes} MB)"
    path = local_copy(repository, revision, name) or _downloaded(repository, revision, name, size)
    if sha256 and sha256_of(path) != sha256:
        raise CaptionerError(
            f"{path.resolve()} is damaged: its checksum is not that of {repository}. Delete it and try again"
        )
    return path


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def local_copy(repository: str, revision: str | None, name: str) -> Path | None:
    """One that the user placed in our cache, else the hub client's. No request is made."""
    if (placed := _placed(repository, name)).is_file():
        return placed
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")  # the client reads this as it is imported
    from huggingface_hub import try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=revision)
    return Path(cached) if isinstance(cached, str) else None


def _placed(repository: str, name: str) -> Path:
    return cache_folder() / "encoders" / repository.replace("/", "--") / name


def _downloaded(repository: str, revision: str | None, name: str, size: str) -> Path:
    from huggingface_hub import hf_hub_download

    log.info("Downloading %s of %s%s. This happens once.", name, repository, size)
    # The client would print a line for each of its retries, ahead of our own message.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except Exception as error:  # the client's errors, and its HTTP library's, share no base class
        address = f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{name}"
        response = getattr(error, "response", None) or getattr(error.__cause__, "response", None)
        cause = type(error).__name__ if response is None else f"HTTP status {response.status_code}"
        raise CaptionerError(
            f"could not download the encoder {repository} ({cause}). "
            f"Get {address} and save it as {_placed(repository, name)}"
        ) from error
