"""The device, its precision, and this process's place among those that torchrun started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import distributed

from captioner.errors import UsageError
from captioner.runtime.torch_runtime import find_device

# Others wait while the first process exports, validates or embeds text, which can take long on a CPU.
PATIENCE = timedelta(hours=6)

Shared = TypeVar("Shared")


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    size: int = 1
    local_rank: int = 0
    """Among the processes on this machine."""
    local_size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()

    def total(self, *values: float) -> list[float]:
        """Each value summed over all processes."""
        sums = torch.tensor(values, dtype=torch.float32, device=self.device)
        if self.size > 1:
            distributed.all_reduce(sums)
        return sums.tolist()

    def from_leader(self, make: Callable[[], Shared]) -> Shared:
        """What `make` returns in the first process."""
        shared: list[Any] = [make() if self.leads else None]
        if self.size > 1:
            distributed.broadcast_object_list(shared)
        return shared[0]


@contextmanager
def joined_processes(device_name: str | None) -> Iterator[Processes]:
    name = device_name or ("cuda" if torch.cuda.is_available() else "cpu")
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(_claimed(name))
        return
    local_rank, local_size = int(os.environ["LOCAL_RANK"]), int(os.environ["LOCAL_WORLD_SIZE"])
    if name.partition(":")[0] == "cuda":
        if 0 < (gpus := torch.cuda.device_count()) < local_size:
            raise UsageError(
                f"{local_size} processes need a GPU each, and this machine has {gpus}; lower --nproc-per-node"
            )
        name = f"cuda:{local_rank}"
    device = _claimed(name)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size(), local_rank, local_size)
    finally:
        distributed.destroy_process_group()


def _claimed(name: str) -> torch.device:
    """The device, made current before any allocation, or the process would take memory on GPU 0 too."""
    kind, _, number = name.partition(":")
    if kind == "cuda" and number.isdecimal() and int(number) < torch.cuda.device_count():
        torch.cuda.set_device(int(number))
    return find_device(name)


def half_precision(device: torch.device) -> torch.dtype | None:
    """The 16-bit type that this device multiplies natively. Emulated, it would be slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else None


def mixed_precision(device: torch.device, wanted: bool = True) -> torch.autocast:
    kind = half_precision(device)
    return torch.autocast(device.type, kind, enabled=wanted and kind is not None)
