"""The service beside the folder command and a Python call, in one run; or its memory under load.

    python benchmarks/service.py PHOTO_FOLDER [--photos 1000] [--rounds 3] [--model M]
    python benchmarks/service.py PHOTO_FOLDER --memory 10000

On Linux. The folder's JPEGs are repeated as needed. The clients share the cores, so they are bare sockets.
"""

import argparse
import itertools
import json
import re
import resource
import socket
import statistics
import subprocess
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from measuring import CAPTIONER, seconds
from speed import folder_cost

import captioner

CLIENTS = 16
LONE_REQUESTS = 60
MEMORY_READINGS = 10


class Client:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._answers = self._socket.makefile("rb")

    def ask(self, target: bytes, body: bytes = b"") -> bytes:
        self._socket.sendall(
            b"%b HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%b" % (target, len(body), body)
        )
        status, *headers = iter(self._answers.readline, b"\r\n") if self._answers.peek() else [b"no answer"]
        if b" 200 " not in status:
            raise SystemExit(f"the service failed: {status!r}")
        return self._answers.read(int(dict(line.split(b":", 1) for line in headers)[b"content-length"]))

    def caption(self, photo: Path) -> str:
        return json.loads(self.ask(b"POST /caption", photo.read_bytes()))["text"]


def metric(port: int, name: str) -> float:
    lines = Client(port).ask(b"GET /metrics").decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith(f"{name} "))


@contextmanager
def service(model: str) -> Iterator[int]:
    command = [*CAPTIONER, "serve", "--model", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                int(found[1]) for line in process.stderr if (found := re.search(r":(\d+)/caption", line))
            )
        finally:
            process.terminate()


def under_load(port: int, photos: list[Path], count: int) -> None:
    remaining = iter(list(itertools.islice(itertools.cycle(photos), count)))
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(lambda client: list(map(client.caption, remaining)), map(Client, [port] * CLIENTS)))


def cpu_seconds(who: int) -> float:
    return sum(resource.getrusage(who)[:2])


def throughput(port: int, photos: list[Path], model: str, count: int) -> None:
    def folder(size: int) -> tuple[float, float]:
        before = cpu_seconds(resource.RUSAGE_CHILDREN)
        wall = folder_cost(photos, size, "--model", model).seconds
        return wall, cpu_seconds(resource.RUSAGE_CHILDREN) - before

    def service_and_clients() -> float:
        return metric(port, "process_cpu_seconds_total") + cpu_seconds(resource.RUSAGE_SELF)

    # The command's start is left out, as the service's is.
    wall, cpu = (whole - start for whole, start in zip(folder(count + 1), folder(1), strict=True))
    before = service_and_clients()
    served = seconds(partial(under_load, port, photos, count))
    spent = service_and_clients() - before
    print(
        f"photos/s: folder {count / wall:.1f}, service {count / served:.1f} ({wall / served:.0%}).",
        f"CPU ms a photo: folder {1000 * cpu / count:.1f},",
        f"service and clients {1000 * spent / count:.1f} ({cpu / spent:.0%})",
        flush=True,
    )


def lone_request(port: int, photos: list[Path], name: str) -> None:
    """Each on a new connection, as curl makes it."""
    model = captioner.load(name)
    if model.caption(photos[0]).text != Client(port).caption(photos[0]):
        raise SystemExit("the service's caption differs from Python's")
    pairs = [
        (seconds(partial(model.caption, photo)), seconds(lambda photo=photo: Client(port).caption(photo)))
        for photo in photos[:LONE_REQUESTS]
    ]
    call, request = (1000 * statistics.median(side) for side in zip(*pairs, strict=True))
    more = 1000 * statistics.median(second - first for first, second in pairs)
    print(f"alone, medians in ms: Python {call:.1f}, request {request:.1f}, difference {more:.1f}")


def memory(port: int, photos: list[Path], count: int) -> None:
    step = count // MEMORY_READINGS
    for done in range(step, count + 1, step):
        under_load(port, photos, step)
        print(
            f"after {done} requests: {metric(port, 'process_resident_memory_bytes') / 1e6:.1f} MB", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=1000, help="in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--memory", type=int, metavar="REQUESTS")
    parser.add_argument("--model", default="transformer")
    arguments = parser.parse_args()
    photos = sorted(arguments.folder.glob("*.jpg"))
    with service(arguments.model) as port:
        if arguments.memory:
            memory(port, photos, arguments.memory)
        else:
            lone_request(port, photos, arguments.model)
            for _ in range(arguments.rounds):
                throughput(port, photos, arguments.model, arguments.photos)


if __name__ == "__main__":
    main()
