"""How much of a file from the hub is on this machine, for the page's question and its progress bar."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from captioner.model.hub import local_copy
from captioner.model.pretrained import HubFile, Pretrained


class Download(NamedTuple):
    source: Pretrained
    file: HubFile

    def is_done(self) -> bool:
        return local_copy(self.source.repository, self.source.revision, self.file.name) is not None

    def megabytes_done(self) -> float:
        if self.is_done():
            return self.file.megabytes
        from huggingface_hub.constants import HF_HUB_CACHE

        blobs = Path(HF_HUB_CACHE, f"models--{self.source.repository.replace('/', '--')}", "blobs")
        with suppress(FileNotFoundError, ValueError):  # it has just been finished, or is not yet begun
            parts = [part.stat() for part in blobs.glob(f"{self.file.sha256}*.incomplete")]
            return max(parts, key=lambda part: part.st_mtime).st_size / 1e6
        return 0
