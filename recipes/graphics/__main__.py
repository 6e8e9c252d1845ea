"""Write a data set of screenshots, charts, diagrams, logos and printed pages.

    python -m recipes.graphics OUTPUT PHOTOS [--documentation FOLDER ...]

A model that has seen only photos describes such pictures as people. These teach it a true, general sentence.
From PyPI it needs matplotlib, playwright, pygments, python-barcode and qrcode. From Debian it needs
chromium, graphviz, fontconfig,
fonts-comfortaa, fonts-dejavu, fonts-ebgaramond, fonts-firacode, fonts-font-awesome, fonts-lato,
fonts-liberation, fonts-lobster, fonts-noto-mono, fonts-open-sans, fonts-roboto-unhinted and fonts-urw-base35.
"""

import argparse
import json
import random
import shutil
from collections.abc import Callable
from functools import partial
from pathlib import Path

from tqdm import tqdm

from captioner.datasets import read_dataset

from . import charts, diagrams, marks, paper
from .browser import open_browser
from .filler import Captioned
from .screens import Screens

LONG_SIDE = 640
VAL_EVERY = 15


def kinds(screens: Screens) -> dict[str, tuple[int, Callable[[], Captioned]]]:
    """How many pictures of each kind to make, and what makes one."""
    return {
        "web": (125, screens.web_page),
        "documentation": (30, screens.documentation_page),
        "app": (45, screens.phone_app),
        "chat": (30, screens.chat),
        "code": (35, screens.editor),
        "terminal": (35, screens.terminal),
        "spreadsheet": (25, screens.spreadsheet),
        "window": (55, screens.window),
        "slide": (30, screens.slide),
        "table": (25, screens.plain_table),
        "bars": (45, partial(charts.chart, charts.bars)),
        "lines": (45, partial(charts.chart, charts.lines)),
        "pie": (22, partial(charts.chart, charts.pie)),
        "scatter": (22, partial(charts.chart, charts.scatter)),
        "histogram": (13, partial(charts.chart, charts.histogram)),
        "heatmap": (16, partial(charts.chart, charts.heat_map)),
        "flowchart": (55, diagrams.flow_chart),
        "network": (25, diagrams.network),
        "logo": (70, marks.logo),
        "icon": (25, marks.icon),
        "page": (55, partial(paper.page, screens.browser)),
        "form": (22, partial(paper.form, screens.browser)),
        "receipt": (22, partial(paper.receipt, screens.browser)),
        "qr": (14, lambda: paper.wear(marks.qr_code())),
        "barcode": (14, lambda: paper.wear(marks.bar_code())),
    }


def documentation_pages(folder: Path) -> list[Path]:
    # Smaller files are mostly redirects, and larger ones are slow to lay out.
    pages = sorted(path for path in folder.rglob("*.html") if 5_000 < path.stat().st_size < 150_000)
    if not pages:
        raise SystemExit(f"{folder} has no HTML pages of 5 to 150 kB. Give a folder of HTML documentation.")
    return pages


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("output", type=Path, help="folder for the pictures and metadata.jsonl")
    parser.add_argument("photos", type=Path, help="data set whose train photos illustrate the pages")
    parser.add_argument("--documentation", type=Path, nargs="+", default=[], help="folders of HTML pages")
    parser.add_argument("--scale", type=float, default=1, help="1 makes 900 pictures")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    for program in ("chromium", "dot", "fc-match"):
        if not shutil.which(program):
            raise SystemExit(f"{program} is not on PATH. Install the packages that --help lists.")
    photos = [example.path for example in read_dataset(arguments.photos).split("train") if example.path]
    documentation = [documentation_pages(folder) for folder in arguments.documentation]
    arguments.output.mkdir(parents=True, exist_ok=True)

    with open_browser() as browser, (arguments.output / "metadata.jsonl").open("w") as metadata:
        jobs = [
            (f"{kind}-{number:03}.jpg", make)
            for kind, (count, make) in kinds(Screens(browser, photos, documentation)).items()
            for number in range(round(count * arguments.scale))
        ]
        for position, (name, make) in enumerate(tqdm(jobs, disable=None), 1):
            # A seed for each picture, so that a change to one kind leaves the others as they were.
            random.seed(f"{arguments.seed} {name}")
            picture, caption = make()
            picture = picture.convert("RGB")
            picture.thumbnail((LONG_SIDE, LONG_SIDE))
            picture.save(arguments.output / name, quality=random.randint(70, 95))
            split = "train" if position % VAL_EVERY else "val"
            print(json.dumps({"file_name": name, "text": caption, "split": split}), file=metadata)


if __name__ == "__main__":
    main()
