"""Running a model's work on Ray Data. Workers read the photos themselves, and only captions travel."""

import logging
import pickle
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any, TypeVar

from captioner.decoding.options import Options
from captioner.errors import CaptionerError, PhotoError
from captioner.inference import Captioner
from captioner.io.parallel import batches
from captioner.io.urls import cause_of
from captioner.library.ray_instance import connected
from captioner.results import Caption

Piece = TypeVar("Piece")
Result = TypeVar("Result")

PHOTOS_IN_A_PIECE = 64
RETRIES = 3
"""A photo that crashes its worker would crash every one that tried it."""
LOST = f"its Ray worker died {RETRIES + 1} times; run the same command again"
# Ray Data keeps a little about every block until its data set ends, so a long job is a series of them.
_PIECES_IN_A_ROUND = 64  # for each core
_RESULTS_IN_A_BLOCK = 64


class Cluster:
    """A model on each of the cluster's cores. For a folder job, it stands in for the model."""

    def __init__(self, address: str, model: Captioner, options: Options, held: ExitStack) -> None:
        self.digest, self.has_attention = model.digest, model.has_attention
        model.try_batch([], options)  # options that it cannot follow are refused here, as on one machine
        self._model = pickle.dumps(model)
        self._ray = held.enter_context(connected(address))
        trial = self._ray.remote(max_retries=RETRIES)(_try_model).remote(self._model)
        self._data = _ray_data(held)
        try:
            self._ray.get(trial)
        except self._ray.exceptions.RayError as error:
            cause = cause_of(getattr(error, "cause", None) or error)
            raise CaptionerError(
                f"a Ray worker cannot load the model ({cause:.300}); every node needs this version of"
                " captioner, and a model folder at the same path"
            ) from None

    @property
    def cores(self) -> int:
        """It changes as nodes join and leave."""
        return max(1, int(self._ray.cluster_resources().get("CPU", 0)))

    def run(
        self, work: Callable[[Captioner, Piece], Iterable[Result]], pieces: Iterable[Piece]
    ) -> Iterator[tuple[int, list[Result] | None]]:
        """Results as they come, each lot with its piece's number. Every piece ends with a None, even if lost.

        Ray starts a dead worker's piece again, and drops the lots that it has delivered already.
        """
        remaining, first = enumerate(pieces), 0
        while chosen := next(batches(remaining, _PIECES_IN_A_ROUND * self.cores), None):
            rows = [{"number": number, "piece": pickle.dumps(piece)} for number, piece in chosen]
            unfinished = set(range(first, first := first + len(rows)))
            with (
                warnings.catch_warnings()
            ):  # Ray 2.64 is to drop this limit on retries, and the extra ends there
                warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
                dataset = self._data.from_items(rows, override_num_blocks=len(rows)).map_batches(
                    partial(_work, work, self._model), batch_size=None, num_cpus=1, max_retries=RETRIES
                )
            for block in dataset.iter_batches(batch_size=None, prefetch_batches=0, batch_format="pyarrow"):
                for row in block.to_pylist():
                    results = pickle.loads(row["results"])
                    if isinstance(results, CaptionerError):
                        raise results
                    if results is None:
                        unfinished.discard(row["number"])
                    yield row["number"], results
            yield from ((number, None) for number in sorted(unfinished))

    def try_many(self, photos: Iterable[str], options: Options) -> Iterator[Caption | PhotoError]:
        """As a model's, and so in order."""
        sent: dict[int, list[str]] = {}
        received: dict[int, list[Caption | PhotoError]] = {}
        ended, turn = set(), 0

        def pieces() -> Iterator[list[str]]:
            for number, paths in enumerate(batches(photos, PHOTOS_IN_A_PIECE)):
                sent[number], received[number] = paths, []
                yield paths

        for number, outcomes in self.run(partial(_caption_paths, options=options), pieces()):
            if outcomes is None:
                ended.add(number)
            else:
                received[number] += outcomes
            while turn in ended:
                paths, outcomes = sent.pop(turn), received.pop(turn)
                yield from outcomes
                yield from (PhotoError(path, LOST) for path in paths[len(outcomes) :])
                ended.remove(turn)
                turn += 1


def _ray_data(held: ExitStack) -> Any:
    import ray.data

    context = ray.data.DataContext.get_current().copy()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.target_max_block_size = 1  # each lot of results leaves its worker at once
    context.max_errored_blocks = -1  # the other pieces go on, and the lost one is reported
    held.enter_context(ray.data.DataContext.current(context))
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":  # its advice and tracebacks stay in Ray's own log files
            held.callback(handler.setLevel, handler.level)
            handler.setLevel(logging.CRITICAL)
    return ray.data


def _try_model(model: bytes) -> None:
    pickle.loads(model)


def _work(work: Callable[[Captioner, Any], Iterable[Any]], model: bytes, batch: Any) -> Iterator[Any]:
    """A worker's process loads the model once, however often it is unpickled."""
    for number, piece in zip(batch["number"], batch["piece"], strict=True):
        last = None
        try:
            for results in batches(work(pickle.loads(model), pickle.loads(piece)), _RESULTS_IN_A_BLOCK):
                yield {"number": [number], "results": [pickle.dumps(results)]}
        except Exception as error:  # trying again would meet the same fault, so the driver stops and says it
            last = CaptionerError(f"a Ray worker failed: {cause_of(error)}")
        yield {"number": [number], "results": [pickle.dumps(last)]}


def _caption_paths(model: Captioner, paths: list[str], options: Options) -> Iterator[Caption | PhotoError]:
    return model.try_many(paths, options)
