"""From a request's body to a photo in memory, within the limits."""

import asyncio
import io
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from fastapi import HTTPException, Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from captioner.service.batching import busy
from captioner.service.limits import MEGABYTE, Limits
from captioner.service.metrics import Metrics
from captioner.service.schema import Parameters


class Upload(NamedTuple):
    name: str | None
    content: bytes


class FormInMemory(MultiPartParser):
    spool_max_size = sys.maxsize


class Uploads:
    def __init__(self, limits: Limits, metrics: Metrics) -> None:
        self._limits = limits
        self._held = 0
        metrics.held.set_function(lambda: self._held)

    @asynccontextmanager
    async def receiving(self, request: Request) -> AsyncIterator[Upload]:
        """The photo, which counts against the limit on memory until the block ends."""
        limits, size = self._limits, 0

        async def chunks(deadline: asyncio.Timeout) -> AsyncGenerator[bytes, None]:
            nonlocal size
            async for chunk in request.stream():
                self._check(size + len(chunk), len(chunk))
                size += len(chunk)
                self._held += len(chunk)
                # Each byte earns a little time, so that neither silence nor a trickle can go on for ever.
                earned = (deadline.when() or 0) + len(chunk) / limits.slowest_upload
                deadline.reschedule(min(earned, asyncio.get_running_loop().time() + limits.patience))
                yield chunk

        declared = int(request.headers.get("content-length", 0))
        self._check(declared, declared)
        read = _from_form if _is_form(request) else _from_body
        try:
            try:
                async with asyncio.timeout(limits.patience) as deadline:
                    upload = await read(request, chunks(deadline))
            except TimeoutError:
                raise HTTPException(408, f"the upload stalled after {size:,} bytes; send it again") from None
            yield upload
        finally:
            self._held -= size

    def _check(self, whole: int, more: int) -> None:
        if whole > self._limits.body_bytes:
            limit = self._limits.body_bytes / MEGABYTE
            raise HTTPException(413, f"the body is over the limit of {limit:g} MB; send a smaller file")
        if self._held + more > self._limits.held_bytes:
            raise busy("other uploads fill the memory that is set aside for them")


def _is_form(request: Request) -> bool:
    # Any other type is passed over: curl calls whatever it sends a URL-encoded form.
    kind, options = parse_options_header(request.headers.get("content-type"))
    return kind.lower() == b"multipart/form-data" and b"boundary" in options


async def _from_body(request: Request, chunks: AsyncGenerator[bytes, None]) -> Upload:
    body = io.BytesIO()
    async for chunk in chunks:
        body.write(chunk)
    return Upload(None, body.getvalue())


async def _from_form(request: Request, chunks: AsyncGenerator[bytes, None]) -> Upload:
    try:
        form = await FormInMemory(request.headers, chunks, max_files=1, max_fields=100).parse()
    except MultiPartException as error:
        raise HTTPException(400, f"the form cannot be read: {error.message}") from None
    try:
        file = next((value for _, value in form.multi_items() if isinstance(value, UploadFile)), None)
        if file is None:
            raise HTTPException(400, "the form has no file; send one, as curl -F photo=@dog.jpg does")
        for name, value in form.multi_items():
            if value is not file and name in Parameters.model_fields:
                raise HTTPException(422, f"{name} goes in the query, and not in the form: ?{name}=...")
        await file.seek(0)
        return Upload(file.filename or None, await file.read())
    finally:
        await form.close()
