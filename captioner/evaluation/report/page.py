"""One HTML page that needs no other file, no script and no network."""

import base64
import io
from html import escape
from importlib.resources import files

import numpy as np
from PIL import Image, ImageOps

from captioner.datasets import Example
from captioner.errors import PhotoError
from captioner.evaluation.objects import ObjectNames
from captioner.evaluation.outputs import REPORT_OPENING
from captioner.evaluation.report.charts import TILE, context_map, length_chart, principal_plane
from captioner.evaluation.report.tables import (
    LABELS,
    Table,
    cell,
    comparison_table,
    heading,
    score_table,
    vocabulary_table,
)
from captioner.evaluation.scoring import Scoring, Summary
from captioner.images import open_photo
from captioner.overlay import fit, heat_map
from captioner.results import Caption

SHOWN_PHOTOS, SHOWN_WORDS, SHOWN_REFERENCES = 6, 4, 5
PHOTO_SIDE, OVERLAY_SIDE = 420, 240
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def _open(example: Example, side: int) -> Image.Image | None:
    try:
        return open_photo(example.path, side) if example.path else None
    except PhotoError:
        return None


def _embedded(image: Image.Image) -> str:
    content = io.BytesIO()
    image.info.clear()  # the page is for sharing, and Pillow would copy a JPEG's comment into it
    image.save(content, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(content.getvalue()).decode()}"


def _table(table: Table) -> str:
    rows = []
    for number, row in enumerate(table):
        tags = ["td" if number and column else "th" for column in range(len(row))]
        cells = (
            f"<{tag}>{escape(text)} <small>{escape(remark)}</small></{tag}>"
            for tag, (text, remark) in zip(tags, row, strict=True)
        )
        rows.append(f"<tr>{''.join(cells)}</tr>")
    return f'<div class="wide"><table>{"".join(rows)}</table></div>'


def _section(title: str, explanation: str, content: str = "") -> str:
    return f'<section><h2>{title}</h2><p class="aside">{explanation}</p>{content}</section>'


def _overlays(image: Image.Image, caption: Caption) -> str:
    if caption.attention is None:
        return ""
    objects = {mention.position for mention in ObjectNames().mentions(caption.words)}
    # After the names of objects, long words are the likeliest to stand for something in the photo.
    ranked = sorted(range(len(caption.words)), key=lambda i: (i not in objects, -len(caption.words[i])))
    small = fit(image, OVERLAY_SIDE)
    figures = (
        f'<figure><img alt="Attention" src="{_embedded(heat_map(small, caption.attention[i]))}">'
        f"<figcaption>{escape(caption.words[i])} <small>{caption.probabilities[i]:.0%}</small>"
        "</figcaption></figure>"
        for i in sorted(ranked[:SHOWN_WORDS])
    )
    return f'<div class="overlays">{"".join(figures)}</div>'


def _card(scoring: Scoring, example: Example, score: str) -> str:
    first, *others = scoring.systems
    picture = overlays = ""
    if image := _open(example, PHOTO_SIDE):
        picture = f'<img alt="{escape(example.name)}" src="{_embedded(fit(image, PHOTO_SIDE))}">'
        overlays = _overlays(image, first.captions[example]) if first.captions else ""
    compared = "".join(f"<p><small>{escape(s.name)}:</small> {escape(s.texts[example])}</p>" for s in others)
    references = "".join(f"<li>{escape(text)}</li>" for text in example.captions[:SHOWN_REFERENCES])
    return (
        f'<article>{picture}<div><p class="aside"><b>{score}</b> {escape(example.name)}</p>'
        f"<h3>{escape(first.texts[example]) or '(empty)'}</h3>{compared}"
        f"<ul>{references}</ul>{overlays}</div></article>"
    )


def _extremes(scoring: Scoring) -> str:
    measure = scoring.measures[0][0]
    key = "CIDEr" if len(scoring.examples) > 1 else "ROUGE_L"
    scores = measure.reduce(measure.table)[:, measure.keys.index(key)]
    ranked = np.argsort(-scores, kind="stable")
    best = ranked[: min(SHOWN_PHOTOS, (len(ranked) + 1) // 2)]
    worst = ranked[len(best) :][::-1][:SHOWN_PHOTOS]
    return "".join(
        _section(
            title,
            f"By each photo's own {LABELS[key]}. The references are listed under the caption.",
            "".join(
                _card(scoring, scoring.examples[row], f"{LABELS[key]} {100 * scores[row]:.0f}")
                for row in rows
            ),
        )
        for title, rows in (("Best photos", best), ("Worst photos", worst))
        if len(rows)
    )


def _vocabulary(summary: Summary) -> str:
    repeated = summary["vocabulary"]["captions"]["repeated"]
    rows = [[(text or "(empty)", ""), (str(times), "")] for text, times in repeated.items()]
    commonest = _table([[("Most repeated captions", ""), ("Photos", "")], *rows]) if rows else ""
    return _section(
        "Vocabulary",
        "A system that plays safe uses few words and repeats itself. "
        "Each photo's first reference is the yardstick.",
        f'<div class="pair">{_table(vocabulary_table(summary))}{commonest}</div>',
    )


def _map(scoring: Scoring) -> str:
    title = "Map of context vectors"
    system = next((system for system in scoring.systems if system.captions), None)
    if system is None:
        return _section(
            title, "A results file has no context vectors. Score or compare with a model to see them."
        )

    def thumbnail(row: int) -> str | None:
        image = _open(scoring.examples[row], 2 * TILE)
        return _embedded(ImageOps.fit(image, (2 * TILE, 2 * TILE))) if image else None

    places, share = principal_plane(
        np.stack([system.captions[example].context for example in scoring.examples])
    )
    labels = [f"{example.name}: {system.texts[example]}" for example in scoring.examples]
    return _section(
        title,
        "Photos placed by the first two principal components of the encoder's summary of each "
        f"({share:.0%} of the variance). A number counts the photos behind a tile. Hover for the caption.",
        context_map(places, labels, thumbnail),
    )


def render_report(scoring: Scoring, summary: Summary) -> bytes:
    title = escape(heading(summary))
    headline = "".join(
        "<div><small>{}</small><b>{}</b><small>{}</small></div>".format(LABELS[key], *cell(summary, key))
        for key in ("CIDEr", "Bleu_4", "METEOR", "ROUGE_L", "pointing")
        if key in summary
    )
    explanation = "Times 100, with 95% bootstrap intervals over photos."
    if "CHAIRs" in summary:
        explanation += " CHAIR is the share of captions (s) or object words (i) that name something absent."
    if "pointing" in summary:
        explanation += " Pointing is how often attention peaks inside the object that a word names."
    parts = [
        f'{REPORT_OPENING}<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f'<meta name="viewport" content="width=device-width, initial-scale=1"><title>{title}</title>',
        f"<style>{files(__package__).joinpath('page.css').read_text()}</style></head><body>",
        f'<h1>{title}</h1><div class="headline">{headline}</div>',
        *(f'<p class="note">{escape(note)}</p>' for note in summary["notes"]),
        _section("Scores", explanation, _table(score_table(summary))),
        _section(
            "Comparison",
            "p is how often swapping the two systems' captions at random gives as wide a gap.",
            _table(comparison_table(summary)),
        )
        if "comparison" in summary
        else "",
        _section(
            "BLEU against reference length",
            "Photos in bands, by the mean number of words in their references, with 95% intervals.",
            f'<div class="wide">{length_chart(scoring)}</div>',
        ),
        _extremes(scoring),
        _vocabulary(summary),
        _map(scoring),
        f"<footer>Signature: <code>{escape(summary['signature'])}</code></footer></body></html>\n",
    ]
    return "\n".join(parts).encode(errors="backslashreplace")
