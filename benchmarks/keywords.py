"""Whether a photo's keywords hold the thing that it shows, and what they cost.

    python benchmarks/keywords.py THINGS --split test --model transformer

THINGS, and what counts as holding a name, are as in naming.py. With --sheets, it also draws contact sheets
of keywords, to be read for how many are true, from photos spread evenly over THINGS and the --also folders.
"""

import argparse
import textwrap
import time
from collections.abc import Sequence
from pathlib import Path
from unittest.mock import patch

import numpy as np
from naming import holds, read_things
from PIL import Image, ImageDraw, ImageFont, ImageOps

import captioner
from captioner.images import open_photo
from captioner.io.parallel import batches
from captioner.model.keywords import keywords

SHEET_PHOTOS, COLUMNS, ROWS, WIDTH, HEIGHT, TEXT_HEIGHT = 100, 5, 4, 300, 220, 66


def draw_sheets(paths: Sequence[Path], model: captioner.Captioner, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    font, described = ImageFont.load_default(14), list(zip(paths, model.caption_many(paths), strict=True))
    for number, batch in enumerate(batches(described, COLUMNS * ROWS), 1):
        sheet = Image.new("RGB", (COLUMNS * WIDTH, ROWS * (HEIGHT + TEXT_HEIGHT)), "white")
        for place, (path, caption) in enumerate(batch):
            left, top = place % COLUMNS * WIDTH, place // COLUMNS * (HEIGHT + TEXT_HEIGHT)
            sheet.paste(ImageOps.contain(open_photo(path, WIDTH), (WIDTH - 6, HEIGHT)), (left, top))
            text = textwrap.fill(", ".join(caption.keywords), 43)
            ImageDraw.Draw(sheet).text((left, top + HEIGHT), text, "black", font, spacing=1)
        sheet.save(folder / f"{number}.jpg", quality=90)
        print(f"{number}.jpg: {sum(len(caption.keywords) for _, caption in batch)} keywords")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("things", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--model")
    parser.add_argument("--sheets", type=Path, metavar="FOLDER")
    parser.add_argument(
        "--also", type=Path, nargs="*", default=[], metavar="DATASET", help="of the same split"
    )
    arguments = parser.parse_args()
    things, model = read_things(arguments.things, arguments.split), captioner.load(arguments.model)
    with patch("captioner.inference.model.keywords", wraps=keywords) as watched:
        began = time.process_time()
        found = [caption.keywords for caption in model.caption_many(thing.path for thing in things)]
        whole = time.process_time() - began
    began = time.process_time()
    for call in watched.call_args_list:
        keywords(*call.args)
    cost = (time.process_time() - began) / whole

    pairs = [(thing, ", ".join(words)) for thing, words in zip(things, found, strict=True)]
    print(f"{len(things):,} photos, {np.mean(list(map(len, found))):.1f} keywords each")
    print(f"hold the thing          {np.mean([holds(text, one.names) for one, text in pairs]):6.1%}")
    print(
        f"hold it or its kind     {np.mean([holds(text, one.names + one.kinds) for one, text in pairs]):6.1%}"
    )
    print(f"share of the CPU time   {cost:6.1%}")
    if arguments.sheets:
        from captioner.datasets import read_dataset

        groups = [things, *(read_dataset(folder).split(arguments.split) for folder in arguments.also)]
        share = -(-SHEET_PHOTOS // len(groups))
        paths = [
            group[int((place + 0.5) * len(group) / share)].path for group in groups for place in range(share)
        ]
        draw_sheets(paths[:SHEET_PHOTOS], model, arguments.sheets)


if __name__ == "__main__":
    main()
