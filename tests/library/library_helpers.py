import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

from captioner.cli import main
from captioner.io.files import cache_folder
from captioner.library import catalogue
from captioner.library.saved import FILE_NAME
from captioner.records import subjects
from captioner.records.formats import FORMATS, FORMATS_BY_SUFFIX
from captioner.records.output import OutputFile
from captioner.records.sidecars import open_sidecar


def photos(*names, first=1):
    """The fake model captions each with its number, and is unsure of number 0."""
    for red, name in enumerate(names, start=first):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 6), (red, 0, 0)).save(name, "PNG")


def records(path):
    return [
        (each["file_name"], each["text"]) for each in map(json.loads, Path(path).read_bytes().splitlines())
    ]


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()
    }


def text(sidecar):
    return open_sidecar(str(sidecar)).text


def keywords(place, name="a.jpg"):
    """In an XMP sidecar, or in the named photo's record."""
    path = Path(place)
    if path.suffix == ".xmp":
        return list(subjects.present(open_sidecar(str(path)).packet))
    with OutputFile(FORMATS[FORMATS_BY_SUFFIX[path.suffix]](), path) as output:
        return list(output.records[name].keywords or ())


def forget():
    """As on another machine."""
    for path in cache_folder().glob(f"{catalogue.FILE_NAME}*"):
        path.unlink()


def saved(folder="."):
    """The texts that were put by, in all folders."""
    files = sorted(Path(folder).rglob(FILE_NAME))
    return [json.loads(line)["text"] for file in files for line in file.read_bytes().splitlines()]


def wait_for_clock():
    """People are slower than a tick of the disk's clock, by which the order of their steps is known."""

    def now():
        with tempfile.TemporaryFile() as file:
            return os.fstat(file.fileno()).st_ctime_ns

    start = now()
    while now() == start:
        time.sleep(0.002)


def edit(path, old, new):
    content = Path(path).read_bytes()
    spelled = old.encode("ascii", "xmlcharrefreplace") if str(path).endswith(".xmp") else old.encode()
    assert spelled in content
    wait_for_clock()
    Path(path).write_bytes(content.replace(spelled, new.encode()))
    wait_for_clock()


def status_of_fork(line, prepare):
    """A process of its own, without the cost of starting Python."""
    if not (child := os.fork()):
        try:
            prepare()
            os._exit(main(["caption", *line.split()]))
        finally:
            os._exit(99)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def kill_after(lines):
    """Counts the lines run in the modules that write, so the moments are arbitrary but the same each time."""

    def count(frame, event, _):
        nonlocal lines
        lines -= event == "line"
        if not lines:
            os.kill(os.getpid(), signal.SIGKILL)
        return count

    writers = {
        "_write_at_end",
        "write_atomically",
        "replace",
        "write",
        "flush",
        "_take",
        "_settle",
        "fetch",
        "commit",
    }

    def trace(frame, *_):
        is_ours = frame.f_globals["__name__"].startswith("captioner.")
        return count if frame.f_code.co_name in writers and is_ours else None

    sys.settrace(trace)
