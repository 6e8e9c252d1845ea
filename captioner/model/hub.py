"""Finding a pretrained encoder's weights. This is the only code that uses the network."""

import logging
import os
from pathlib import Path

from captioner.errors import CaptionerError
from captioner.io.files import cache_folder

WEIGHTS = "model.safetensors"

log = logging.getLogger(__name__)


def hub_file(repository: str, revision: str | None, name: str = WEIGHTS) -> Path:
    """A copy that the user placed in our cache, else the hub client's cached copy, else a download."""
    placed = cache_folder() / "encoders" / repository.replace("/", "--") / name
    if placed.is_file():
        return placed

    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cached = try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return Path(cached)
    log.info("Downloading %s of %s. This happens once.", name, repository)
    # The client would print a line for each of its retries, ahead of our own message.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        return Path(hf_hub_download(repository, name, revision=revision, token=False))
    except Exception as error:  # the client's errors, and its HTTP library's, share no base class
        address = f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{name}"
        raise CaptionerError(
            f"could not download the encoder {repository} ({type(error).__name__}). "
            f"Get {address} and save it as {placed}"
        ) from error
