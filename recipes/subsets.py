"""Write the lists of training photos that the bundled models' stages use.

    python -m recipes.subsets COCO WIDE GRAPHICS FOLDER

    five.jsonl     COCO's photos that have several captions, which make the steadiest rewards
    varied.jsonl   those of them that are at full size, which cover every category
    mix-N.jsonl    for self-critical training: five.jsonl and another sixth of WIDE and GRAPHICS

Each list has COCO's val photos too.
"""

import json
import sys
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

from PIL import Image

from captioner.datasets import Example, read_dataset
from captioner.training.wording import tidied

MIXES = 2


def write_list(path: Path, train: Iterable[Example], val: Iterable[Example] = ()) -> None:
    with path.open("w") as file:
        for split, examples in (("train", train), ("val", val)):
            for example in examples:
                row = {"file_name": str(example.path), "text": example.captions, "split": split}
                print(json.dumps(row), file=file)


def is_halved(example: Example) -> bool:
    with Image.open(example.path) as photo:
        return max(photo.size) <= 320 and photo.size != (256, 256)


if __name__ == "__main__":
    coco, wide, graphics, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    train, val = map(read_dataset(coco).split, ("train", "val"))
    five = [example for example in tidied(train) if len(example.captions) > 1]
    write_list(folder / "five.jsonl", five, val)
    write_list(folder / "varied.jsonl", (example for example in five if not is_halved(example)), val)
    others = [read_dataset(source).split("train") for source in (wide, graphics)]
    for mix in range(MIXES):
        write_list(folder / f"mix-{mix + 1}.jsonl", chain(five, *(own[mix::6] for own in others)), val)
