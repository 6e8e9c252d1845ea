"""`captioner demo`."""

import argparse
import getpass
import logging
import os
import signal
import time
from contextlib import suppress

from captioner.cli.arguments import add_model_arguments
from captioner.errors import UsageError
from captioner.inference import load

log = logging.getLogger(__name__)

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--host",
        default=os.environ.get("GRADIO_SERVER_NAME") or LOOPBACK[0],
        metavar="H",
        help="address to listen on (default: GRADIO_SERVER_NAME, or else this machine only)",
    )
    parser.add_argument(
        "--port",
        default=os.environ.get("GRADIO_SERVER_PORT") or None,
        metavar="P",
        help="default: GRADIO_SERVER_PORT, or else the first free one from 7860",
    )
    parser.add_argument(
        "--auth", metavar="USER[:PASSWORD]", help="make visitors log in; a password left out is asked for"
    )


def run(arguments: argparse.Namespace) -> int:
    port = None if arguments.port is None else _port(arguments.port)
    auth = None if arguments.auth is None else _credentials(arguments.auth)
    model = load(arguments.model, arguments.device)

    # Gradio takes seconds to import, so mistakes are caught first.
    from captioner.demo.models import Models
    from captioner.demo.server import serving

    models = Models(model, arguments.device)

    # Being stopped, or losing the terminal, must delete the uploads just as Ctrl-C does.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with serving(models, arguments.host, port, auth) as address, suppress(KeyboardInterrupt):
        if auth is None and arguments.host not in LOOPBACK:
            log.warning("Anyone who can reach this machine can use the page. --auth adds a password.")
        log.info("Open %s in a browser. Ctrl-C stops the demo.", address)
        while True:
            time.sleep(1)
    return 0


def _port(text: str) -> int:
    if not (text.isdecimal() and 1 <= int(text) <= 65535):
        raise UsageError(f"the port (--port or GRADIO_SERVER_PORT) must be from 1 to 65535, not {text}")
    return int(text)


def _credentials(text: str) -> tuple[str, str]:
    user, separator, password = text.partition(":")
    if user and not separator:
        with suppress(EOFError):
            password = getpass.getpass(f"Password for {user}: ")
    if not (user and password):
        raise UsageError("--auth needs a user and a password, as in --auth USER:PASSWORD")
    return user, password
