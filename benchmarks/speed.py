"""Captioning speed and memory, beside the encoder alone, BLIP-base and SmolVLM, in one run.

    python benchmarks/speed.py PHOTO_FOLDER [--photos 2000] [--models M ...] [--rivals]

The folder's JPEGs are repeated as needed. `--rivals` needs the train and hub extras.
"""

import argparse
import itertools
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING

import formats
import numpy as np
from measuring import CAPTIONER, Cost, process_cost, seconds
from PIL import Image

import captioner
from captioner.images import load_pixels
from captioner.io.parallel import core_count, ordered_map
from captioner.model.checkpoint import BUNDLED, load_checkpoint
from captioner.runtime.onnx_runtime import OnnxEncoder

if TYPE_CHECKING:
    import torch

BLIP = {
    "float": "BLIP-base's architecture: float, PyTorch",
    "int8": "BLIP-base's architecture: int8, ONNX Runtime",
}
WORDS = 11  # the length of our usual caption, with its end token


def folder_cost(photos: list[Path], count: int, *flags: str) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        for number, photo in zip(range(count), itertools.cycle(photos)):
            Path(folder, f"{number}.jpg").symlink_to(photo.absolute())
        return process_cost(*CAPTIONER, "caption", folder, "--output", Path(folder, "metadata.jsonl"), *flags)


def phone_photos(photos: list[Path], folder: str) -> list[Path]:
    """12-megapixel JPEGs. Grain gives them a camera file's size, on which decoding time depends."""
    grain = np.random.default_rng(0).integers(0, 14, (3024, 4032, 1), np.uint8)
    for photo in photos:
        pixels = np.minimum(Image.open(photo).convert("RGB").resize((4032, 3024)), 242) + grain
        Image.fromarray(pixels).save(Path(folder, photo.name), quality=92)
    return sorted(Path(folder).iterdir())


def encoder_rate(photos: list[Path], model: str, count: int) -> float:
    """Pixels in memory to features, on every core, at the batch size that suits it best."""
    encoder = OnnxEncoder(load_checkpoint(model).encoder)
    pixels = np.stack([load_pixels(photo, 224) for photo in photos[:16]])

    def rate(size: int) -> float:
        work = [pixels[:size]] * (count * core_count() // size)
        encoder(work[0])
        return len(work) * size / seconds(lambda: sum(1 for _ in ordered_map(encoder, work, core_count())))

    return max(map(rate, (4, 16)))


def rivals_precision() -> "torch.dtype":
    """bfloat16 where the CPU has it. Emulated, it would slow the rivals down."""
    import torch

    from captioner.training.distributed import half_precision

    return half_precision(torch.device("cpu")) or torch.float32


def blip_rates(photos: list[Path]) -> dict[str, float]:
    """Pixels in memory to tokens, greedily. Loading the photos is not counted against it."""
    import blip
    import torch

    blip.check()
    model = blip.blip_base()
    pixels = np.stack([load_pixels(photo, 384) for photo in photos[:8]]).transpose(0, 3, 1, 2)
    pixels = pixels.astype(np.float32) / 127.5 - 1
    quantized = blip.OnnxBlip(model)

    def int8_rate(size: int) -> float:
        work = [pixels[:size]] * core_count()
        with ThreadPoolExecutor(core_count()) as pool:

            def caption() -> None:
                list(pool.map(lambda batch: list(quantized.greedy(batch, WORDS)), work))

            return len(work) * len(work[0]) / min(seconds(caption) for _ in range(3))

    int8 = max(map(int8_rate, (4, 8)))
    batch = torch.tensor(pixels).to(model.to(rivals_precision()).dtype)
    lengths = {"min_new_tokens": WORDS, "max_new_tokens": WORDS}
    floats = len(batch) / min(seconds(lambda: model.generate(batch, **lengths)) for _ in range(2))
    return {BLIP["float"]: floats, BLIP["int8"]: int8}


def smolvlm_rate(photos: list[Path]) -> float:
    from transformers import AutoModelForImageTextToText, AutoProcessor

    name = "HuggingFaceTB/SmolVLM-256M-Instruct"
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=rivals_precision())
    request = [{"type": "image"}, {"type": "text", "text": "Describe this photo in one short sentence."}]
    prompt = processor.apply_chat_template([{"role": "user", "content": request}], add_generation_prompt=True)
    images = [[Image.open(photo).convert("RGB")] for photo in photos[:4]]
    inputs = processor(text=[prompt] * len(images), images=images, return_tensors="pt").to(model.dtype)
    return len(images) / min(
        seconds(lambda: model.generate(**inputs, max_new_tokens=WORDS)) for _ in range(2)
    )


def command_rates(name: str, photos: list[Path], count: int, notes: list[str]) -> dict[str, float]:
    """Photos a second. Adds the time for one photo, and the memory, to `notes`."""
    flags = "--model", name
    singles = [process_cost(*CAPTIONER, "caption", photo, *flags).seconds for photo in photos[:6]]
    tenth, whole = (folder_cost(photos, size, *flags) for size in (count // 10, count))
    with tempfile.TemporaryDirectory() as folder:
        phone = folder_cost(phone_photos(photos[:4], folder), count // 10, *flags)
    notes.append(f"{name}: {statistics.median(singles[1:]):.2f} s for one photo, as a process")
    peaks = (f"{cost.megabytes:.0f}" for cost in (whole, tenth, phone))
    notes.append(f"{name}: peak MB on all the photos, on a tenth, and on 12 megapixels: {', '.join(peaks)}")
    return {
        f"{name}: command, {count:,} photos, start-up included": count / whole.seconds,
        f"{name}: command, {count // 10} JPEGs of 12 megapixels": count // 10 / phone.seconds,
    }


def python_rates(name: str, photos: list[Path], count: int, notes: list[str]) -> dict[str, float]:
    model = captioner.load(name)
    call = statistics.median(seconds(lambda photo=photo: model.caption(photo)) for photo in photos[:20])
    notes.append(f"{name}: {1000 * call:.0f} ms for one photo, as a call")
    many = itertools.islice(itertools.cycle(photos), count // 4)
    return {
        f"{name}: caption_many": count // 4 / seconds(lambda: list(model.caption_many(many))),
        f"{name}: encoder alone": encoder_rate(photos, name, max(count // 16, 16)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--models", nargs="*", default=BUNDLED)
    parser.add_argument("--rivals", action="store_true")
    arguments = parser.parse_args()
    photos, count = sorted(arguments.folder.glob("*.jpg")), arguments.photos

    formats.print_memory()
    rates, notes = {}, []
    for measure, name in itertools.product((command_rates, python_rates), arguments.models):
        rates |= measure(name, photos, count // 3 if name == "large" else count, notes)
    if arguments.rivals:
        rates |= blip_rates(photos)
        rates["SmolVLM-256M"] = smolvlm_rate(photos)

    blip = {kind: rates[name] for kind, name in BLIP.items() if name in rates}
    print(
        f"{core_count()} cores".ljust(60) + "photos/s" + "".join(f"{f'x {kind} BLIP':>14}" for kind in blip)
    )
    for name, rate in sorted(rates.items()):
        print(f"{name:60}{rate:8.1f}" + "".join(f"{rate / theirs:14.1f}" for theirs in blip.values()))
    print(*sorted(notes), sep="\n")
    for name in arguments.models[:1]:
        formats.print_speeds(photos, name)


if __name__ == "__main__":
    main()
