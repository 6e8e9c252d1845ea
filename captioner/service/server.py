"""Listening, and stopping without losing an accepted photo."""

import asyncio
import socket

import uvicorn

from captioner.errors import CaptionerError
from captioner.inference import Captioner
from captioner.service.application import application
from captioner.service.batching import Batcher
from captioner.service.connections import WatchedConnection, lingering
from captioner.service.limits import Limits
from captioner.service.metrics import Metrics
from captioner.service.uploads import Uploads

LAST_ANSWERS_SECONDS = 1


def listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host.strip("[]"), port), family=family)
    except OSError as error:
        raise CaptionerError(
            f"cannot listen on {host}, port {port}: {error.strerror}; choose another --host or --port"
        ) from error
    # asyncio does this only for its own sockets. Without it an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    def __init__(self, model: Captioner, limits: Limits, token: str | None = None) -> None:
        metrics = Metrics(model.name)
        self._batcher, self._patience = Batcher(model, limits.queue, metrics), limits.patience
        app = application(Uploads(limits, metrics), self._batcher, metrics, token)
        config = uvicorn.Config(
            lingering(app, limits.patience),
            http=WatchedConnection,
            ws="none",
            lifespan="off",
            timeout_keep_alive=limits.patience,  # type: ignore[arg-type]
            log_config=None,
            log_level="error",
            access_log=False,
            server_header=False,
        )
        super().__init__(config)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        dropping = asyncio.create_task(self._drop_slow_clients())
        await super().shutdown(sockets)
        dropping.cancel()

    async def _drop_slow_clients(self) -> None:
        """uvicorn's own time limit would also cut off the photos in a long queue."""
        await asyncio.sleep(self._patience)
        while self._batcher.unfinished:
            await asyncio.sleep(0.1)
        await asyncio.sleep(LAST_ANSWERS_SECONDS)
        for connection in list(self.server_state.connections):
            connection.transport.abort()
