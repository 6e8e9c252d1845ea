"""Write the lists of training photos that the bundled models' stages use.

    python -m recipes.subsets COCO WIDE GRAPHICS FOLDER

    five.jsonl      COCO's photos that have several captions
    varied.jsonl    those of them that are at full size, which cover every category
    plain.jsonl     WIDE's photos that have plain captions, with those and their own
    plain-1.jsonl   half of those, to go beside five.jsonl; plain-2.jsonl is the other half
    plain-3.jsonl   an eighth, to go beside varied.jsonl
    drawn.jsonl     a third of GRAPHICS, which is enough for self-critical training not to forget them

five.jsonl and varied.jsonl have COCO's val photos too.
"""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from PIL import Image

from captioner.datasets import Example, read_dataset
from captioner.training.wording import tidied

PLAIN = Path(__file__).parent / "wide" / "plain.jsonl"


def write_list(path: Path, train: Iterable[Example], val: Iterable[Example] = ()) -> None:
    with path.open("w") as file:
        for split, examples in (("train", train), ("val", val)):
            for example in examples:
                row = {"file_name": str(example.path), "text": example.captions, "split": split}
                print(json.dumps(row), file=file)


def with_plain_captions(examples: Iterable[Example]) -> list[Example]:
    plain = {row["file_name"]: row["text"] for row in map(json.loads, PLAIN.read_text().splitlines())}
    return [replace(one, captions=(*one.captions, *plain.get(one.name, ()))) for one in examples]


def is_halved(example: Example) -> bool:
    with Image.open(example.path) as photo:
        return max(photo.size) <= 320 and photo.size != (256, 256)


if __name__ == "__main__":
    coco, wide, graphics, folder = (Path(argument).absolute() for argument in sys.argv[1:])
    folder.mkdir(parents=True, exist_ok=True)
    train, val = map(read_dataset(coco).split, ("train", "val"))
    train = tidied(train)
    five = [example for example in train if len(example.captions) > 1]
    write_list(folder / "five.jsonl", five, val)
    write_list(folder / "varied.jsonl", (example for example in five if not is_halved(example)), val)
    plain = [one for one in with_plain_captions(read_dataset(wide).split("train")) if len(one.captions) > 1]
    for name, part in {"": plain, "-1": plain[::2], "-2": plain[1::2], "-3": plain[1::8]}.items():
        write_list(folder / f"plain{name}.jsonl", part)
    write_list(folder / "drawn.jsonl", read_dataset(graphics).split("train")[::3])
