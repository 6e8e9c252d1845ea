"""What a GPU needs, as far as a CPU and stand-ins for the CUDA calls can show it."""

import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from captioner.errors import PhotoError, UsageError
from captioner.networks.decoder import Started
from captioner.runtime.torch_runtime import TorchDecoder, TorchEncoder
from captioner.training import photos
from captioner.training.distributed import joined_processes


@pytest.fixture
def calls(monkeypatch):
    """On a machine with four GPUs."""
    made = []
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    monkeypatch.setattr(torch.cuda, "set_device", lambda number: made.append(f"set {number}"))
    monkeypatch.setattr(torch, "zeros", lambda *_, device: made.append(f"allocate {device}"))
    monkeypatch.setattr(torch.distributed, "init_process_group", lambda backend, **_: made.append(backend))
    for name in ("get_rank", "get_world_size", "destroy_process_group"):
        monkeypatch.setattr(torch.distributed, name, lambda: 0)
    return made


def as_torchrun(monkeypatch, rank, size):
    for name, value in {"WORLD_SIZE": size, "LOCAL_WORLD_SIZE": size, "LOCAL_RANK": rank}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize("name", [None, "cuda", "cuda:0"])
def test_a_torchrun_process_sets_its_gpu_first_and_touches_no_other(calls, monkeypatch, name):
    as_torchrun(monkeypatch, 2, 4)
    with joined_processes(name) as processes:
        assert processes.device == torch.device("cuda:2")
    assert calls == ["set 2", "allocate cuda:2", "nccl"]


def test_so_does_a_lone_process(calls):
    with joined_processes("cuda:3"):
        assert calls == ["set 3", "allocate cuda:3"]


def test_more_processes_than_gpus_are_refused(calls, monkeypatch):
    as_torchrun(monkeypatch, 0, 5)
    with pytest.raises(UsageError, match="5 processes need a GPU each"), joined_processes(None):
        pass
    assert not calls


def test_one_thread_at_a_time_is_on_the_device():
    occupied = threading.Lock()

    def use():
        assert occupied.acquire(blocking=False)
        time.sleep(0.002)  # lets another thread in, if it can come
        occupied.release()
        return torch.zeros(1)

    class Network(torch.nn.Module):
        device = "cpu"

        def start(self, *_):
            return Started((use(),), (), ())

        def forward(self, *given):
            return (use(), use()) if len(given) == 1 else (use(), use(), (self,))

        def __getitem__(self, _):
            return use()

    cpu, zero = torch.device("cpu"), np.zeros(1, int)
    encode, decoder = TorchEncoder(Network(), cpu), TorchDecoder(Network(), cpu)

    def caption(_):
        opening = decoder.start(*encode(zero))
        return decoder.forward(zero, opening.memory, ())[2][0][zero].tensor.item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(caption, range(12))) == [0] * 12


def test_workers_give_each_step_its_photos_however_many_they_are(boxes, monkeypatch):
    steps = [{boxes / f"0{number}.png": (step, number) for number in range(step)} for step in range(4)]
    for workers in (1, 2):
        monkeypatch.setattr(photos, "core_count", lambda count=workers: count)
        for seeds, loaded in zip(steps, photos.augmented_photos(steps, 32), strict=True):
            np.testing.assert_equal(loaded, {path: photos.augmented(path, 32, seeds[path]) for path in seeds})
    assert not np.array_equal(*(photos.augmented(boxes / "00.png", 32, (step, 0)) for step in (1, 2)))
    assert pickle.loads(pickle.dumps(photos._Steps(steps, 32))).steps == steps  # macOS and Windows spawn


def test_a_photo_that_vanishes_during_the_run_is_named(tmp_path):
    with pytest.raises(PhotoError, match=r"gone\.png: No such file"):
        list(photos.augmented_photos([{tmp_path / "gone.png": (0,)}], 32))
