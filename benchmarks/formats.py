"""What each format costs at a camera's size, beside small JPEGs, in one run.

    python benchmarks/formats.py PHOTO_FOLDER [--model M] [--only WORD ...]
    python benchmarks/formats.py DATASET --thumbnails

The second form scores the captions of a data set's val photos, and of thumbnails like a phone's.
"""

import argparse
import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from measuring import process_cost
from PIL import Image

import captioner
from captioner.datasets import read_dataset
from captioner.evaluation.metrics import KEYS, Scorer, scores_of
from captioner.evaluation.metrics.uncertainty import Measure, intervals
from captioner.images import jxl, load_pixels, video

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
from camera_files import camera_jpeg, clip, dng, encoded, fitted, heic, png

SIZE = 4032, 3024
COPIES, COPIES_OF_SLOW, SLOW_SECONDS = 48, 8, 0.05
# x265's quality at which a thumbnail moves the encoder's summary as far as an iPhone's does: cosine 0.965.
THUMBNAIL_QUALITY = 48


def camera_picture(photo: Path) -> Image.Image:
    """Grain gives its files a camera's size, on which decoding time depends."""
    grain = np.random.default_rng(0).integers(0, 12, (*SIZE[::-1], 1), np.uint8)
    return Image.fromarray(np.minimum(Image.open(photo).convert("RGB").resize(SIZE), 244) + grain)


def makers(picture: Image.Image) -> dict[tuple[str, str], Callable[[], bytes]]:
    """By title and extension."""
    preview = fitted(picture, 1616)
    found = {
        ("JPEG with a preview", "jpg"): lambda: camera_jpeg(picture, preview=preview),
        ("JPEG without", "jpg"): lambda: camera_jpeg(picture),
        ("JPEG, progressive", "jpg"): lambda: encoded(picture, quality=92, progressive=True),
        ("HEIC with a thumbnail", "heic"): lambda: heic(picture, [320], quality=THUMBNAIL_QUALITY),
        ("HEIC without", "heic"): lambda: heic(picture, quality=THUMBNAIL_QUALITY),
        ("RAW with a small preview", "dng"): lambda: dng(picture, [picture, preview]),
        ("RAW with a full-size preview", "dng"): lambda: dng(picture, [picture]),
        ("RAW with none", "dng"): lambda: dng(picture),
        ("PNG", "png"): lambda: encoded(picture, "PNG", compress_level=1),
        ("WebP", "webp"): lambda: encoded(picture, "WEBP", method=0),
        ("AVIF", "avif"): lambda: encoded(picture, "AVIF", speed=10),
        ("TIFF", "tif"): lambda: encoded(picture, "TIFF"),
        ("TIFF, LZW", "tif"): lambda: encoded(picture, "TIFF", compression="tiff_lzw"),
    }
    if jxl.is_installed():
        import pillow_jxl  # noqa: F401  (importing it registers the format)

        found["JPEG XL", "jxl"] = lambda: encoded(picture, "JXL", effort=3)
    if video.is_installed():
        found["Video, H.264 at 1080p", "mp4"] = lambda: clip([picture.resize((1920, 1080))] * 20)
    return found


def cpu_seconds(model: captioner.Captioner, files: Sequence[Path], count: int) -> float:
    """For each file, of the whole folder job: hashing, decoding, the model, the catalogue and the record."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryDirectory() as cache:
        for number, file in zip(range(count), itertools.cycle(files)):
            Path(folder, f"{number}{file.suffix}").symlink_to(file.absolute())
        # The user's own catalogue should not learn of these.
        environment, os.environ["CAPTIONER_CACHE"] = dict(os.environ), cache
        began = time.process_time()
        counts = captioner.caption_folder(folder, model=model, output=Path(folder, "metadata.jsonl"))
        spent = time.process_time() - began
        os.environ.clear()
        os.environ.update(environment)
    assert counts.captioned == count, counts
    return spent / count


def decoding_seconds(file: Path) -> float:
    began = time.process_time()
    load_pixels(file, 224)
    return time.process_time() - began


def print_speeds(photos: Sequence[Path], name: str | None = None, only: Sequence[str] = ()) -> None:
    model = captioner.load(name)
    cpu_seconds(model, photos, 8)
    print(f"{'12 megapixels':32}{'MB':>6}{'decoding, ms':>14}{'in all, ms':>12}{'small, ms':>11}{'speed':>7}")
    with tempfile.TemporaryDirectory() as folder:
        for (title, suffix), make in makers(camera_picture(photos[0])).items():
            if only and not any(word.lower() in title.lower() for word in only):
                continue
            file = Path(folder, f"photo.{suffix}")
            megabytes = file.write_bytes(make()) / 1e6
            decoding = min(decoding_seconds(file) for _ in range(2))
            count = COPIES_OF_SLOW if decoding > SLOW_SECONDS else COPIES
            # The same photo beside each format, so that neither a longer caption nor a drift favours one.
            small, cost = (cpu_seconds(model, [each], count) for each in (photos[0], file))
            figures = f"{1000 * decoding:14.0f}{1000 * cost:12.0f}{1000 * small:11.0f}{small / cost:7.0%}"
            print(f"{title:32}{megabytes:6.1f}{figures}", flush=True)


def print_memory() -> None:
    """Call it before loading a model, whose size the child would start from."""
    with tempfile.TemporaryDirectory() as folder:
        row = b"\0" + bytes(range(240)) * 200
        Path(folder, "a.png").write_bytes(png(16_000, 12_000, itertools.repeat(row, 12_000)))
        script = "import sys; from captioner.images import load_pixels; load_pixels(sys.argv[1], 224)"
        cost = process_cost(sys.executable, "-c", script, Path(folder, "a.png"))
    print(f"A process that decodes a PNG of 192 megapixels peaks at {cost.megabytes:.0f} MB")


def print_thumbnail_scores(dataset: Path, name: str | None) -> None:
    examples, model = read_dataset(dataset).split("val"), captioner.load(name)
    scorer, cider = Scorer([example.captions for example in examples]), KEYS.index("CIDEr")

    def thumbnail(path: Path) -> Image.Image:
        photo = Image.open(path).convert("RGB")
        return fitted(photo, round(240 * max(photo.size) / min(photo.size)))

    def measure(change: Callable[[Path], Path | bytes | Image.Image]) -> Measure:
        captions = model.caption_many(change(example.path) for example in examples)
        return Measure(KEYS, scorer.statistics([caption.text for caption in captions]), scores_of)

    whole = measure(lambda path: path)
    print(f"CIDEr on {len(examples)} photos: {100 * whole.values()[cider]:.1f}")
    for title, change in {
        "Uncompressed": thumbnail,
        "HEIC": lambda path: heic(thumbnail(path), quality=THUMBNAIL_QUALITY),
        "JPEG": lambda path: encoded(thumbnail(path), quality=80),
    }.items():
        small = measure(change)
        low, high = (100 * end for end in intervals(small, 0, minus=whole)[cider])
        print(f"{title} thumbnails: {100 * small.values()[cider]:.1f} (difference {low:+.1f} to {high:+.1f})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model")
    parser.add_argument("--only", nargs="+", default=(), help="words of the titles to measure")
    parser.add_argument("--thumbnails", action="store_true")
    arguments = parser.parse_args()
    if arguments.thumbnails:
        print_thumbnail_scores(arguments.folder, arguments.model)
        return
    if not arguments.only:
        print_memory()
    print_speeds(sorted(arguments.folder.glob("*.jpg")), arguments.model, arguments.only)


if __name__ == "__main__":
    main()
