"""The feature cache: each photo goes through the frozen encoder once, whichever run asks for it.

The cache is a folder of shards for each encoder. A shard is written whole and never changed, so any number
of processes can add to it at once, and an interruption costs one shard.
"""

import hashlib
import logging
import os
import uuid
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from tqdm import tqdm

from captioner.errors import CaptionerError, PhotoError
from captioner.images import load_pixels
from captioner.io.files import cache_folder, require_room, write_atomically
from captioner.io.parallel import batches, core_count, ordered_map
from captioner.model.config import EncoderConfig
from captioner.runtime import Encode
from captioner.runtime.sessions import PREPARATION

# Raise this when `load_pixels` or the record below changes.
LAYOUT = 2
SHARD_PHOTOS = 256
BATCH_PHOTOS = 8
INDEX = np.dtype([("key", "<u8"), ("checksum", "<u4")])

log = logging.getLogger(__name__)


def photo_key(path: Path) -> int:
    """Changes whenever the file does."""
    try:
        status = path.stat()
        version = f"{status.st_size} {status.st_mtime_ns}"
    except OSError:
        version = "missing"
    identity = os.fsencode(f"{os.path.realpath(path)} {version}")
    return int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest())


class FeatureCache:
    def __init__(self, config: EncoderConfig, encoder_digest: str) -> None:
        self._size = config.size
        self._folder = cache_folder() / "features" / f"{encoder_digest}-{PREPARATION}-{LAYOUT}"
        self._folder.mkdir(parents=True, exist_ok=True)
        cells = config.rows * config.columns
        # A byte for each feature, between its cell's own extremes, halves the disk and the reading.
        self._record = np.dtype(
            [
                ("low", "<f4", (cells, 1)),
                ("step", "<f4", (cells, 1)),
                ("levels", "u1", (cells, config.channels)),
                ("summary", "<f4", (config.summary_width,)),
            ]
        )
        self._places: dict[int, tuple[Path, int, int]] = {}
        self.refresh()

    def __contains__(self, key: int) -> bool:
        return key in self._places

    def refresh(self) -> None:
        """See what other processes have added. A shard is its records, and then their keys and checksums."""
        for shard in sorted(self._folder.glob("*.shard")):
            count = int(shard.stem.partition("-")[0])
            if shard.stat().st_size != count * (self._record.itemsize + INDEX.itemsize):
                shard.unlink(missing_ok=True)
                continue
            index = np.fromfile(shard, INDEX, offset=count * self._record.itemsize).tolist()
            self._places.update((key, (shard, row, checksum)) for row, (key, checksum) in enumerate(index))

    def missing(self, paths: Iterable[Path]) -> list[Path]:
        """The photos still to be encoded, after a check that the disk can take them."""
        wanted = [path for path in dict.fromkeys(paths) if photo_key(path) not in self]
        require_room(self._folder, len(wanted) * self._record.itemsize, f"encoding {len(wanted):,} photos")
        return wanted

    def add(self, paths: Sequence[Path], encode: Encode, workers: int, show_progress: bool = True) -> None:
        """Encode and store the photos. An unreadable photo is reported and left out."""
        encoded = ordered_map(
            lambda batch: self._encode(batch, encode), batches(paths, BATCH_PHOTOS), workers
        )
        hidden = None if show_progress else True
        with tqdm(total=len(paths), desc="Features", unit="photo", disable=hidden) as progress:
            for parts in batches(encoded, SHARD_PHOTOS // BATCH_PHOTOS):
                keys = [key for keys, _ in parts for key in keys]
                records = [record.tobytes() for _, records in parts for record in records]
                index = np.array(list(zip(keys, map(zlib.crc32, records), strict=True)), INDEX)
                if keys:
                    content = b"".join([*records, index.tobytes()])
                    write_atomically(self._folder / f"{len(keys)}-{uuid.uuid4().hex}.shard", content)
                progress.update(min(SHARD_PHOTOS, len(paths) - progress.n))
        self.refresh()

    def read(self, keys: Sequence[int], kept: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Cells (B, N, C) and summaries (B, S). `kept` (B, n) picks each photo's cells."""
        cells, summaries = [], []
        for index, key in enumerate(keys):
            record = self._stored(key)
            chosen = slice(None) if kept is None else kept[index]
            cells.append(record["levels"][chosen] * record["step"][chosen] + record["low"][chosen])
            summaries.append(np.array(record["summary"]))
        return np.stack(cells), np.stack(summaries)

    def overviews(self, keys: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
        """Each photo's mean cell (B, C), and its summary (B, S)."""
        return _overviews(map(self.read, batches(keys, BATCH_PHOTOS)))

    def _stored(self, key: int) -> np.ndarray:
        shard, row, checksum = self._places[key]
        with shard.open("rb", buffering=0) as file:
            file.seek(row * self._record.itemsize)
            content = file.read(self._record.itemsize)
        if zlib.crc32(content) != checksum:
            raise CaptionerError(f"{shard} is damaged: a checksum is wrong. Delete it and run this again")
        return np.frombuffer(content, self._record)[0]

    def _encode(self, paths: Sequence[Path], encode: Encode) -> tuple[list[int], np.ndarray]:
        keys, photos = [], []
        for path in paths:
            key = photo_key(path)
            try:
                pixels = load_pixels(path, self._size)
            except PhotoError as error:
                log.warning("Left out %s", error)
                continue
            keys.append(key)
            photos.append(pixels)
        records = np.zeros(len(keys), self._record)
        if keys:
            cells, records["summary"] = encode(np.stack(photos))
            low = records["low"] = cells.min(2, keepdims=True)
            step = records["step"] = np.maximum(cells.max(2, keepdims=True) - low, 1e-12) / 255
            records["levels"] = np.rint((cells - low) / step)
        return keys, records


@dataclass(frozen=True, eq=False)
class CachedFeatures:
    """The cache, by a run's paths."""

    cache: FeatureCache
    keys: dict[Path, int]
    """Taken once, so that a photo which is touched during the run is still found."""

    def read(self, paths: Sequence[Path], kept: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        return self.cache.read([self.keys[path] for path in paths], kept)

    def overviews(self, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        return self.cache.overviews([self.keys[path] for path in paths])


@dataclass(frozen=True, eq=False)
class FreshFeatures:
    """The same with nothing stored, for an encoder that training changes."""

    encode: Encode
    size: int

    def read(self, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        photos = ordered_map(lambda path: load_pixels(path, self.size), paths, core_count())
        encoded = (self.encode(np.stack(batch)) for batch in batches(photos, BATCH_PHOTOS))
        cells, summaries = zip(*encoded, strict=True)
        return np.concatenate(cells), np.concatenate(summaries)

    def overviews(self, paths: Sequence[Path]) -> tuple[np.ndarray, np.ndarray]:
        return _overviews(ordered_map(self.read, batches(paths, BATCH_PHOTOS), core_count()))


def _overviews(read: Iterable[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    means, summaries = zip(*((cells.mean(1), summary) for cells, summary in read), strict=True)
    return np.concatenate(means), np.concatenate(summaries)
