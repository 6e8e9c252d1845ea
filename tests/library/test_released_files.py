"""Files that version 0.1.0 wrote; see released/README.md."""

import shutil
from pathlib import Path

import pytest
from library_helpers import contents, edit, photos, saved, text

from captioner.datasets import read_dataset
from captioner.records import read_records

CAPTIONS = {
    "cat.jpg": "A close up of a cat wearing a tie.",
    "coffee.jpg": "A cup of coffee sitting on a white plate.",
    "sub/=Würzburg.jpg": "A woman is standing in front of a flag.",
}
SIDECARS = "--sidecar txt --sidecar caption --sidecar xmp"
every_output = pytest.mark.parametrize(
    "output", ["photos/metadata.jsonl", "out.csv", "best.csv", "out.json", "out.tsv"]
)


@pytest.fixture(autouse=True)
def released(tmp_path):
    shutil.copytree(Path(__file__).with_name("released"), tmp_path, dirs_exist_ok=True)
    photos("photos/blank.png", *(f"photos/{name}" for name in CAPTIONS), first=0)


@every_output
def test_they_are_done_and_are_added_to(caption, model, output):
    before = contents(".")
    assert caption(f"photos --output {output} {SIDECARS}").err.startswith(
        "0 captioned, 4 already done, 0 failed"
    )
    assert contents(".") == before
    photos("photos/new.jpg", first=9)
    caption(f"photos --output {output} {SIDECARS}")
    assert Path(output).read_bytes().startswith(before[output].removesuffix(b"]\n"))
    assert (model.seen, read_records(Path(output))[-1].text) == (["new.jpg"], "A café 9.")


@every_output
def test_their_records_are_a_data_set_without_the_unsure_one(output):
    assert {each.name: each.captions[0] for each in read_dataset(output).examples} == CAPTIONS


def test_their_sidecars_are_a_data_set():
    Path("photos/metadata.jsonl").unlink()
    assert {each.name: each.captions[0] for each in read_dataset("photos").examples} == CAPTIONS


def test_their_text_may_be_a_persons_so_it_is_saved(caption):
    caption(f"photos --output out.csv {SIDECARS} --overwrite")
    assert set(saved()) > set(CAPTIONS.values())


def test_once_they_have_been_seen_corrections_and_moves_are_followed(caption, model):
    caption(f"photos --output out.csv {SIDECARS}")
    edit("out.csv", CAPTIONS["cat.jpg"], "Our Tom")
    Path("photos/cat.jpg").rename("photos/tom.jpg")
    caption(f"photos --output out.csv {SIDECARS}")
    assert (model.seen, text("photos/tom.jpg.xmp"), text("photos/tom.caption")) == ([], "Our Tom", "Our Tom")
