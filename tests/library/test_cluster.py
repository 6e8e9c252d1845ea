"""Real Ray instances and a real S3 server, with a stand-in for the model."""

import io
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib.util import find_spec
from pathlib import Path

import pytest
import shard_helpers
from library_helpers import records
from servers import environment, family, is_alive, ray_cluster, running, s3_server, wait_for
from shard_helpers import (
    CRASHES_ALWAYS,
    CRASHES_ONCE,
    WAITS,
    expected,
    numbered,
    picture,
    rows,
    shard,
    tar_bytes,
)

from captioner.library.cluster import LOST

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not all(map(find_spec, ("ray", "s3fs", "psutil"))),
    reason="needs Linux and the ray extra",
)
COMMAND = [sys.executable, shard_helpers.__file__, "caption"]


@pytest.fixture(scope="module")
def env():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:  # a socket's path must be short
        yield environment(folder)


@pytest.fixture(scope="module")
def bucket(env):
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS")
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        for name in (name for name in env if name.startswith("AWS_")):
            patch.setenv(name, env[name])
        with s3_server(Path(folder), env) as client:
            yield client


@pytest.fixture(scope="module")
def cluster(env):
    with ray_cluster(env) as address:
        yield address


@pytest.fixture
def marks(tmp_path, env, monkeypatch):
    (folder := tmp_path / "marks").mkdir()
    monkeypatch.setitem(env, "MARKS", str(folder))
    monkeypatch.setitem(env, "CAPTIONER_CACHE", str(tmp_path / "cache"))
    return folder


def run(env, line, status=0, command=COMMAND):
    result = subprocess.run([*command, *line.split()], env=env, capture_output=True, text=True, timeout=300)
    assert result.returncode == status, result.stderr
    return result


def seen(marks):
    """Each photo that the model was given, with the node that it was on."""
    lines = (marks / "seen").read_text().splitlines()
    (marks / "seen").unlink()
    return [tuple(map(int, line.split())) for line in lines]


def test_a_local_instance_keeps_to_loopback_logs_no_secret_and_dies_with_its_job(env, marks):
    shard("a.tar", numbered(WAITS))
    (marks / "wait").touch()
    own = {key: value for key, value in env.items() if "CLUSTER" not in key} | {"OMP_NUM_THREADS": "1"}
    url = f"{env['AWS_ENDPOINT_URL'].replace('//', '//me:SECRET@')}/b.tar?signature=SECRET"
    with running([*COMMAND, "a.tar", url, "--output", "out.parquet", "--ray"], own) as job:
        wait_for((marks / "waiting").exists)
        processes = family(job)
        sockets = [each for process in processes for each in process.net_connections()]
        assert sum(each.status == "LISTEN" for each in sockets) >= 3
        ends = {end.ip.removeprefix("::ffff:") for each in sockets for end in (each.laddr, each.raddr) if end}
        assert ends <= {"127.0.0.1", "::1"}
        assert not any("dashboard.py" in " ".join(process.cmdline()) for process in processes)
        agents = [each for each in processes if "Agent" in each.name()]  # Ray gives these a minute to notice
        job.kill()
        job.wait()
        wait_for(lambda: not any(map(is_alive, set(processes) - set(agents))))
        for each in filter(is_alive, agents):
            each.kill()
    logs = [path for path in Path(env["RAY_TMPDIR"]).rglob("*") if path.is_file()]
    assert logs
    assert not [path for path in logs if b"me:SECRET" in path.read_bytes()]


def test_s3_without_ray(env, bucket, marks):
    bucket.pipe({"photos/loose/001.png": picture(1), "photos/loose/sub/002.png": picture(2)})
    bucket.pipe({"photos/few/a.tar.gz": tar_bytes(numbered(3), "w:gz"), "photos/few/a_stats.json": b"{}"})
    line = "s3://photos/loose s3://photos/few/*.tar.gz s3://photos/none.tar --output s3://photos/few.parquet"
    assert run(env, line, 1).stderr.startswith("s3://photos/none.tar: no such file or folder\n3 captioned")
    bucket.pipe("photos/loose/001.png", picture(9))
    assert "1 captioned, 2 already done" in run(env, line, 1).stderr
    assert rows(io.BytesIO(bucket.cat("photos/few.parquet"))) == [
        ("loose/001.png", "A café 9."),
        *expected("loose/sub/", 2),
        *expected("few/a.tar.gz/", 3),
    ]
    assert b"A caf" in bucket.cat("photos/.captioner-replaced.jsonl")


def test_each_photo_comes_once_though_a_worker_and_then_the_job_are_killed(env, bucket, cluster, marks):
    first, second = [*range(1, 151), CRASHES_ONCE, 151], [*range(152, 170), WAITS, 170]
    bucket.pipe("photos/train/0.tar", tar_bytes(numbered(*first) | {"bad.jpg": b"not a photo"}))
    bucket.pipe("photos/train/1.tar", tar_bytes(numbered(171, 172, 173))[:2048])
    bucket.pipe("photos/train/2.tar", tar_bytes(numbered(*second)))
    line = f"s3://photos/train/{{0..2}}.tar --output s3://photos/out.parquet --ray {cluster}"

    def kept():
        parts = bucket.glob("photos/.out.parquet.parts/[0-9]*.parquet")
        return [row for part in parts for row in rows(io.BytesIO(bucket.cat(part)))]

    (marks / "wait").touch()
    with running([*COMMAND, *line.split()], env):
        wait_for((marks / "waiting").exists)
        wait_for(lambda: set(kept()) >= set(expected("0.tar/", *first)))
    before, earlier = kept(), seen(marks)
    (marks / "wait").unlink()
    assert len({node for node, _ in earlier}) == 2
    assert Counter(red for _, red in earlier)[CRASHES_ONCE] == 2
    assert len(before) == len(set(before))

    said = run(env, line, 1).stderr
    assert "s3://photos/train/0.tar/bad.jpg: not a JPEG" in said
    assert said.count("s3://photos/train/1.tar: the shard is cut off") == 1
    assert said.endswith(f" captioned, {len(before)} already done, 2 failed, 0 passed over\n")
    assert not {f"A café {red}." for _, red in seen(marks)} & {text for _, text in before}
    whole = expected("0.tar/", *first) + expected("1.tar/", 171, 172) + expected("2.tar/", *second)
    assert sorted(rows(io.BytesIO(bucket.cat("photos/out.parquet")))) == sorted(whole)
    assert not bucket.find("photos/.out.parquet.parts")


def test_a_folder_gets_its_sidecars_in_order_and_a_crash_costs_one_piece(env, cluster, marks):
    Path("photos").mkdir()
    for number in [*range(1, 129), CRASHES_ALWAYS]:
        Path(f"photos/{number:03}.png").write_bytes(picture(number))
    Path("photos/005.txt").write_text("My own words.\n")
    Path("photos/000.png").write_bytes(b"not a photo")
    said = run(env, f"photos --sidecar txt --output out.jsonl --ray {cluster}", 1).stderr.splitlines()
    assert said[0].startswith("photos/000.png: not a JPEG")
    assert said[1] == f"photos/{CRASHES_ALWAYS}.png: {LOST}"
    assert records("out.jsonl") == [("005.png", "My own words."), *expected("", *range(1, 5), *range(6, 129))]
    assert Path("photos/128.txt").read_text() == "A café 128.\n"


def test_the_real_model_writes_what_it_does_on_one_machine(env, cluster, sample_photos):
    shard("a.tar", {photo.name: photo.read_bytes() for photo in sample_photos})
    command = [sys.executable, "-m", "captioner", "caption", "a.tar", "--keywords", "--format", "jsonl"]
    alone, shared = (run(env, line, command=command).stdout.splitlines() for line in ("", f"--ray {cluster}"))
    assert sorted(shared) == sorted(alone)
    assert len(alone) == len(sample_photos)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a.tar --ray b.tar", "put the paths before --ray"),
        ("a.tar --ray ray://127.0.0.1:10001", "give --ray auto"),
        ("a.tar --ray --device cuda", "leave out --device cuda"),
    ],
)
def test_wrong_usage(caption, line, message):
    assert message in caption(line, 2).err


def test_an_address_where_nothing_listens(env, marks):
    shard("a.tar", numbered(1))
    address = environment("")["AWS_ENDPOINT_URL"].removeprefix("http://")
    assert f"cannot join the Ray cluster at {address}" in run(env, f"a.tar --ray {address}", 1).stderr
