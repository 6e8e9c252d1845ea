"""What stands between visitors and Gradio.

Gradio downloads any URL that is given in place of a file, relays URLs through `/file=`, and hands any upload
to whoever knows its path. It has no settings for these. Our page gets its pictures inside its own answers,
so only the routes that it needs are left open.
"""

import json
import re
from pathlib import Path
from typing import Any

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from captioner.demo.uploads import MAX_BATCH, MAX_UPLOAD_BYTES, MAX_UPLOAD_MEGABYTES, is_inside

OPEN_ROUTES = re.compile(
    r"/(config/?|login/?|logout|offline\.js|page/.+)?"
    r"|/gradio_api/(info/?|upload|queue/(join|data)|(call|heartbeat)/.+|cancel|reset/?|startup-events|app_id)"
)
MAX_REQUEST_BYTES = 1_000_000
LARGER_BODIES = {
    "/gradio_api/upload": MAX_UPLOAD_BYTES,
    "/page/batch": MAX_UPLOAD_BYTES,
    "/page/search": MAX_BATCH * 10_000,
}
# The browser itself then refuses any request to another host, and any script but our files.
CONTENT_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'self'; form-action 'self'"


class Refusal(Exception):
    def __init__(self, status: int, reason: str) -> None:
        self.response = JSONResponse({"detail": reason}, status)


class Guard:
    """ASGI middleware."""

    def __init__(self, app: ASGIApp, folder: Path, prefix: str) -> None:
        self.app = app
        self.folder = folder
        self.prefix = prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        # Some proxies take the prefix off, and some leave it on.
        if f"{scope['path']}/".startswith(f"{self.prefix}/"):
            scope = {**scope, "path": scope["path"].removeprefix(self.prefix) or "/"}

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message)["Content-Security-Policy"] = CONTENT_POLICY
            await send(message)

        try:
            checked = await self._check(scope, receive)
        except Refusal as refusal:
            return await refusal.response(scope, receive, send)
        return await self.app(scope, checked, send_with_policy)

    async def _check(self, scope: Scope, receive: Receive) -> Receive:
        """Raise a Refusal, or return where Gradio can read the request's body."""
        path = scope["path"]
        if not OPEN_ROUTES.fullmatch(path):
            raise Refusal(403, "This demo serves its page and /caption, and nothing else.")
        if scope["method"] != "POST":
            return receive
        headers = Headers(scope=scope)
        if "transfer-encoding" in headers:
            raise Refusal(411, "Send a Content-Length.")
        if int(headers.get("content-length", 0)) > MAX_REQUEST_BYTES + LARGER_BODIES.get(path, 0):
            raise Refusal(413, f"The limit is {MAX_UPLOAD_MEGABYTES} MB for an upload, and 1 MB otherwise.")
        if path in LARGER_BODIES or not path.startswith("/gradio_api/"):
            return receive

        body = await Request(scope, receive).body()
        try:
            json.loads(body, object_hook=self._check_object)
        except (ValueError, RecursionError):
            raise Refusal(400, "The request is not JSON.") from None
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        return replay

    def _check_object(self, fields: dict[str, Any]) -> None:
        # Gradio looks for files at any depth of any input, a text box's included.
        if "path" in fields and not is_inside(self.folder, fields["path"]):
            raise Refusal(403, "Upload the photo itself: this server fetches no URL and opens no other file.")
