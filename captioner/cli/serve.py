"""`captioner serve`."""

import argparse
import logging
import os
import signal
import warnings
from ipaddress import ip_address

from captioner.cli.arguments import add_model_arguments
from captioner.errors import UsageError
from captioner.inference import load
from captioner.service.limits import MEGABYTE, Limits

log = logging.getLogger(__name__)

TOKEN = "CAPTIONER_TOKEN"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = f"If {TOKEN} is set, clients must send it as a bearer token."
    add_model_arguments(parser)
    add = parser.add_argument
    add("--host", default="127.0.0.1", metavar="H", help="address to listen on (default: this machine only)")
    add("--port", type=int, default=8000, metavar="P", help="default %(default)s; 0 takes a free one")
    add(
        "--max-megabytes",
        type=int,
        default=Limits.body_bytes // MEGABYTE,
        metavar="N",
        help="the largest body (default %(default)s)",
    )
    add(
        "--max-queue",
        type=int,
        default=Limits.queue,
        metavar="N",
        help="photos that may wait (default %(default)s)",
    )


def run(arguments: argparse.Namespace) -> int:
    if not 0 <= arguments.port <= 65535:
        raise UsageError(f"the port must be from 0 to 65535, not {arguments.port}")
    if not arguments.host.strip("[]"):  # to a socket, no address means all of them
        raise UsageError("--host is empty; give an address, such as 127.0.0.1")
    limits, token = _limits(arguments), _token()
    model = load(arguments.model, arguments.device)

    from captioner.service.server import Server, listen  # --help should not wait for FastAPI

    warnings.filterwarnings("ignore", module="PIL")  # about odd metadata, in a photo that is gone by then
    server = Server(model, limits, token)
    with listen(arguments.host, arguments.port) as listener:
        # uvicorn raises the signal again once it has finished, which would turn a clean stop into a failure.
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, server.handle_exit)
        host, port, *_ = listener.getsockname()
        if not (token or ip_address(host).is_loopback):
            log.warning("Anyone who can reach this machine can use the service. %s adds a token.", TOKEN)
        address = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        log.info("Serving %s. POST a photo to %s/caption", model.name, address)
        server.run([listener])
    return 0


def _limits(arguments: argparse.Namespace) -> Limits:
    for flag, value in (("--max-megabytes", arguments.max_megabytes), ("--max-queue", arguments.max_queue)):
        if value < 1:
            raise UsageError(f"{flag} must be 1 or more, not {value}")
    body = arguments.max_megabytes * MEGABYTE
    return Limits(body_bytes=body, held_bytes=max(Limits.held_bytes, 2 * body), queue=arguments.max_queue)


def _token() -> str | None:
    if TOKEN not in os.environ:
        return None
    # A secret that comes from a file often ends in a line break, which no header can hold.
    if not (token := os.environ[TOKEN].strip()):
        raise UsageError(f"{TOKEN} is set but empty; give it a token, or unset it to serve without one")
    return token
