"""Pieces of HTML that web pages, apps and printed pages share."""

import base64
import io
from pathlib import Path
from random import choice, randint

from PIL import Image

from .filler import ICONS, amount, chance, colour, font, maybe, paragraph, repeat, sentence, title, word


def style(dark: bool, size: int, extra: str = "") -> str:
    background = colour(0.05, 0.16, 0.3) if dark else choice(["#fff", "#fff", colour(0.94, 0.98, 0.5)])
    accent = colour(0.5, 0.65) if dark else choice([colour(), colour(), "#1a5fd0"])
    return f"""<style>:root{{--back:{background};--accent:{accent};--round:{choice([0, 3, 6, 14])}px}}
    *{{box-sizing:border-box}} i{{font:1.2em FontAwesome}} a{{color:var(--accent)}} small{{opacity:.65}}
    body{{margin:0;font:{size}px/{choice([1.25, 1.4, 1.6])} '{font()}';background:var(--back);
      color:{"#e4e4e4" if dark else "#1c1c1c"};overflow:hidden}}
    .row{{display:flex;gap:1em;align-items:center;padding:.6em 1em}} .grow{{flex:1;min-width:0}}
  .bar{{{choice(["background:var(--accent);color:#fff", "background:#8882", "background:#222;color:#eee"])}}}
    .line{{border-bottom:1px solid #8884}} h1,h2,h3{{margin:.5em 0;line-height:1.15}}
    .card,.field{{border:1px solid #8886;border-radius:var(--round);padding:.6em;overflow:hidden}}
    .card{{{maybe("background:#8881")}}} img{{object-fit:cover;border-radius:var(--round)}}
    button{{font:inherit;border:0;padding:.4em 1.2em;border-radius:var(--round);background:var(--accent);
      color:#fff}} table{{border-collapse:collapse;width:100%}}
    td,th{{{choice(["border", "border-bottom"])}:1px solid #8887;padding:{randint(1, 7)}px 8px;
      text-align:{choice(["left", "right", "center"])};white-space:nowrap}}
    {maybe("tr:nth-child(even){background:#8882}", 0.4)} {extra}</style>"""


def icon() -> str:
    return f"<i>{choice(ICONS)}</i>"


def button() -> str:
    return f"<button>{title(1)}</button> "


def photo(photos: list[Path], width: str, height: str) -> str:
    buffer = io.BytesIO()
    with Image.open(choice(photos)) as picture:
        picture.thumbnail((320, 320))
        picture.convert("RGB").save(buffer, "JPEG")
    data = base64.b64encode(buffer.getvalue()).decode()
    return f"<img style='width:{width};height:{height}' src='data:image/jpeg;base64,{data}'>"


def grid(cells: str, columns: int) -> str:
    layout = f"display:grid;gap:1em;margin:1em 0;grid-template-columns:repeat({columns},1fr)"
    return f"<div style='{layout}'>{cells}</div>"


def table(rows: int, columns: int) -> str:
    makers = [title] + [
        choice([amount, amount, word, lambda: str(randint(0, 9999))]) for _ in range(columns - 1)
    ]
    head = "".join(f"<th>{title(1)}" for _ in makers)
    body = "".join("<tr>" + "".join(f"<td>{make()}" for make in makers) for _ in range(rows))
    return f"<table><tr class=bar>{head}{body}</table>"


def field() -> str:
    if chance(0.35):
        kind = choice(["checkbox", "radio", "range"])
        return "<p>" + repeat(lambda: f"<input type={kind} {maybe('checked')}> {title()} ", 1, 2) + "</p>"
    return f"<div style='margin:.6em 0'>{title(3)}<div class=field>{maybe(title(3))}&nbsp;</div></div>"


def bullets() -> str:
    return f"<ul>{repeat(lambda: f'<li>{sentence(9)}', 3, 6)}</ul>"


def section() -> str:
    text = repeat(lambda: f"<p>{paragraph()} {maybe(f'<a>{title(3)}</a>')} {sentence()}</p>", 1, 3)
    return maybe(f"<h3>{title(4)}</h3>", 0.7) + text + maybe(bullets(), 0.2)


def menu(fewest: int, most: int) -> str:
    return repeat(lambda: f"<span>{title(1)}</span>", fewest, most)


def sidebar() -> str:
    icons = chance(0.5)
    items = repeat(lambda: f"<div class=row>{icon() if icons else ''}{title()}</div>", 5, 20)
    return f"<div class='{maybe('bar')}' style='flex:0 0 {randint(12, 17)}em;min-height:100vh'>{items}</div>"


def toolbar() -> str:
    return f"<div class='row line' style='background:#8882'>{repeat(icon, 5, 22)}</div>"


def title_bar() -> str:
    lights = "".join(f"<b style='color:{shade}'>●</b>" for shade in ("#f55", "#fb2", "#2c4"))
    content = choice([f"{lights} {title(3)}", f"<span class=grow>{title(3)}</span>— &nbsp; □ &nbsp; ✕"])
    return f"<div class='row bar' style='padding:.3em 1em'>{content}</div>"


def small_chart() -> str:
    heights = [randint(5, 55) for _ in range(12)]
    bars = "".join(f"<rect x={x * 10} y={y} width=7 height=60 />" for x, y in enumerate(heights))
    points = " ".join(f"{x * 11},{y}" for x, y in enumerate(heights))
    line = f"<polyline points='{points}' fill=none stroke='{colour()}' />"
    return f"<svg viewBox='0 0 120 60' fill='{colour()}'>{choice([bars, line])}</svg>"
