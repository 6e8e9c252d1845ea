"""Printed pages, forms and receipts: clean, scanned, or photographed askew."""

from random import choice, getrandbits, randint, uniform

import numpy as np
from PIL import Image, ImageChops, ImageFilter, ImageOps

from .browser import Browser
from .filler import (
    MONO,
    SANS,
    SERIF,
    Captioned,
    amount,
    chance,
    colour,
    maybe,
    paragraph,
    repeat,
    sentence,
    title,
)
from .widgets import grid, section, style, table


def wear(captioned: Captioned) -> Captioned:
    """Leave a print clean, or make it look scanned or photographed."""
    picture, caption = captioned
    if chance(0.4):
        return captioned
    tint = choice(["#ffffff", "#f2f2f2", "#f3ead2", "#e6d8b5", "#dcdcdc"])
    picture = ImageChops.multiply(picture.convert("RGB"), Image.new("RGB", picture.size, tint))
    photographed = chance(0.5)
    ground = colour(0.1, 0.55, 0.35) if photographed else tint
    if photographed:
        picture = ImageOps.expand(picture, randint(40, 110), ground)
    width, height = picture.size
    slant = min(picture.size) * (0.1 if photographed else 0.015)
    corners = [value + uniform(-slant, slant) for value in (0, 0, 0, height, width, height, width, 0)]
    picture = picture.transform(
        picture.size, Image.Transform.QUAD, corners, Image.Resampling.BILINEAR, fillcolor=ground
    )
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(uniform(0, 0.8))))
    light = np.linspace(uniform(0.7, 1), 1, width)[:: choice([1, -1]), None]
    grain = np.random.default_rng(getrandbits(32)).normal(0, uniform(1, 7), (height, width, 1))
    return Image.fromarray((pixels * light + grain).clip(0, 255).astype(np.uint8)), caption


def print_out(browser: Browser, html: str, size: tuple[int, int], face: str, margin: int) -> Image.Image:
    extra = f"""body{{background:#fff;font-family:'{face}';padding:{margin}px}} a{{color:inherit}}
        main{{height:calc(100vh - {2 * margin}px);overflow:hidden}} .bar{{background:#ddd;color:#000}}"""
    return browser.render(f"{style(False, randint(10, 15), extra)}<main>{html}</main>", size)


def page(browser: Browser) -> Captioned:
    heading = maybe(f"<center><h1>{title(5)}</h1><p>{sentence()}</p></center>", 0.6)
    text = choice(
        [repeat(section, 2, 10), repeat(lambda: f"<p style='text-indent:2em'>{paragraph()}</p>", 14, 18)]
    )
    layout = f"columns:{choice([1, 1, 1, 2, 2, 3])};text-align:{choice(['left', 'justify'])}"
    html = f"{heading}<div style='{layout}'>{text}</div>"
    size = choice([(620, 860), (620, 860), (520, 800), (720, 460)])
    return wear(
        (
            print_out(browser, html, size, choice(SERIF * 2 + SANS + MONO[:2]), randint(20, 70)),
            "A page of printed text.",
        )
    )


def form(browser: Browser) -> Captioned:
    blank = choice(["line", "field"])

    def part() -> str:
        blanks = repeat(lambda: f"<div class={blank} style='height:2.8em'>{title()}:</div>", 3, 8)
        ticks = repeat(lambda: f"☐ {title()} &nbsp; ", 0, 6)
        return f"<div class=bar><b>{title(4)}</b></div>{grid(blanks, randint(1, 3))}<p>{ticks}</p>"

    html = f"<h1>{title(3)}</h1><p>{sentence()}</p>{repeat(part, 2, 4)}{maybe(table(5, 4))}"
    return wear((print_out(browser, html, (620, 860), choice(SANS + SERIF), 45), "A printed form."))


def receipt(browser: Browser) -> Captioned:
    def line(name: str) -> str:
        return f"<div style='display:flex'><span class=grow>{name.upper()}</span>{amount()}</div>"

    count, rule = randint(4, 16), "<hr style='border:0;border-top:1px dashed'>"
    html = f"<center><h2>{title().upper()}</h2>{sentence(6)}<br>{randint(10**7, 10**9)}</center>{rule}"
    html += "".join(line(title()) for _ in range(count))
    html += f"{rule}{line('tax')}<h3>{line('total')}</h3>{line('cash')}{rule}<center>THANK YOU</center>"
    size = (randint(260, 340), 330 + 20 * count)
    return wear((print_out(browser, html, size, choice(MONO), 20), "A printed receipt."))
