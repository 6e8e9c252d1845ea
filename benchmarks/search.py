"""How often a search finds the photo that a person described, and what a query costs as a whole process.

    python benchmarks/search.py COCO --split test --model transformer

Each photo's first reference is the query, among all the photos of the split. The large library is made of
hard links to those photos, with entries written straight into a temporary catalogue.
"""

import argparse
import os
import shutil
import statistics
import tempfile
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from measuring import CAPTIONER, process_cost

import captioner
from captioner.datasets import read_dataset
from captioner.io.files import cache_folder
from captioner.library.catalogue import Catalogue
from captioner.library.identity import stamp
from captioner.library.search.index import Index
from captioner.library.search.ranking import Ranker
from captioner.model.checkpoint import load_checkpoint
from captioner.records.record import Record

QUERY, RUNS, PHOTOS_IN_A_FOLDER = "a fox in the snow", 5, 500


def entries_of(folder: Path, model: str) -> tuple[str, np.ndarray, list[str]]:
    checkpoint = load_checkpoint(model)
    width = checkpoint.encoder.config.summary_width
    with Catalogue() as catalogue:
        index = Index(catalogue, checkpoint.digest, width, partial(captioner.load, model))
        entries = index.entries(sorted(map(str, folder.iterdir())))
    summaries = np.stack([np.frombuffer(vector, np.int8) for vector, _ in entries])
    return checkpoint.digest, summaries, [words.decode() for _, words in entries]


def copy_split(dataset: Path, split: str, folder: Path) -> list[str]:
    """Returns the queries, in the order of the copies' names."""
    examples = read_dataset(dataset).split(split)
    folder.mkdir()
    for number, example in enumerate(examples):
        shutil.copyfile(example.path, folder / f"{number:06}{example.path.suffix}")
    return [example.captions[0] for example in examples]


def report_recall(folder: Path, model: str, queries: Sequence[str]) -> None:
    _, summaries, texts = entries_of(folder, model)
    ranker, units = Ranker(model), summaries / np.linalg.norm(summaries, axis=1, keepdims=True)
    ranks: dict[str, list[int]] = {"search": [], "cosine alone": []}
    for place, query in enumerate(map(ranker.read, queries)):
        found = [each for each, _ in ranker.best(query, summaries, texts, 10)]
        ranks["search"].append([*found, place].index(place))
        cosines = units @ query.vector
        ranks["cosine alone"].append((cosines > cosines[place]).sum())
    for name, own in ranks.items():
        print(f"{name:14}" + "".join(f"  top {top}: {np.less(own, top).mean():.1%}" for top in (1, 5, 10)))


def make_library(folder: Path, model: str, library: Path, count: int) -> None:
    digest, summaries, texts = entries_of(folder, model)
    photos, random = sorted(folder.iterdir()), np.random.default_rng(0)
    paths = [library / f"{n // PHOTOS_IN_A_FOLDER:04}" / f"IMG_{n:06}.jpg" for n in range(count)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.hardlink_to(photos[number % len(photos)])
    with Catalogue() as catalogue:
        for number, path in enumerate(map(str, paths)):  # only now, since a new link changes a file's stamp
            picture, like = random.bytes(16).hex(), number % len(photos)
            summary = summaries[like] + random.integers(-2, 3, summaries.shape[1])
            catalogue.add_entry(picture, Record(None, None, (texts[like],)), digest, summary)
            catalogue.note_searched(path, stamp(path), picture)
        catalogue.commit()


def report_cost(name: str, *arguments: object) -> None:
    costs = [process_cost(*CAPTIONER, "search", *arguments) for _ in range(RUNS)]
    seconds, megabytes = map(statistics.median, zip(*costs, strict=True))
    print(f"{name:32}{seconds:6.2f} s{megabytes:6.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--split", default="val")
    parser.add_argument("--model", default="transformer")
    parser.add_argument("--photos", type=int, default=100_000, help="in the large library; 0 for no timings")
    arguments = parser.parse_args()
    model = arguments.model
    # The work is done in another process, since a child's peak memory starts from its parent's size.
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary).resolve()
        folder, library = root / "photos", root / "library"
        (graphs := cache_folder().resolve() / "graphs").mkdir(parents=True, exist_ok=True)
        (root / "graphs").symlink_to(graphs)
        os.environ["CAPTIONER_CACHE"] = temporary
        with ProcessPoolExecutor(1) as worker:
            queries = worker.submit(copy_split, arguments.dataset, arguments.split, folder).result()
            worker.submit(report_recall, folder, model, queries).result()
            if not arguments.photos:
                return
            report_cost(f"A query, {len(queries):,} photos", QUERY, folder, "--model", model)
            report_cost("--like one of them", "--like", min(folder.iterdir()), folder, "--model", model)
            worker.submit(make_library, folder, model, library, arguments.photos).result()
        report_cost(f"A query, {arguments.photos:,} photos", QUERY, library, "--model", model)


if __name__ == "__main__":
    main()
