"""The routes."""

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import Annotated, Any

from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from captioner import __version__
from captioner.errors import PhotoError, UsageError
from captioner.inference import require_own_model
from captioner.service.batching import Answer, Batcher, Outcome
from captioner.service.metrics import Metrics
from captioner.service.schema import PHOTO_BODY, REFUSALS, CaptionRecord, Health, Parameters, Problem
from captioner.service.uploads import Uploads

CLIENT_LEFT = 499  # as nginx logs it


def application(uploads: Uploads, batcher: Batcher, metrics: Metrics, token: str | None) -> ASGIApp:
    app = FastAPI(
        title="Captioner",
        version=__version__,
        docs_url=None,  # both pages load their scripts from another host
        redoc_url=None,
        telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
        generate_unique_id_function=lambda route: route.name,
    )
    guards = [Depends(_bearer_check(token))] if token else []

    @app.post(
        "/caption",
        dependencies=guards,
        response_model=CaptionRecord,
        responses={status: {"model": Problem, "description": cause} for status, cause in REFUSALS.items()},
        openapi_extra={"requestBody": PHOTO_BODY},
    )
    async def caption(request: Request, parameters: Annotated[Parameters, Query()]) -> Response:
        """Describe the photo that is the body, or the one file in a form."""
        options = parameters.options()
        if parameters.keywords:
            require_own_model(batcher.model_name, "keywords")
        batcher.require_room()
        async with uploads.receiving(request) as upload:
            outcome = await _while_connected(request, batcher.submit(upload.content, options))
        name = parameters.file_name or upload.name
        if isinstance(outcome, PhotoError):
            return _problem(400, f"{name or 'the body'}: {outcome.cause}")
        metrics.unsure.inc(outcome.unsure)
        record = outcome.to_record(
            file_name=name,
            keywords=parameters.keywords,
            attention=parameters.attention,
            alternatives=options.n_best > 1,
        )
        return JSONResponse(record)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> Health:
        """The model is loaded. This needs no token, and does not wait for the queue."""
        return Health(status="ok")

    @app.get("/metrics", dependencies=guards, response_class=PlainTextResponse)
    async def prometheus_metrics() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        unknown = f"no such parameter; there are {', '.join(Parameters.model_fields)}"
        fault = error.errors()[0]
        cause = unknown if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        return _problem(422, f"{fault['loc'][-1]}: {cause}")

    @app.exception_handler(UsageError)
    async def impossible(request: Request, error: UsageError) -> Response:
        return _problem(422, str(error))

    @app.exception_handler(ClientDisconnect)
    async def left(request: Request, error: ClientDisconnect) -> Response:
        return Response(status_code=CLIENT_LEFT)

    @app.exception_handler(Exception)
    async def failed(request: Request, error: Exception) -> Response:
        return _problem(500, f"the service failed with {type(error).__name__}; its log has the cause")

    return _measured(app, metrics)


def _problem(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)


def _bearer_check(token: str) -> Callable[..., Awaitable[None]]:
    expected = os.fsencode(token)

    async def check(
        given: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    ) -> None:
        if not (given and secrets.compare_digest(given.credentials.encode("latin-1"), expected)):
            cause = "the token is wrong" if given else "send the header Authorization: Bearer TOKEN"
            raise HTTPException(401, cause, {"WWW-Authenticate": "Bearer"})

    return check


async def _while_connected(request: Request, answer: Answer) -> Outcome:
    """A client that gives up, and perhaps asks again, should not leave its photo in the queue."""
    leaving = asyncio.ensure_future(request.receive())  # after the body, the only message is a disconnection
    either: list[asyncio.Future[Any]] = [answer, leaving]
    try:
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if not answer.done():
            raise ClientDisconnect
        return answer.result()
    finally:
        leaving.cancel()
        answer.cancel()


def _measured(app: ASGIApp, metrics: Metrics) -> ASGIApp:
    async def measuring(scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                metrics.requests.labels(message["status"]).inc()
                if message["status"] == 200:
                    metrics.seconds.observe(time.perf_counter() - began)
            await send(message)

        await app(scope, receive, counting if scope["path"] == "/caption" else send)

    return measuring
