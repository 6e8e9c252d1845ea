"""The questions that the page asks. Nothing is kept between them but an upload and the models."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, Depends, HTTPException, Request
from fastapi.responses import JSONResponse, Response
from pydantic import Base64Bytes, BaseModel, Field

from captioner.decoding.options import Options
from captioner.demo import answers
from captioner.demo.models import COMPARED, Models, NotLoadedError, Part
from captioner.demo.uploads import GROUP, MAX_BATCH, UploadGoneError, claimed
from captioner.errors import CaptionerError
from captioner.io.parallel import core_count
from captioner.library.search.ranking import Described

WIDEST_BEAM = 10
LONGEST_TEXT = 500

Text = Annotated[str, Field(max_length=LONGEST_TEXT)]
Result = TypeVar("Result")


class Wanted(BaseModel):
    model: str
    part: Part
    may_download: bool = False


class Question(BaseModel):
    """About one uploaded photo."""

    path: str
    name: str
    model: str
    compare: bool = False
    beam: int = Field(Options.beam, ge=1, le=WIDEST_BEAM)
    prefix: Text = ""
    sentence: str = ""
    unsure: bool = False
    region: tuple[float, float, float, float] | None = None


class Card(BaseModel):
    summary: Base64Bytes
    text: str
    keywords: list[str]


class Search(BaseModel):
    model: str
    query: Text
    photos: list[Card] = Field(max_length=MAX_BATCH)


class Turns:
    """Runs as many jobs at once as there are cores, and turns one away if too many are waiting."""

    def __init__(self, most_waiting: int) -> None:
        self.limiter = CapacityLimiter(core_count())
        self.places = core_count() + most_waiting  # only the event loop's thread changes it

    async def take(self, job: Callable[..., Result], *arguments: object) -> Result:
        if not self.places:
            raise HTTPException(429, "The server's queue is full.")
        self.places -= 1
        try:
            return await to_thread.run_sync(job, *arguments, limiter=self.limiter)
        finally:
            self.places += 1


def question_routes(models: Models, folder: Path, turns: Turns) -> APIRouter:
    # Answers are returned as responses, which spares FastAPI a walk through each of their numbers.
    router = APIRouter(prefix="/page", dependencies=[Depends(_require_login)])

    @router.get("/models")
    async def offered() -> Response:
        return JSONResponse({"models": models.names, "cores": core_count()})

    @router.post("/load")
    def load(wanted: Wanted) -> Response:
        return JSONResponse(models.prepare(wanted.model, wanted.part, wanted.may_download))

    @router.post("/explore")
    async def explore(asked: Question) -> Response:
        names = dict.fromkeys([asked.model, *(COMPARED if asked.compare else ())])
        chosen = [models.captioner(name) for name in names]
        with claimed(folder, asked.path, asked.name) as photo:
            if asked.sentence:
                return JSONResponse(await turns.take(answers.explain, chosen[0], photo, asked.sentence))
            settings = asked.beam, asked.prefix, asked.region
            return JSONResponse(await turns.take(answers.explore, chosen, photo, *settings))

    @router.post("/animate")
    async def animate(asked: Question) -> Response:
        model = models.captioner(asked.model)
        with claimed(folder, asked.path, asked.name) as photo:
            shown = asked.sentence, asked.region, asked.unsure
            content = await turns.take(answers.animate, model, photo, *shown)
        return Response(content, media_type="image/gif")

    @router.post("/batch")
    async def batch(request: Request) -> Response:
        async with request.form(max_files=GROUP) as form:
            name = str(form.get("model"))
            photos = [part.file for part in form.getlist("photos") if not isinstance(part, str)]
            model, size = models.captioner(name), models.input_size(name)
            return JSONResponse(await turns.take(answers.cards, model, photos, size))

    @router.post("/search")
    async def search(asked: Search) -> Response:
        ranker = models.ranker(asked.model)
        try:
            photos = [
                Described(answers.summary_of(one.summary), one.text, one.keywords) for one in asked.photos
            ]
            return JSONResponse(await turns.take(ranker.rank, asked.query, photos))
        except CaptionerError:
            raise
        except ValueError as error:  # the summaries are not of this model's size
            raise CaptionerError(f"{asked.model} has changed since it captioned these photos") from error

    return router


async def _require_login(request: Request) -> None:
    if not await request.app.is_authenticated(request):
        raise HTTPException(401, "Log in first.")


async def refusal(_: Request, error: CaptionerError) -> Response:
    """The status tells `static/connection.js` what it can do about the error."""
    fields: dict[str, Any] = {"detail": str(error)}
    if isinstance(error, NotLoadedError):
        return JSONResponse(fields | {"model": error.name, "part": error.part}, 409)
    return JSONResponse(fields, 410 if isinstance(error, UploadGoneError) else 400)
