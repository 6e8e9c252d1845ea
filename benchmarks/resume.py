"""Time the whole command on a library that is already captioned. The aim is under 3 s for 100,000 photos.

Usage: python benchmarks/resume.py [PHOTOS] [--only NAME ...]

The files are made here, so the first run of each kind finds them unknown and reads them all into the
catalogue. The second is the rerun. The photos are tiny, and no model is loaded.
"""

import argparse
import io
import os
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from measuring import CAPTIONER
from PIL import Image

from captioner.records import Record, xmp
from captioner.records.formats import render
from captioner.records.packets import Packet

TEXT = "A brown dog runs across the grass with a ball."
OUTPUTS = {"jsonl": "metadata.jsonl", "csv": "metadata.csv", "coco": "results.json", "text": "captions.txt"}
SIDECARS = {"txt": ".txt", "caption": ".caption", "xmp": ".png.xmp"}
PHOTOS_IN_A_FOLDER = 500


def timed(library: Path, count: int, *flags: str) -> str:
    environment = os.environ | {"CAPTIONER_CACHE": str(library.with_name("cache"))}
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [*CAPTIONER, "caption", ".", *flags]
    done = subprocess.run(command, cwd=library, env=environment, capture_output=True, text=True)
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if not done.stderr.startswith(f"0 captioned, {count:,} already done, 0 failed"):
        raise SystemExit(done.stderr)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return f"{seconds:6.2f} s ({cpu:5.2f} s of CPU)"


def report(library: Path, count: int, *flags: str) -> None:
    print(
        f"{' '.join(flags):26}{timed(library, count, *flags)}   {timed(library, count, *flags)}", flush=True
    )


def make_photos(library: Path, names: list[str]) -> None:
    for number, name in enumerate(names):
        content = io.BytesIO()
        Image.new("RGB", (1, 1), number).save(content, "PNG")
        (library / name).parent.mkdir(parents=True, exist_ok=True)
        (library / name).write_bytes(content.getvalue())


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("photos", type=int, nargs="?", default=100_000)
    parser.add_argument("--only", nargs="+", choices=[*OUTPUTS, *SIDECARS], default=[*OUTPUTS, *SIDECARS])
    arguments = parser.parse_args()
    count = arguments.photos
    names = [f"album {number // PHOTOS_IN_A_FOLDER}/IMG_{number:06}.png" for number in range(count)]
    packet, _ = xmp.with_caption(
        Packet(b""), TEXT, by_machine=True, replace_all=False, image_description=False
    )
    print(f"{count:,} finished photos, {os.cpu_count()} cores, warm file cache")
    print(f"{'':26}{'First seen':29}Rerun")
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "photos")
        make_photos(library, names)
        for kind in arguments.only:
            if kind in OUTPUTS:
                records = [Record(name, None, (TEXT,), confidence=0.5) for name in names]
                (library / OUTPUTS[kind]).write_bytes(render(kind, records))
                report(library, count, "--output", OUTPUTS[kind])
                continue
            sidecars = [(library / name).with_suffix(SIDECARS[kind]) for name in names]
            for sidecar in sidecars:
                sidecar.write_bytes(packet.content if kind == "xmp" else f"{TEXT}\n".encode())
            report(library, count, "--sidecar", kind)
            for sidecar in sidecars:
                sidecar.unlink()


if __name__ == "__main__":
    main()
