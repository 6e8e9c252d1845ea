"""The queue of photos, and the workers that take it in batches."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import islice
from typing import NamedTuple

from fastapi import HTTPException

from captioner.decoding.options import Options, batch_size
from captioner.errors import PhotoError
from captioner.inference import Captioner
from captioner.results import Caption
from captioner.service.metrics import Metrics

Outcome = Caption | PhotoError
Answer = asyncio.Future[Outcome]


class Job(NamedTuple):
    photo: bytes
    options: Options


def busy(cause: str) -> HTTPException:
    return HTTPException(503, f"{cause}; try again shortly", {"Retry-After": "1"})


class Batcher:
    """No photo waits for company: a batch is what came while the workers were busy.

    All but `_describe` runs on the event loop, so nothing needs a lock.
    """

    def __init__(self, model: Captioner, capacity: int, metrics: Metrics) -> None:
        self.model_name = model.name
        self._model, self._capacity, self._metrics = model, capacity, metrics
        self._workers = self._idle = model.threads
        self._pool = ThreadPoolExecutor(self._workers, "captioner")
        self._waiting: dict[Answer, Job] = {}
        self._running = 0
        metrics.queued.set_function(lambda: len(self._waiting))

    @property
    def unfinished(self) -> int:
        return len(self._waiting) + self._running

    def require_room(self) -> None:
        if len(self._waiting) >= self._capacity:
            raise busy(f"the queue is full, with {self._capacity} photos")

    def submit(self, photo: bytes, options: Options) -> Answer:
        """Cancelling the answer takes the photo out of the queue."""
        self.require_room()
        answer: Answer = asyncio.get_running_loop().create_future()
        self._waiting[answer] = Job(photo, options)
        answer.add_done_callback(lambda done: self._waiting.pop(done, None))
        self._dispatch()
        return answer

    def _dispatch(self) -> None:
        while self._idle and self._waiting:
            options = next(iter(self._waiting.values())).options  # the oldest photo always goes
            alike = (answer for answer, job in self._waiting.items() if job.options == options)
            answers = list(islice(alike, self._batch_size(options)))
            photos = [self._waiting.pop(answer).photo for answer in answers]
            self._idle -= 1
            self._running += len(answers)
            self._metrics.batches.observe(len(answers))
            work = asyncio.wrap_future(self._pool.submit(self._describe, photos, options))
            work.add_done_callback(partial(self._finish, answers))

    def _batch_size(self, options: Options) -> int:
        # A worker that took more than its share would leave another with nothing to do.
        return min(batch_size(options), math.ceil(self.unfinished / self._workers))

    def _describe(self, photos: list[bytes], options: Options) -> list[Outcome]:
        outcomes = self._model.try_batch(photos, options)
        for outcome in outcomes:
            if isinstance(outcome, PhotoError):
                # Its frames form a cycle, which would keep the batch's photos until the next collection.
                outcome.__traceback__ = outcome.__cause__ = outcome.__context__ = None
        return outcomes

    def _finish(self, answers: list[Answer], work: asyncio.Future[list[Outcome]]) -> None:
        self._idle += 1
        self._running -= len(answers)
        error = work.exception()
        for place, answer in enumerate(answers):
            if answer.cancelled():
                continue
            if error:
                answer.set_exception(error)
            else:
                answer.set_result(work.result()[place])
        self._dispatch()
