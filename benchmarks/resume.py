"""Time the whole command on a library that is already captioned. The aim is under 10 s for 100,000 photos.

Usage: python benchmarks/resume.py [PHOTOS]

The photos are empty files, so opening even one of them would fail the run.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from captioner.library.formats import render
from captioner.library.xmp import with_caption
from captioner.results import Caption

TEXT = "A brown dog runs across the grass with a ball."
OUTPUTS = {"jsonl": "metadata.jsonl", "csv": "metadata.csv", "coco": "results.json", "text": "captions.txt"}
PHOTOS_IN_A_FOLDER = 500


def rerun(library: Path, count: int, flag: str, value: str) -> None:
    command = [sys.executable, "-m", "captioner", "caption", ".", flag, value]
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    done = subprocess.run(command, cwd=library, capture_output=True, text=True, check=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if not done.stderr.startswith(f"0 captioned, {count:,} already done"):
        sys.exit(done.stderr)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{flag + ' ' + value:28}{seconds:6.2f} s ({cpu:.2f} s of CPU)")


def main() -> None:
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
    names = [f"album {number // PHOTOS_IN_A_FOLDER}/IMG_{number:06}.jpg" for number in range(count)]
    caption = Caption(TEXT, [], [], 0.5, False, None, np.zeros(1))
    xmp = with_caption(b"", TEXT, overwrite=False)
    print(f"Rerunning on {count:,} finished photos, {os.cpu_count()} cores, warm file cache")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder)
        for name in names[::PHOTOS_IN_A_FOLDER]:
            (library / name).parent.mkdir()
        for name in names:
            (library / name).touch()
        for format, output in OUTPUTS.items():
            (library / output).write_bytes(render(format, [(name, caption) for name in names]))
            rerun(library, count, "--output", output)
        for name in names:
            (library / name).with_suffix(".txt").write_text(f"{TEXT}\n")
        rerun(library, count, "--sidecar", "txt")
        for name in names:
            (library / f"{name}.xmp").write_bytes(xmp)
        rerun(library, count, "--sidecar", "xmp")


if __name__ == "__main__":
    main()
