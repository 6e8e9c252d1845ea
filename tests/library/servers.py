"""A Ray cluster of two nodes and an S3 server, on loopback alone. Run as a script, it is the cluster."""

import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1]
BUCKET_KEY, BUCKET_SECRET = "test", "only-for-these-tests"


def environment(folder):
    """No client looks for the user's credentials, for a cloud's metadata, or for a cluster of the user's."""
    inherited = {
        key: value for key, value in os.environ.items() if not key.startswith(("AWS_", "RAY_", "FSSPEC_"))
    }
    return inherited | {
        "PYTHONPATH": os.pathsep.join(map(str, (TESTS.parent, TESTS, TESTS / "library"))),
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ACCESS_KEY_ID": BUCKET_KEY,
        "AWS_SECRET_ACCESS_KEY": BUCKET_SECRET,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_ports(1)[0]}",
        "RAY_TMPDIR": str(folder),
        "RAY_AUTH_TOKEN": secrets.token_hex(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


def free_ports(count):
    with ExitStack() as held:
        return [
            held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


def wait_for(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return result


def family(process):
    """With all its descendants, some of which Ray gives process groups of their own."""
    import psutil

    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


def is_alive(process):
    import psutil

    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@contextmanager
def running(command, env, **streams):
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | streams
    with subprocess.Popen(list(map(str, command)), env=env, text=True, **streams) as process:
        try:
            yield process
        finally:
            for each in family(process) if process.poll() is None else ():
                with suppress(Exception):
                    each.send_signal(signal.SIGKILL)


@contextmanager
def ray_cluster(env):
    """Yields its address. `ray start` is not used, since its nodes listen on every interface."""
    with running([sys.executable, __file__], env, stdout=subprocess.PIPE) as nodes:
        address = nodes.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield address


@contextmanager
def s3_server(folder, env):
    """SeaweedFS at the environment's endpoint. Yields a client, and has the bucket `photos`."""
    import s3fs

    identity = {"credentials": [{"accessKey": BUCKET_KEY, "secretKey": BUCKET_SECRET}], "actions": ["Admin"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [{"name": "test"} | identity]}))
    endpoint, parts = env["AWS_ENDPOINT_URL"], ("master", "volume", "filer")
    flags = [*(f"{part}.port" for part in parts), *(f"{part}.port.grpc" for part in (*parts, "s3"))]
    command = [
        "weed",
        "server",
        f"-dir={folder}",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-master.telemetry=false",
    ]
    command += [f"-{flag}={port}" for flag, port in zip(flags, free_ports(len(flags)), strict=True)]
    command += ["-s3", f"-s3.port={endpoint.rpartition(':')[2]}", f"-s3.config={folder / 's3.json'}"]
    command += [f"-{part}.localSocket={folder / part}.sock" for part in ("filer", "s3")]
    command += ["-s3.port.iceberg=0", "-master.volumeSizeLimitMB=64", "-volume.max=50", "-master.peers=none"]
    client = s3fs.S3FileSystem(
        key=BUCKET_KEY, secret=BUCKET_SECRET, endpoint_url=endpoint, use_listings_cache=False
    )

    def is_ready():
        with suppress(OSError):
            socket.create_connection(("127.0.0.1", int(endpoint.rpartition(":")[2]))).close()
            client.makedirs("photos", exist_ok=True)
            client.pipe("photos/.ready", b"yes")
            return True
        return False

    with running(command, env, cwd=folder):
        wait_for(is_ready)
        yield client


if __name__ == "__main__":
    from captioner.library.ray_instance import on_loopback

    with on_loopback() as settings:
        from ray.cluster_utils import Cluster

        cluster = Cluster()
        for _ in range(2):
            cluster.add_node(**settings | {"num_cpus": 1})
        print(cluster.address, flush=True)
        signal.pause()
