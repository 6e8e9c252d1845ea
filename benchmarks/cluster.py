"""`--ray` beside the plain command, on Linux.

python benchmarks/cluster.py speed FOLDER --photos 5000    # the same photos on the same cores
python benchmarks/cluster.py memory --photos 50000         # the driver's peak, and with ten times as many
"""

import argparse
import io
import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import psutil
from measuring import CAPTIONER

PHOTOS_IN_A_SHARD = 1000


def cost(*command: object) -> tuple[float, float]:
    """Seconds, and core-seconds. Ray's workers are not the command's children, so they are watched."""
    began, used = time.perf_counter(), {}
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while True:
        with suppress(psutil.NoSuchProcess):
            for each in (process, *process.children(recursive=True)):
                used[each.pid] = sum(each.cpu_times()[:2])
        with suppress(psutil.TimeoutExpired):
            if process.wait(0.25):
                raise SystemExit(f"failed: {' '.join(map(str, command))}")
            return time.perf_counter() - began, sum(used.values())


def speed(folder: Path, count: int, scratch: Path) -> None:
    import pyarrow.parquet

    (photos := scratch / "photos").mkdir()
    (shards := scratch / "shards").mkdir()
    for number, photo in enumerate(islice(cycle(sorted(folder.rglob("*.jpg"))), count)):
        (photos / f"{number:07}.jpg").symlink_to(photo.resolve())
    links = sorted(photos.iterdir())
    for start in range(0, count, PHOTOS_IN_A_SHARD):
        with tarfile.open(shards / f"{start:07}.tar", "w", dereference=True) as archive:
            for link in links[start : start + PHOTOS_IN_A_SHARD]:
                archive.add(link, link.name)
    cost(*CAPTIONER, "caption", links[0])  # prepares the model, which happens once
    plain = cost(*CAPTIONER, "caption", photos, "--output", scratch / "plain.jsonl")
    ray = cost(*CAPTIONER, "caption", shards, "--output", scratch / "ray.parquet", "--ray")
    for name, (seconds, used) in (("folder to jsonl", plain), ("shards to parquet, --ray", ray)):
        print(f"{name}: {count / seconds:.1f} photos/s, {count / used:.1f} a core-second, with start-up")
    print(f"--ray reaches {plain[0] / ray[0]:.0%} of the speed, and {plain[1] / ray[1]:.0%} by core-seconds")
    print(f"100 million photos at that rate: {1e8 / count * ray[1] / 3600:,.0f} core-hours")
    lines = map(json.loads, (scratch / "plain.jsonl").read_text().splitlines())
    rows = pyarrow.parquet.read_table(scratch / "ray.parquet").to_pylist()
    wanted = {line["file_name"]: line["text"] for line in lines}
    same = sum(wanted.pop(row["file_name"].partition("/")[2], None) == row["text"] for row in rows)
    size = (scratch / "ray.parquet").stat().st_size
    print(f"{len(rows):,} rows of {size / len(rows):.0f} bytes, {same:,} with the plain command's caption")


class StandIn:
    """It looks at nothing, so that half a million photos take a minute. The driver never runs a model."""

    digest, has_attention, threads = "stand-in", False, 1

    def try_batch(self, photos: list[bytes], options: object) -> list[object]:
        from captioner import Caption

        texts = (f"A dog runs on the grass beside a fence, number {photo.decode()}." for photo in photos)
        return [Caption(text, [], [], 0.5, False, None, None) for text in texts]


def drive(shards: str, output: str) -> None:
    from captioner.library import folder

    folder.load = lambda *_, **__: StandIn()
    counts = folder.caption_folder(shards, output=output, ray=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
    print(f"{counts}: the driver peaked at {peak:.0f} MB")


def memory(count: int, scratch: Path) -> None:
    with tarfile.open(scratch / "one.tar", "w") as archive:
        for number in range(PHOTOS_IN_A_SHARD):
            member = tarfile.TarInfo(f"{number:07}.jpg")
            member.size = 4
            archive.addfile(member, io.BytesIO(b"%04d" % number))
    paths = [str(Path(__file__).resolve().parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    for photos in (count, 10 * count):
        (shards := scratch / str(photos)).mkdir()
        for number in range(photos // PHOTOS_IN_A_SHARD):
            (shards / f"{number:05}.tar").hardlink_to(scratch / "one.tar")
        program = "import sys, cluster; cluster.drive(*sys.argv[1:])"
        command = [sys.executable, "-c", program, shards, f"{shards}.parquet"]
        subprocess.run(command, env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)}, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["speed", "memory"])
    parser.add_argument("folder", type=Path, nargs="?", help="JPEGs, which are repeated if there are too few")
    parser.add_argument("--photos", type=int, default=5000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.what == "memory":
            memory(arguments.photos, Path(scratch))
        elif arguments.folder:
            speed(arguments.folder, arguments.photos, Path(scratch))
        else:
            parser.error("speed needs a folder of photos")


if __name__ == "__main__":
    main()
