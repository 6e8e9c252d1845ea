"""Timing a function, and timing a whole process along with its peak memory."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

CAPTIONER = (sys.executable, "-m", "captioner")


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def seconds(function: Callable[[], object]) -> float:
    began = time.perf_counter()
    function()
    return time.perf_counter() - began


def process_cost(*command: object) -> Cost:
    """On Linux. A child's peak starts from its parent's size, so call this before loading any model."""
    began = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e6)
