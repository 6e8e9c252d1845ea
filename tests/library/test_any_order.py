"""Runs, kills and hand edits, in any order."""

import random
import re
from itertools import count
from pathlib import Path

import pytest
from library_helpers import (
    contents,
    forget,
    keywords,
    kill_after,
    photos,
    status_of_fork,
    text,
    wait_for_clock,
)

from captioner.records import read_records
from captioner.records.sidecars import open_sidecar

NAMES = ["p/a.jpg", "p/b.jpg", "p/c.jpg", "p/sub/a.jpg", "p/sub/d.jpg"]
EVERYTHING = "--sidecar txt --sidecar xmp"


class Library:
    """A person's text is `Mine N-M`, where N is the number of its picture and M makes it unique."""

    def __init__(self, seed, output, caption):
        self.chance, self.output, self.caption = random.Random(seed), Path(output), caption
        self.numbers, self.pictures = count(1), {}
        self.extras = False
        """Runs ask for keywords and a template too."""
        for name in NAMES[:3]:
            self.put_picture(name)

    def put_picture(self, name=None):
        name = name or self.chance.choice(NAMES)
        self.pictures[name] = next(self.numbers)
        photos(name, first=self.pictures[name])

    def move(self):
        old, new = self.chance.choice(list(self.pictures)), self.chance.choice(NAMES)
        Path(new).parent.mkdir(exist_ok=True)
        Path(old).replace(new)
        self.pictures[new] = self.pictures.pop(old)

    def swap(self):
        one, other = self.chance.choices(list(self.pictures), k=2)
        for old, new in [(one, "aside"), (other, one), ("aside", other)] if one != other else ():
            Path(old).rename(new)
        self.pictures[one], self.pictures[other] = self.pictures[other], self.pictures[one]

    def correct(self):
        name = self.chance.choice(list(self.pictures))
        new = f"Mine {self.pictures[name]}-{next(self.numbers)}"
        place = self.chance.choice([Path(name).with_suffix(".txt"), Path(f"{name}.xmp"), self.output])
        if place.suffix == ".txt":
            place.write_text(new)
        elif place.exists() and place.suffix == ".xmp":  # as a photo manager does, in the first field only
            place.write_text(place.read_text().replace(text(place).replace("é", "&#233;"), new, 1))
        elif place == self.output and (old := self.recorded().get(name)):
            lines = place.read_text("utf-8").splitlines(keepends=True)
            start = re.compile(rf"\W*(file_name\W*)?{name.removeprefix('p/')}")
            edited = "".join(line.replace(old, new) if start.match(line) else line for line in lines)
            place.write_text(edited.rstrip("\n") if self.chance.random() < 0.5 else edited, "utf-8")

    def delete_sidecar(self):
        Path(self.chance.choice(NAMES)).with_suffix(".txt").unlink(missing_ok=True)

    def recorded(self):
        filled = self.output.exists() and self.output.stat().st_size
        return {f"p/{record.name}": record.text for record in read_records(self.output)} if filled else {}

    def peoples_texts(self):
        visible = b" ".join(content for name, content in contents(".").items() if "partial" not in name)
        return set(re.findall(rb"Mine \d+-\d+", visible))

    def run(self, killed=False, overwrite=False, flags=None):
        choices = [f"--output {self.output}", "--sidecar txt", "--sidecar xmp"]
        flags = flags or " ".join(flag for flag in choices if self.chance.random() < 0.7)
        if self.extras:
            flags += " --keywords" + (" --template sks,{caption}/{keywords}" if "txt" in flags else "")
        line, before = f"p {flags} {'--overwrite --prefix New' if overwrite else ''}", self.peoples_texts()
        if killed:
            lines = self.chance.randrange(1, 300)
            assert status_of_fork(line, lambda: kill_after(lines)) in (0, -9)
        else:
            self.caption(line)
        assert self.peoples_texts() >= before, line

    def kill(self):
        self.run(killed=True, overwrite=self.chance.random() < 0.3)

    def overwrite(self):
        self.run(overwrite=True)

    def live(self, steps, actions):
        for _ in range(steps):
            self.chance.choice(actions)()
            wait_for_clock()
        everything = f"--output {self.output} {EVERYTHING}"
        self.run(flags=everything)
        finished = contents(".")
        self.run(flags=everything)
        assert contents(".") == finished

    def texts(self, name):
        sidecars = [open_sidecar(str(path)) for path in (Path(name).with_suffix(".txt"), f"{name}.xmp")]
        return [self.recorded()[name], *(sidecar.text for sidecar in sidecars)]


@pytest.fixture
def library(caption, monkeypatch, seed):
    monkeypatch.setattr("os.fsync", lambda _: None)
    return Library(seed, f"p/out.{['csv', 'jsonl', 'json', 'tsv'][seed % 4]}", caption)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(16))
def test_no_persons_text_is_ever_lost(library):
    hand = [library.correct] * 4 + [library.put_picture, library.move, library.swap, library.delete_sidecar]
    library.live(40, [*hand, forget, library.overwrite, *[library.run, library.kill] * 3])
    assert all(all(library.texts(name)) for name in library.pictures)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", [*range(12), 42, 49, 59, 67, 74, 138])
def test_no_photo_is_left_with_the_models_caption_of_another(library):
    hand = [library.put_picture, library.move, library.swap, library.delete_sidecar]
    library.live(30, [*hand, library.overwrite, *[library.run, library.kill] * 2])
    for name, number in library.pictures.items():
        assert all(each.endswith(f" {number}.") for each in library.texts(name))


@pytest.mark.parametrize("seed", [*range(12), 18, 38, 45])
def test_a_correction_follows_its_picture_into_every_place(library):
    everything, latest = f"--output {library.output} {EVERYTHING}", {}
    library.run(flags=everything)
    for _ in range(10):
        before = library.peoples_texts()
        library.correct()
        for new in map(bytes.decode, library.peoples_texts() - before):
            latest[int(re.split("[ -]", new)[1])] = new
        wait_for_clock()
        library.chance.choice([library.put_picture, library.move, library.swap])()
        library.run(flags=everything)
        for name, number in library.pictures.items():
            assert set(library.texts(name)) == {latest.get(number, f"A café {number}.")}


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(8))
def test_keywords_and_shaped_text_end_up_with_their_own_picture(library):
    library.extras = True
    hand = [library.put_picture, library.move, library.swap, library.delete_sidecar]
    library.live(30, [*hand, library.overwrite, *[library.run, library.kill] * 2])
    for name, number in library.pictures.items():
        recorded = keywords(library.output, name.removeprefix("p/"))
        assert recorded == keywords(f"{name}.xmp") == ["café", f"red {number}"]
        assert re.fullmatch(rf"sks,(New|A café) {number}\./café, red {number}", library.texts(name)[1])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("seed", range(4))
def test_no_persons_text_is_lost_to_a_template(library):
    library.extras = True
    hand = [library.correct] * 4 + [library.put_picture, library.move, library.swap, library.delete_sidecar]
    library.live(40, [*hand, forget, library.overwrite, *[library.run, library.kill] * 3])
    assert all(all(library.texts(name)) for name in library.pictures)
