"""A model in other processes, and on as many cores as it is given."""

import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import captioner
from captioner import CaptionerError, Options, PhotoError, UsageError
from captioner.model.checkpoint import load_checkpoint, model_folder, save_checkpoint


@pytest.fixture(scope="module")
def model():
    return captioner.load(threads=2)


def again(value):
    return pickle.loads(pickle.dumps(value))


def describe(model, photo):
    model.tasks = getattr(model, "tasks", 0) + 1
    return model.caption(photo), model.tasks, model.threads


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_worker_loads_once_and_gives_the_same_captions(model, sample_photos, method):
    expected = [model.caption(photo) for photo in sample_photos[:2]]
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
        captions, tasks, threads = zip(*pool.map(describe, [model] * 2, sample_photos), strict=True)
        with pytest.raises(PhotoError, match=r"absent\.jpg: No such file"):
            pool.submit(model.caption, "absent.jpg").result()
    assert (tasks, threads) == ((1, 2), (2, 2))
    assert [(one.text, one.probabilities) for one in captions] == [
        (one.text, one.probabilities) for one in expected
    ]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_process_forked_after_use_can_caption_drop_the_model_and_exit(model, sample_photos):
    program = """
import os, signal, sys, captioner
model = captioner.load(threads=2)
expected = model.caption(sys.argv[1]).probabilities
for deed in ("pass", "del model", "assert next(model.caption_many(sys.argv[1:])).probabilities == expected"):
    if not os.fork():
        signal.alarm(60)
        exec(deed)
        sys.exit()
    assert os.wait()[1] == 0, deed
"""
    subprocess.run([sys.executable, "-c", program, sample_photos[0]], check=True)


def test_a_pickle_finds_its_folder_from_anywhere_and_refuses_another_model(tmp_path, monkeypatch):
    shutil.copytree(model_folder("transformer"), tmp_path / "lstm")
    monkeypatch.chdir(tmp_path)
    model = captioner.load(Path("lstm"))  # a path is a folder, even with a bundled model's name
    stale = pickle.dumps(captioner.load("./lstm", threads=1))
    monkeypatch.chdir(tmp_path.parent)
    assert (again(model).name, again(model).digest) == ("lstm", model.digest)

    checkpoint = load_checkpoint("transformer")
    weights = checkpoint.weights | {"embedding.weight": -checkpoint.weights["embedding.weight"]}
    save_checkpoint(replace(checkpoint, weights=weights), tmp_path / "lstm")
    with pytest.raises(CaptionerError, match="lstm is not the model that was pickled"):
        pickle.loads(stale)


def test_captions_options_and_errors_are_pickled_whole(model, sample_photos):
    options = Options(n_best=2, avoid=["dog"])
    assert again(options) == options
    caption = model.caption(sample_photos[0], options)
    copy = again(caption)
    assert (copy.text, copy.keywords) == (caption.text, caption.keywords)
    np.testing.assert_array_equal(copy.alternatives[0].attention, caption.alternatives[0].attention)
    for error in (PhotoError("a.jpg", "empty"), UsageError("wrong"), CaptionerError("bad")):
        assert (type(again(error)), str(again(error)), vars(again(error))) == (
            type(error),
            str(error),
            vars(error),
        )


@pytest.mark.skipif(not Path("/proc/self/task").is_dir(), reason="counts threads as Linux lists them")
def test_one_thread_means_one_worker_and_no_helpers(sample_photos):
    def threads():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    class Watched(os.PathLike):
        def __fspath__(self):
            readers.add(threading.get_ident())
            return str(sample_photos[0])

    captioner.load(threads=1)  # whatever the libraries start once, they have started now
    before, readers = threads(), set()
    model = captioner.load(threads=1)
    model.caption(sample_photos[0])
    assert threads() <= before
    list(model.caption_many([Watched()] * 2, Options(beam=25, max_length=1)))  # so wide that each is a batch
    assert len(readers) == 1


@pytest.mark.parametrize("threads", [0, -1, 1.5, "2"])
def test_an_impossible_thread_count_is_refused(threads):
    with pytest.raises(UsageError, match="threads must be"):
        captioner.load(threads=threads)
