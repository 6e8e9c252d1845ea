"""The page and its files. They hold nothing private, so they need no login."""

from pathlib import Path

from fastapi import APIRouter, HTTPException
from fastapi.responses import HTMLResponse, Response
from jinja2 import Template

from captioner.decoding.options import Options
from captioner.demo.routes import LONGEST_TEXT, WIDEST_BEAM
from captioner.demo.uploads import GROUP, MAX_BATCH, MAX_UPLOAD_MEGABYTES
from captioner.images import PHOTO_SUFFIXES
from captioner.library.listing import CLIPS_BY_STILL, SYSTEM_FOLDERS
from captioner.overlay import OVERLAY_SUFFIXES

STATIC = Path(__file__).with_name("static")
EXAMPLES = Path(__file__).with_name("examples")
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".jpg": "image/jpeg"}


def page_routes(prefix: str) -> APIRouter:
    """`prefix` is the path under which a proxy shows the page."""
    files = {
        f"page/{folder.name}/{path.relative_to(folder).as_posix()}": path
        for folder in (STATIC, EXAMPLES)
        for path in sorted(folder.rglob("*"))
        if path.suffix in MEDIA_TYPES
    }
    files["offline.js"] = files.pop("page/static/offline.js")  # a worker serves only what lies below it
    settings = {
        "files": list(files),
        "suffixes": sorted(PHOTO_SUFFIXES),
        "systemFolders": sorted(SYSTEM_FOLDERS),
        "overlaySuffixes": OVERLAY_SUFFIXES,
        "clipsByStill": CLIPS_BY_STILL,
        "megabytes": MAX_UPLOAD_MEGABYTES,
        "most": MAX_BATCH,
        "group": GROUP,
    }
    html = Template(
        Path(__file__).with_name("page.html").read_text(encoding="utf-8"), autoescape=True
    ).render(
        prefix=prefix,
        settings=settings,
        examples=[path.name for path in sorted(EXAMPLES.glob("*.jpg"))],
        beam=Options.beam,
        widest_beam=WIDEST_BEAM,
        longest_text=LONGEST_TEXT,
    )
    router = APIRouter()

    @router.api_route("/", methods=["GET", "HEAD"])
    async def page() -> Response:
        return HTMLResponse(html)

    async def file(name: str = "") -> Response:
        if not (path := files.get(f"page/{name}" if name else "offline.js")):
            raise HTTPException(404)
        return Response(path.read_bytes(), media_type=MEDIA_TYPES[path.suffix])

    router.get("/offline.js")(file)
    router.get("/page/{name:path}")(file)
    return router
