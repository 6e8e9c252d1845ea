"""Write the parts of the COCO subset that the bundled models end on.

    python recipes/subsets.py COCO FOLDER

Most of the subset's training photos are at half size, and all of those show one of COCO's categories 1 to 19:
people, vehicles, street fixtures, birds and pets. `varied.jsonl` lists the other photos, with the val photos.
`scarce.tsv` holds the captions without photos that name none of the 19. `five.jsonl` lists the photos that
have several captions, which make the steadiest rewards.
"""

import json
import sys
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from captioner.datasets import Example, read_dataset
from captioner.evaluation.metrics.tokenizer import tokenize
from captioner.evaluation.objects import ObjectNames
from captioner.training.text_only import read_caption_groups

COMMON = {
    *("person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat"),
    *("traffic light", "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse"),
}


def write_list(path: Path, train: Iterable[Example], val: Iterable[Example]) -> None:
    with path.open("w") as file:
        for split, examples in (("train", train), ("val", val)):
            for example in examples:
                row = {"file_name": str(example.path), "text": example.captions, "split": split}
                print(json.dumps(row), file=file)


def is_halved(example: Example) -> bool:
    with Image.open(example.path) as photo:
        return max(photo.size) <= 320 and photo.size != (256, 256)


def write_scarce(coco: Path, path: Path) -> None:
    names = ObjectNames()
    with path.open("w", encoding="utf-8") as file:
        for number, group in enumerate(read_caption_groups(coco / "annotations/captions_without_photos.tsv")):
            if not COMMON & {
                mention.category for text in group for mention in names.mentions(tokenize(text))
            }:
                file.writelines(f"{number}\t{text}\n" for text in group)


if __name__ == "__main__":
    coco, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    train, val = map(read_dataset(coco).split, ("train", "val"))
    write_list(folder / "varied.jsonl", (example for example in train if not is_halved(example)), val)
    write_list(folder / "five.jsonl", (example for example in train if len(example.captions) > 2), val)
    write_scarce(coco, folder / "scarce.tsv")
