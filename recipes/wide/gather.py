"""Write the wide data set, from clones of the GitHub repositories in sources.tsv.

    python -m recipes.wide.gather CLONES data/wide

CLONES holds each repository in a folder named owner+name. Photos are read by their git hash, so they are the
very files that were captioned.
"""

import csv
import shutil
import subprocess
import sys
from pathlib import Path

from tqdm import tqdm

from captioner.io.files import write_atomically

HERE = Path(__file__).parent

clones, output = map(Path, sys.argv[1:])
with (HERE / "sources.tsv").open() as listing:
    for row in tqdm(list(csv.DictReader(listing, delimiter="\t")), unit="photo", disable=None):
        if not (path := output / row["file_name"]).exists():
            clone = clones / row["repository"].replace("/", "+")
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(
                path, subprocess.check_output(["git", "-C", clone, "cat-file", "blob", row["blob"]])
            )
shutil.copy(HERE / "metadata.jsonl", output)
