"""Captioning speed and memory, beside the encoder alone, BLIP-base and SmolVLM, in one run.

    python benchmarks/speed.py PHOTO_FOLDER [--photos 2000] [--rivals]

The folder's JPEGs are repeated as needed. `--rivals` needs the train extra and transformers.
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from measuring import CAPTIONER, Cost, process_cost, seconds
from PIL import Image

import captioner
from captioner.images import load_pixels
from captioner.io.parallel import core_count, ordered_map
from captioner.model.checkpoint import load_checkpoint
from captioner.runtime.onnx_runtime import OnnxEncoder

if TYPE_CHECKING:
    import torch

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


def encoder_rate(photos: list[Path]) -> float:
    """Pixels in memory to features, on every core, at the batch size that suits it best."""
    encoder = OnnxEncoder(load_checkpoint("transformer").encoder)
    pixels = np.stack([load_pixels(photo, 224) for photo in photos[:16]])

    def rate(size: int) -> float:
        work = [pixels[:size]] * (128 * core_count() // size)
        encoder(work[0])
        return len(work) * size / seconds(lambda: sum(1 for _ in ordered_map(encoder, work, core_count())))

    return max(map(rate, (4, 8, 16)))


def rivals_precision() -> "torch.dtype":
    """bfloat16 where the CPU has it. Emulated, it would slow the rivals down."""
    import torch

    from captioner.training.distributed import half_precision

    return half_precision(torch.device("cpu")) or torch.float32


def blip_rate(photos: list[Path]) -> float:
    import torch
    from transformers import BlipConfig, BlipForConditionalGeneration

    config = BlipConfig(text_config={"num_attention_heads": 12})
    model = BlipForConditionalGeneration(config).to(rivals_precision()).eval()
    pixels = np.stack([load_pixels(photo, 384) for photo in photos[:8]])
    batch = (torch.tensor(pixels).permute(0, 3, 1, 2) / 127.5 - 1).to(model.dtype)

    def caption() -> None:
        model.generate(batch, min_new_tokens=WORDS, max_new_tokens=WORDS)

    return len(batch) / min(seconds(caption) for _ in range(2))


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--rivals", action="store_true")
    arguments = parser.parse_args()
    photos, count = sorted(arguments.folder.glob("*.jpg")), arguments.photos

    for name in ("lstm", "transformer"):  # prepares the models
        process_cost(*CAPTIONER, "caption", photos[0], "--model", name)
    single = statistics.median(process_cost(*CAPTIONER, "caption", photo).seconds for photo in photos[:5])
    tenth, whole = folder_cost(photos, count // 10), folder_cost(photos, count)
    lstm = folder_cost(photos, count, "--model", "lstm")
    with tempfile.TemporaryDirectory() as folder:
        large = phone_photos(photos[:4], folder)
        size, phone = large[0].stat().st_size / 1e6, folder_cost(large, count // 10)

    encoder = encoder_rate(photos)
    model = captioner.load()
    call = statistics.median(seconds(lambda photo=photo: model.caption(photo)) for photo in photos[:50])
    many = itertools.islice(itertools.cycle(photos), count // 2)
    ours = count / whole.seconds
    rates = {
        f"command, {count:,} photos, start-up included": ours,
        "the same with lstm": count / lstm.seconds,
        "Python, caption_many": count // 2 / seconds(lambda: list(model.caption_many(many))),
        f"command, 12-megapixel JPEGs of {size:.1f} MB": count // 10 / phone.seconds,
        "encoder alone": encoder,
    }
    if arguments.rivals:
        rates["BLIP-base's architecture, random weights"] = blip_rate(photos)
        rates["SmolVLM-256M"] = smolvlm_rate(photos)

    print(f"{core_count()} cores{'photos/s':>51}  command / this")
    for name, rate in rates.items():
        print(f"{name:50}{rate:8.1f}{ours / rate:10.2f}")
    print(f"One photo: {single:.2f} s as a process, {1000 * call:.0f} ms as a call")
    print(f"Peak memory: {whole.megabytes:.0f} MB, and {tenth.megabytes:.0f} MB on a tenth of the photos")
    print(f"Peak memory on 12-megapixel JPEGs: {phone.megabytes:.0f} MB")


if __name__ == "__main__":
    main()
