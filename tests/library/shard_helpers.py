"""Shards, and a stand-in model that takes their bytes. Run as a script, it is the `captioner` command."""

import io
import os
import signal
import sys
import tarfile
import time
from pathlib import Path

from fake_captioner import FakeModel, make_caption
from PIL import Image

from captioner.cli import main
from captioner.images import load_pixels
from captioner.library import bulk, folder

CRASHES_ALWAYS, CRASHES_ONCE, WAITS = 250, 251, 252


def picture(red, format="PNG"):
    """The model captions it with its number."""
    content = io.BytesIO()
    Image.new("RGB", (8, 6), (red, 0, 0)).save(content, format)
    return content.getvalue()


def tar_bytes(members, mode="w"):
    """From names, or pairs, with a picture's number or with bytes."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode=mode) as archive:
        for name, value in members.items() if isinstance(members, dict) else members:
            data = picture(value) if isinstance(value, int) else value
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def shard(path, members, mode="w"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(tar_bytes(members, mode))


def numbered(*numbers):
    return {f"{number:03}.png": number for number in numbers}


def expected(prefix, *numbers):
    return [(f"{prefix}{number:03}.png", f"A café {number}.") for number in numbers]


def rows(file):
    import pyarrow.parquet

    return [(row["file_name"], row["text"]) for row in pyarrow.parquet.read_table(file).to_pylist()]


class ShardModel(FakeModel):
    """With a folder for its marks, some numbers make it misbehave, and it notes each process and photo."""

    threads = 1

    def __init__(self, marks=None):
        super().__init__()
        self.marks = marks and Path(marks)

    def caption(self, photo, options):
        red = int(load_pixels(photo, 4)[0, 0, 0])
        self.seen.append(red)
        if self.marks:
            self._act(red)
        others = [f"Choice {rank}." for rank in range(2, options.n_best + 1)]
        text = f"{options.prefix or 'A café'} {red}."
        return make_caption(text, red == 0, others, [i == red for i in range(256)], ["café", f"red {red}"])

    def try_batch(self, photos, options):
        return list(self.try_many(photos, options))

    def _act(self, red):
        with (self.marks / "seen").open("a") as seen:
            print(os.getppid(), red, file=seen)
        if red == CRASHES_ALWAYS or (red == CRASHES_ONCE and not (self.marks / "crashed").exists()):
            (self.marks / "crashed").touch()
            time.sleep(0.5)  # so that its earlier results have been delivered
            os.kill(os.getpid(), signal.SIGKILL)
        while red == WAITS and (self.marks / "wait").exists():
            (self.marks / "waiting").touch()
            time.sleep(0.05)


if __name__ == "__main__":
    import shard_helpers  # Ray's workers know the class by this name, and not as __main__'s

    def close_and_save(job, *arguments, close=bulk.BulkJob._close):
        close(job, *arguments)
        job._checkpoint()  # which would otherwise wait for the clock

    bulk.BulkJob._close = close_and_save
    folder.load = lambda *_, **__: shard_helpers.ShardModel(os.environ.get("MARKS"))
    sys.exit(main())
