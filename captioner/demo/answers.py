"""What the page shows, as JSON for the scripts in `static/`.

An answer carries its own pictures, with a heat layer for every word of every candidate. So choosing a word
needs no request, and no picture has an address that another visitor could open.
"""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from captioner import overlay
from captioner.decoding.grammar import OPENERS
from captioner.decoding.options import Options
from captioner.errors import PhotoError
from captioner.images import Photo, open_photo
from captioner.images.loading import REDUCED_DECODING_PIXELS
from captioner.model.pieces import opening_pieces, word_places
from captioner.results import Caption, rounded

if TYPE_CHECKING:
    from captioner.inference import Captioner

Answer = dict[str, Any]
Edges = Sequence[float] | None

PHOTO_SIDE = 960
THUMBNAIL_SIDE = 320
LAYER_SIDE = 64  # a layer is smooth already, so the browser can stretch it the rest of the way
MAX_CANDIDATES = 5
SUMMARY_TYPE = "<f2"  # the browser keeps a summary for each photo, and sends them all back for a search
FILLERS = frozenset(f"{OPENERS} up down out off top front there this it be been being".split())
LOOKED = 1.5  # times an even share of attention


def explore(models: Sequence["Captioner"], photo: Path, beam: int, prefix: str, region: Edges) -> Answer:
    options, typed = _options(beam, prefix), len(word_places(opening_pieces(prefix)))
    # Models get the file, not the picture on show, so that they see the pixels that the command would.
    results = [_result(model, model.caption(photo, options, region=region), typed) for model in models]
    return {"photo": _shown(photo), "results": results}


def explain(model: "Captioner", photo: Path, sentence: str) -> Answer:
    return {
        "photo": _shown(photo),
        "results": [_result(model, model.explain(photo, sentence))],
        "typed": True,
    }


def animate(model: "Captioner", photo: Path, sentence: str, region: Edges, unsure: bool) -> bytes:
    # An explained sentence is not held to the model's threshold, so the page says what it showed.
    caption = replace(model.explain(photo, sentence, region=region), unsure=unsure)
    return overlay.animation(open_photo(photo, overlay.FRAME_SIDE), caption)


def cards(model: "Captioner", photos: Sequence[Photo], input_size: int | None) -> list[Answer]:
    """For each photo of a batch, its captions and a thumbnail, or why it has none."""
    answers: list[Answer] = []
    inputs: list[Photo] = []
    for photo in photos:
        try:
            image = open_photo(photo, input_size or THUMBNAIL_SIDE)
        except PhotoError as error:
            answers.append({"error": error.cause})
            continue
        answers.append({"photo": _picture(image, THUMBNAIL_SIDE, quality=75)})
        # One decoding serves the model too, unless the loader would reduce the picture a second time.
        inputs.append(
            image if input_size and image.width * image.height <= REDUCED_DECODING_PIXELS else photo
        )
    readable = [answer for answer in answers if "photo" in answer]
    for answer, best in zip(readable, model.try_batch(inputs, _options(Options.beam)), strict=True):
        answer |= {"error": best.cause} if isinstance(best, PhotoError) else _card(best)
    return answers


def summary_of(stored: bytes) -> np.ndarray:
    """The vector that a card carried."""
    return np.frombuffer(stored, SUMMARY_TYPE).astype(np.float32)


def _options(beam: int, prefix: str = "") -> Options:
    # Asking for more candidates than the beam holds would widen it, and could change the caption.
    return Options(beam=beam, n_best=min(beam, MAX_CANDIDATES), prefix=prefix)


def _card(best: Caption) -> Answer:
    return {
        "candidates": [_scored(caption) for caption in (best, *best.alternatives)],
        "keywords": best.keywords,
        "summary": base64.b64encode(best.context.astype(SUMMARY_TYPE).tobytes()).decode(),
    }


def _scored(caption: Caption) -> Answer:
    return {"text": caption.text, "confidence": rounded(caption.confidence), "unsure": bool(caption.unsure)}


def _result(model: "Captioner", best: Caption, typed: int = 0) -> Answer:
    return {
        "model": model.name,
        "note": overlay.NO_ATTENTION if best.attention is None else "",
        "candidates": [_candidate(caption, typed) for caption in (best, *best.alternatives)],
    }


def _candidate(caption: Caption, typed: int) -> Answer:
    """The first `typed` words are the visitor's."""
    words: list[Answer] = [
        {
            "word": word,
            "probability": float(chance),
            "typed": place < typed,
            "filler": word.lower() in FILLERS,
        }
        for place, (word, chance) in enumerate(zip(caption.words, caption.probabilities, strict=True))
    ]
    answer = _scored(caption) | {"words": words}
    if caption.attention is None:
        return answer
    # A region's maps are empty over the rest of the photo, so only the cells that it covers are sent.
    rows, columns = np.nonzero(caption.attention.any(0))
    covered = caption.attention[:, rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    side = max(LAYER_SIDE, 3 * max(caption.attention.shape[1:]))
    for word, whole, cells in zip(words, caption.attention, covered, strict=True):
        word["cells"] = cells.astype(float).round(4).tolist()
        word["layer"] = _link(overlay.heat_layer(whole, (side, side)), "png", compress_level=1)
    return answer | {
        "grid": caption.attention.shape[1:],
        "corner": [int(rows.min()), int(columns.min())],
        "spots": spots(covered, [word["filler"] for word in words]).tolist(),
    }


def spots(maps: np.ndarray, fillers: Sequence[bool]) -> np.ndarray:
    """For each cell, the word that gave it most among those that looked there, or -1.

    Fillers are passed over. They spread their attention, so they would win wherever nothing else looked.
    """
    looked = maps >= LOOKED / maps[0].size
    looked[np.asarray(fillers)] = False
    return np.where(looked.any(0), (maps * looked).argmax(0), -1)


def _shown(photo: Path) -> Answer:
    # That is the shorter side, and asking for less lets a JPEG decode faster.
    return _picture(open_photo(photo, PHOTO_SIDE // 2), PHOTO_SIDE, quality=85)


def _picture(image: Image.Image, side: int, quality: int) -> Answer:
    image = image.copy()
    image.thumbnail((side, side), Image.Resampling.HAMMING, reducing_gap=1)
    return {"link": _link(image, "jpeg", quality=quality), "width": image.width, "height": image.height}


def _link(image: Image.Image, kind: str, **settings: int) -> str:
    content = io.BytesIO()
    image.save(content, kind, **settings)
    return f"data:image/{kind};base64,{base64.b64encode(content.getvalue()).decode()}"
