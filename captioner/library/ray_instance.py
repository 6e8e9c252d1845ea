"""Starting a Ray instance that keeps to this machine, or joining a cluster."""

import logging
import os
import re
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from captioner.errors import CaptionerError, UsageError, how_to_install
from captioner.io.parallel import core_count
from captioner.io.urls import cause_of, without_secrets

LOCAL = "local"
_CONNECT_SECONDS = 10
_OBJECT_STORE_BYTES = 256 << 20  # it holds captions on their way to the driver, and never a photo
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_DATA_USAGE_DISABLED": "1"}
# Despite its name, this holds on Linux too: Ray then binds to loopback, and does not look for its address.
_LOOPBACK = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


def check_address(address: str) -> None:
    if not find_spec("ray"):
        raise UsageError(f"--ray needs Ray. {how_to_install('ray')}")
    if address.startswith("ray://"):
        raise UsageError("Ray Data does not run through ray://; on a node of the cluster, give --ray auto")
    if not re.fullmatch(rf"{LOCAL}|auto|[\w.\[\]:-]+:\d{{1,5}}", address):
        raise UsageError(
            f"--ray takes HOST:PORT or auto, not {without_secrets(address)}; put the paths before --ray"
        )


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """Yields the `ray` module. A program that is already connected keeps its own connection."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield sys.modules["ray"]
        return
    with ExitStack() as held:
        held.enter_context(patch.dict(os.environ, _QUIET))
        settings = held.enter_context(on_loopback()) if address == LOCAL else {}
        import ray

        # Ray writes the command line in its logs, and a URL there may hold credentials.
        held.enter_context(patch("ray._private.utils.get_entrypoint_name", return_value="captioner"))
        held.callback(ray.shutdown)
        try:
            if address not in (LOCAL, "auto"):  # Ray would go on trying for many minutes
                host, _, port = address.rpartition(":")
                socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **settings)
        except Exception as error:
            action = "start Ray" if address == LOCAL else f"join the Ray cluster at {address}"
            raise CaptionerError(f"cannot {action}: {cause_of(error)}") from error
        yield ray


@contextmanager
def on_loopback() -> Iterator[dict[str, Any]]:
    """Yields the settings for a node. One that is started with them, in this block, keeps to this machine.

    Each patch fails if a later Ray lacks its target, rather than let something leave.
    """
    with (
        patch.dict(os.environ, _LOOPBACK),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),  # if it was imported earlier
        # Even with the dashboard and usage reports off, this server asks three clouds' metadata addresses
        # where it is running. Ray has no setting for that, and a job does not need the server.
        patch("ray._private.node.Node.start_api_server"),
        patch("ray._private.node.Node._webui_url", "", create=True),
        patch("ray._private.node.Node.start_monitor"),  # the autoscaler, which has nothing to scale
    ):
        yield {
            "num_cpus": core_count(),
            "num_gpus": 0,
            "resources": {"TPU": 0},  # or it asks Google's metadata server about a device that looks like one
            "include_dashboard": False,
            "object_store_memory": _OBJECT_STORE_BYTES,
        }
