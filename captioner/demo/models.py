"""The models that the page offers. Each is loaded when it is first wanted, and downloaded only if asked."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future, wait
from functools import cache
from typing import Any, Literal, NamedTuple

from captioner.demo.downloads import Download
from captioner.errors import CaptionerError, UsageError
from captioner.inference import Captioner, load
from captioner.library.search.ranking import Ranker, text_tower_of
from captioner.model.checkpoint import BUNDLED, load_checkpoint
from captioner.model.pretrained import find_pretrained
from captioner.model.snapshots import is_hub_name

Part = Literal["captions", "search"]

COMPARED = ("transformer", "lstm")
"""Not every bundled model: `large` needs a download of its own."""
WAIT_SECONDS = 0.4  # between reports of progress


class NotLoadedError(CaptionerError):
    def __init__(self, name: str, part: Part) -> None:
        super().__init__(f"{name} is not loaded yet")
        self.name, self.part = name, part


class Models:
    """Threads may share it. Only `names` can be loaded, so a visitor cannot name a folder."""

    def __init__(self, first: Captioner, device: str = "cpu", others: Sequence[str] = BUNDLED) -> None:
        self.first, self.device = first, device
        self.names = list(dict.fromkeys([first.name, *others]))
        self._lock = threading.Lock()
        self._jobs: dict[tuple[str, Part], Future[Any]] = {(first.name, "captions"): Future()}
        self._jobs[first.name, "captions"].set_result(first)

    def captioner(self, name: str) -> Captioner:
        return self._loaded(name, "captions")

    def ranker(self, name: str) -> Ranker:
        return self._loaded(name, "search")

    def prepare(self, name: str, part: Part, may_download: bool) -> dict[str, Any]:
        """Start loading if need be, and say how far it has come. After an error it can be tried again."""
        key = self._key(name, part)
        downloads = self.downloads(name, part)
        with self._lock:
            if key not in self._jobs:
                missing = sum(one.file.megabytes for one in downloads if not one.is_done())
                if missing and not may_download:
                    return {"state": "ask", "megabytes": missing}
                self._jobs[key] = Future()
                # Not a pool's thread, for which Ctrl-C would wait until the download's end.
                threading.Thread(target=self._load, args=(*key, self._jobs[key]), daemon=True).start()
            job = self._jobs[key]
        if wait([job], WAIT_SECONDS).not_done:
            done = sum(one.megabytes_done() for one in downloads)
            return {
                "state": "loading",
                "done": done,
                "megabytes": sum(one.file.megabytes for one in downloads),
            }
        if error := job.exception():
            self._jobs.pop(key, None)
            raise error
        return {"state": "ready"}

    def open(self, name: str, part: Part) -> Captioner | Ranker:
        if part == "captions":
            return load(name, self.device)
        ranker = Ranker(name)
        ranker.read("a photo")  # loads its text encoder
        return ranker

    def downloads(self, name: str, part: Part) -> list[Download]:
        return _encoder_of(name).downloads.get(part, [])

    def input_size(self, name: str) -> int | None:
        return _encoder_of(name).input_size

    def _key(self, name: str, part: Part) -> tuple[str, Part]:
        if name not in self.names:
            raise UsageError(f"this server has no model {name}; choose one of {', '.join(self.names)}")
        return name, part

    def _loaded(self, name: str, part: Part) -> Any:
        job = self._jobs.get(self._key(name, part))
        if not (job and job.done()) or job.exception():
            raise NotLoadedError(name, part)
        return job.result()

    def _load(self, name: str, part: Part, job: Future[Any]) -> None:
        try:
            job.set_result(self.open(name, part))
        except Exception as error:
            job.set_exception(error)


class _Encoder(NamedTuple):
    input_size: int | None
    downloads: dict[Part, list[Download]]


@cache
def _encoder_of(name: str) -> _Encoder:
    if is_hub_name(name):  # someone else's captioner, which was loaded before the server started
        return _Encoder(None, {})
    checkpoint = load_checkpoint(name)
    config = checkpoint.encoder.config
    downloads: dict[Part, list[Download]] = {}
    if source := find_pretrained(config.repository or ""):
        downloads["captions"] = [Download(source, source.weights)]
    if source := text_tower_of(checkpoint.encoder):
        downloads["search"] = [Download(source, source.text.tokenizer), Download(source, source.text.weights)]
    return _Encoder(config.size, downloads)
