"""What the page shows, as JSON for the scripts in `static/`.

An answer carries its own pictures, with a heat layer for every word of every candidate. So choosing a word
needs no request, and no picture has an address that another visitor could open.
"""

import base64
import io
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from PIL import Image

from captioner import overlay
from captioner.decoding.options import Options
from captioner.demo.uploads import Upload
from captioner.errors import PhotoError
from captioner.images import open_photo
from captioner.records import Record
from captioner.records.formats import render
from captioner.results import Caption

if TYPE_CHECKING:
    from captioner.inference import Captioner

Answer = dict[str, Any]

PHOTO_SIDE = 960
THUMBNAIL_SIDE = 280
LAYER_SIZE = (64, 64)  # a layer is smooth already, so the browser can stretch it the rest of the way
MAX_CANDIDATES = 5
PROGRESS_SECONDS = 0.3
DOWNLOAD_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


def explore(models: Sequence["Captioner"], upload: Upload, options: Options) -> Answer:
    # Models get the file, not the picture on show, so that they see the pixels that the command would.
    return _answer(upload, [(model, model.caption(upload.path, options)) for model in models])


def explain(model: "Captioner", upload: Upload, sentence: str) -> Answer:
    return _answer(upload, [(model, model.explain(upload.path, sentence))]) | {"typed": True}


def animate(model: "Captioner", upload: Upload, sentence: str) -> Answer:
    photo = open_photo(upload.path, overlay.FRAME_SIDE)
    content = overlay.animation(photo, model.explain(upload.path, sentence))
    return {"name": f"{upload.path.stem}.attention.gif", "link": data_link("image/gif", content)}


def caption_batch(model: "Captioner", uploads: Sequence[Upload | PhotoError]) -> Iterator[Answer]:
    """The gallery as it grows. The last answer has the downloads."""
    cards: list[Answer] = []
    records: list[Record] = []
    results = model.try_many([upload.path for upload in uploads if isinstance(upload, Upload)], Options())
    shown = float("-inf")
    for upload in uploads:
        if time.monotonic() - shown > PROGRESS_SECONDS:
            yield {"total": len(uploads), "cards": list(cards)}
            shown = time.monotonic()
        result = next(results) if isinstance(upload, Upload) else upload
        if isinstance(result, PhotoError):
            cards.append({"name": upload.name, "error": result.cause})
        elif isinstance(upload, Upload):
            records.append(Record.of(upload.name, result))
            cards.append({"name": upload.name, "photo": _picture(upload, THUMBNAIL_SIDE), **_summary(result)})
    downloads = {name: data_link(kind, render(name, records)) for name, kind in DOWNLOAD_TYPES.items()}
    yield {"total": len(uploads), "cards": cards, "downloads": downloads if records else {}}


def data_link(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def _answer(upload: Upload, results: Sequence[tuple["Captioner", Caption]]) -> Answer:
    return {
        "photo": _picture(upload, PHOTO_SIDE),
        "results": [
            {
                "model": model.name,
                "note": overlay.NO_ATTENTION if best.attention is None else "",
                "candidates": [_candidate(caption) for caption in (best, *best.alternatives)],
            }
            for model, best in results
        ],
    }


def _summary(caption: Caption) -> Answer:
    return {"text": caption.text, "confidence": float(caption.confidence), "unsure": bool(caption.unsure)}


def _candidate(caption: Caption) -> Answer:
    words: list[Answer] = [
        {"word": word, "probability": float(probability)}
        for word, probability in zip(caption.words, caption.probabilities, strict=True)
    ]
    if caption.attention is not None:
        for word, cells in zip(words, caption.attention, strict=True):
            word["cells"] = cells.astype(float).round(4).tolist()
            word["layer"] = _encode(overlay.heat_layer(cells, LAYER_SIZE), "png", compress_level=1)
    return _summary(caption) | {"words": words}


def _picture(upload: Upload, side: int) -> Answer:
    photo = open_photo(upload.path, side // 2)  # the shorter side; asking for less lets a JPEG decode faster
    photo.thumbnail((side, side))
    return {"link": _encode(photo, "jpeg", quality=85), "width": photo.width, "height": photo.height}


def _encode(image: Image.Image, kind: str, **settings: int) -> str:
    content = io.BytesIO()
    image.save(content, kind, **settings)
    return data_link(f"image/{kind}", content.getvalue())
