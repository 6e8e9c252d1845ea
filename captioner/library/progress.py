"""A progress bar, where stderr is a terminal."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import NamedTuple


class Progress(NamedTuple):
    step: Callable[[], object] = lambda: None
    printing: Callable[[], AbstractContextManager[object]] = nullcontext
    """Around a write to stdout, which may be the bar's terminal too."""


@contextmanager
def progress_bar(total: int | None) -> Iterator[Progress]:
    """`total` is None where it is not known, as for shards."""
    size = _terminal_size()
    if (total is not None and total < 2) or size is None:
        yield Progress()
        return

    from tqdm.contrib.logging import tqdm_logging_redirect

    # tqdm draws nothing on a terminal that reports no size, as those of containers and job runners may.
    shape = {} if all(size) else {"ncols": 80, "nrows": 24}
    loggers = [logging.getLogger("captioner")]
    with tqdm_logging_redirect(total=total, unit="photo", smoothing=0.05, loggers=loggers, **shape) as bar:
        yield Progress(bar.update, bar.external_write_mode if sys.stdout.isatty() else nullcontext)


def _terminal_size() -> os.terminal_size | None:
    """Windows' NUL claims to be a terminal, but has no size."""
    try:
        return os.get_terminal_size(sys.stderr.fileno()) if sys.stderr.isatty() else None
    except OSError:
        return None
