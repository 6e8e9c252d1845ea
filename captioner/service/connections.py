"""What uvicorn lacks for clients that are slow, gone, or still sending what has been refused."""

import asyncio
from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

LINGERING_SILENCE = 2  # seconds


class WatchedConnection(H11Protocol):
    """Is dropped if no request comes, or no answer is read, in time.

    uvicorn's own timer starts only after a first answer, and any byte stops it.
    """

    _watch: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._start_watch()

    def on_response_complete(self) -> None:
        self._watch.cancel()
        self._start_watch()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def _start_watch(self) -> None:
        self._watch = self.loop.call_later(self.timeout_keep_alive, self._time_is_up)

    def _time_is_up(self) -> None:
        if self.cycle is None or self.cycle.response_complete or self.flow.write_paused:
            self.transport.abort()
        else:
            self._start_watch()


def lingering(app: ASGIApp, patience: float) -> ASGIApp:
    """After an answer that comes before the body's end, throw the rest away for a while, and then close.

    Many clients send all before they read. Closing at once would show them a broken pipe and not the cause.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        unread = "transfer-encoding" in headers or headers.get("content-length", "0") != "0"

        async def receiving() -> Message:
            nonlocal unread
            message = await receive()
            unread = message.get("more_body", False)
            return message

        async def sending(message: Message) -> None:
            if unread and message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Connection"] = "close"
            elif unread:
                message = {**message, "more_body": True}
            await send(message)

        await app(scope, receiving, sending)
        if unread:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    while unread:
                        await asyncio.wait_for(receiving(), LINGERING_SILENCE)
            await send({"type": "http.response.body"})

    return serve
