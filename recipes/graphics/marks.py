"""Logos, icons, QR codes and barcodes, drawn with Pillow."""

import subprocess
from functools import cache
from random import choice, randint, randrange, uniform

import barcode
import qrcode
from barcode.writer import ImageWriter
from PIL import Image, ImageDraw, ImageFont, ImageOps

from .filler import (
    DISPLAY,
    ICONS,
    SANS,
    SERIF,
    Captioned,
    chance,
    colour,
    named_colour,
    sentence,
    title,
    with_article,
)


@cache
def font_file(pattern: str) -> str:
    return subprocess.check_output(["fc-match", "--format=%{file}", pattern], text=True)


def lettering(text: str, pattern: str, size: int) -> Image.Image:
    face = ImageFont.truetype(font_file(pattern), size)
    mask = Image.new("L", (size * (len(text) + 2), size * 2))
    ImageDraw.Draw(mask).text((size // 2, size // 4), text, 255, face)
    return mask.crop(mask.getbbox())


def emblem(symbol: Image.Image) -> Image.Image:
    """The symbol alone, or cut out of a plain shape."""
    if chance(0.35):
        return ImageOps.contain(symbol, (400, 400))
    mask = Image.new("L", (400, 400))
    draw = ImageDraw.Draw(mask)
    if chance(0.65):
        draw.rounded_rectangle((0, 0, 399, 399), choice([0, 80, 199, 199]), 255)
    else:
        draw.regular_polygon((200, 200, 200), randint(5, 8), choice([0, 30]), 255)
    symbol = ImageOps.contain(symbol, (230, 230))
    mask.paste(0, (200 - symbol.width // 2, 200 - symbol.height // 2), symbol)
    return mask


def rosette() -> Image.Image:
    petal, mask = Image.new("L", (400, 400)), Image.new("L", (400, 400))
    box = (randint(130, 190), 10, randint(230, 290), randint(130, 220))
    choice([ImageDraw.Draw(petal).ellipse, ImageDraw.Draw(petal).rectangle])(
        box, choice([255, None]), 255, 18
    )
    count = randint(3, 8)
    for number in range(count):
        mask.paste(255, mask=petal.rotate(360 * number / count, Image.Resampling.BILINEAR))
    return mask


def compose(masks: list[Image.Image], noun: str) -> Captioned:
    """Set the masks beside or above each other, and colour them."""
    name, ink = named_colour()
    ground_name, ground = "white", "white"
    scheme = choice(["plain", "plain", "plain", "black ink", "black ground", "reversed", "mixed", "mixed"])
    if scheme == "black ink":
        name, ink = "black", "#111111"
    elif scheme == "black ground":
        ground_name, ground = "black", "#080808"
    elif scheme == "reversed":
        ground_name, ground, name, ink = name, ink, "white", "white"
    along = randrange(2)
    size = [max(mask.size[axis] for mask in masks) for axis in range(2)]
    size[along] = sum(mask.size[along] + 50 for mask in masks) - 50
    picture, position = Image.new("RGB", (size[0], size[1]), ground), 0
    for mask in masks:
        corner = [(size[axis] - mask.size[axis]) // 2 for axis in range(2)]
        corner[along] = position
        position += mask.size[along] + 50
        paint = Image.new("RGB", mask.size, ink)
        if scheme == "mixed":
            ramp = Image.linear_gradient("L").rotate(choice([0, 90])).resize(mask.size)
            paint = ImageOps.colorize(ramp, colour(), colour())
        picture.paste(paint, (corner[0], corner[1]), mask)
    picture = ImageOps.expand(picture, (randint(10, 200), randint(10, 200)), ground)
    subject = noun if scheme == "mixed" else f"{name} {noun}"
    return picture, f"{with_article(subject)} on {with_article(ground_name).lower()} background."


def logo() -> Captioned:
    face = choice(SANS + SERIF + DISPLAY * 2) + choice(["", ":bold", ":bold", ":bold:italic"])
    name = choice([str.upper, str.lower, str.title])(title(1))
    text = lettering(name, face, round(uniform(150, 280)))
    mark = emblem(
        choice(
            [lettering(choice(ICONS), "FontAwesome", 400), lettering(name[0].upper(), face, 400), rosette()]
        )
    )
    return compose(choice([[mark, text]] * 4 + [[text], [emblem(rosette())]]), "logo")


def icon() -> Captioned:
    return compose([emblem(lettering(choice(ICONS), "FontAwesome", 400))], "icon")


def qr_code() -> Captioned:
    code = qrcode.QRCode(border=randint(1, 8))
    code.add_data(sentence())
    return code.make_image(fill_color=choice(["black", "black", colour(0.1, 0.3)])).get_image(), "A QR code."


def bar_code() -> Captioned:
    code = barcode.get(choice(["ean13", "code128", "upca"]), str(randrange(10**11, 10**12)), ImageWriter())
    return code.render({"module_height": uniform(8, 20), "module_width": 0.33}), "A barcode."
