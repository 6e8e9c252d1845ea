"""`captioner demo`."""

import argparse
import getpass
import logging
import signal
import time
from contextlib import suppress

from captioner.cli.arguments import add_model_arguments
from captioner.errors import CaptionerError, UsageError
from captioner.inference import Captioner, load

log = logging.getLogger(__name__)

LOOPBACK = ("127.0.0.1", "localhost", "[::1]")
COMPARED = ("transformer", "lstm")
"""Not every bundled model: `large` needs a download of its own, which no one has asked for."""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--host", default=LOOPBACK[0], metavar="H", help="address to listen on (default: this machine only)"
    )
    parser.add_argument("--port", type=int, metavar="P", help="default: the first free one from 7860")
    parser.add_argument(
        "--auth", metavar="USER[:PASSWORD]", help="make visitors log in; a password left out is asked for"
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.port is not None and not 1 <= arguments.port <= 65535:
        raise UsageError(f"the port must be from 1 to 65535, not {arguments.port}")
    auth = None if arguments.auth is None else _credentials(arguments.auth)
    models = _load_models(arguments.model, arguments.device)

    from captioner.demo.server import serving  # Gradio takes seconds to import, so mistakes are caught first

    # Being stopped, or losing the terminal, must delete the uploads just as Ctrl-C does.
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    with serving(models, arguments.host, arguments.port, auth) as address, suppress(KeyboardInterrupt):
        if auth is None and arguments.host not in LOOPBACK:
            log.warning("Anyone who can reach this machine can use the page. --auth adds a password.")
        log.info("Open %s in a browser. Ctrl-C stops the demo.", address)
        while True:
            time.sleep(1)
    return 0


def _credentials(text: str) -> tuple[str, str]:
    user, separator, password = text.partition(":")
    if user and not separator:
        with suppress(EOFError):
            password = getpass.getpass(f"Password for {user}: ")
    if not (user and password):
        raise UsageError("--auth needs a user and a password, as in --auth USER:PASSWORD")
    return user, password


def _load_models(chosen: str | None, device: str) -> list[Captioner]:
    models = [load(chosen, device)]
    for name in COMPARED:
        if name != models[0].name:
            try:
                models.append(load(name, device))
            except CaptionerError as error:
                log.warning("%s is left out of the comparison: %s", name, error)
    return models
