"""Random words, colours, fonts and icons. Everything draws on `random`, which is seeded for each picture."""

# Word lists read better as text than as one word a line.
# ruff: noqa: SIM905

import colorsys
from collections.abc import Callable
from random import choice, choices, randint, random, uniform

from PIL import Image

Captioned = tuple[Image.Image, str]

NOUNS = """account access analysis archive balance budget build cache calendar capacity category channel
climate cloud coffee comment content cost data delivery design detail device download energy engine event
export feature file filter forecast format garden growth guide health history home import income index input
invoice item journey kitchen language layer level library market material measure memory message method model
module music network news note number office option order output overview package payment period plan policy
power price privacy process product profile project quality quarter range rate record region release report
request research result review route sample schedule science search season section security server service
setting signal source speed status step storage store summary supply support system task test time total
traffic travel update value version volume water weather week""".split()
LINKS = """the the the a a of of and and to to in for with on is are was that this from by at it can will
not each more new when which shows makes needs uses keeps every about after between""".split()

SANS = ["Roboto", "Open Sans", "Lato", "Liberation Sans", "DejaVu Sans", "Roboto Condensed"]
SERIF = ["Liberation Serif", "DejaVu Serif", "EB Garamond", "P052", "C059"]
MONO = ["DejaVu Sans Mono", "Liberation Mono", "Fira Code", "Noto Mono"]
DISPLAY = ["Comfortaa", "Lobster Two", "URW Gothic", "URW Bookman"]
# Font Awesome 4's objects and symbols, without its people and brands.
ICONS = (
    "\uf001\uf002\uf004\uf005\uf00c\uf013\uf015\uf017\uf019\uf023\uf024\uf02b\uf02d\uf030\uf041\uf043\uf06c"
    "\uf06d\uf072\uf073\uf075\uf07a\uf07b\uf0a3\uf0ac\uf0ad\uf0c2\uf0c3\uf0e0\uf0e7\uf0eb\uf0f3\uf0f4\uf121"
    "\uf12e\uf132\uf135\uf13d\uf14e\uf185\uf1b0\uf1b2\uf1b3\uf1bb\uf1c0\uf1d8\uf1eb\uf219"
)
# Shades that nobody would call by another name, so that a caption's colour is true.
SHADES = {
    "red": ["#d62728", "#e53935", "#b71c1c", "#f01818"],
    "blue": ["#1f77b4", "#1565c0", "#4285f4", "#1a3fb0", "#4aa3e8"],
    "green": ["#2ca02c", "#1b7a34", "#4caf50", "#6ab82e"],
    "orange": ["#ff7f0e", "#f57c00", "#fb8c1a"],
    "purple": ["#7b1fa2", "#8a4fc4", "#6a34b0"],
    "pink": ["#ff69b4", "#f472b6"],
    "yellow": ["#fdd835", "#f7d000"],
}


def chance(probability: float) -> bool:
    return random() < probability


def maybe(text: str, probability: float = 0.5) -> str:
    return text if chance(probability) else ""


def repeat(make: Callable[[], str], fewest: int, most: int, between: str = "") -> str:
    return between.join(make() for _ in range(randint(fewest, most)))


def word() -> str:
    return choice(NOUNS)


def title(most: int = 2) -> str:
    return repeat(word, 1, most, " ").capitalize()


def sentence(most: int = 16) -> str:
    return repeat(lambda: choice(choice([NOUNS, LINKS])), 3, most, " ").capitalize() + "."


def paragraph() -> str:
    return repeat(sentence, 2, 8, " ")


def amount() -> str:
    return f"{uniform(1, 10 ** randint(1, 3)):.2f}"


def font() -> str:
    return choice(choices([SANS, SERIF], [3, 1])[0])


def colour(darkest: float = 0.3, lightest: float = 0.55, saturation: float = 0.9) -> str:
    channels = colorsys.hls_to_rgb(random(), uniform(darkest, lightest), uniform(saturation / 2, saturation))
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def pale() -> str:
    return colour(0.78, 0.94)


def named_colour() -> tuple[str, str]:
    name = choice(list(SHADES))
    return name, choice(SHADES[name])


def with_article(phrase: str) -> str:
    return f"{'An' if phrase[0] in 'aeiou' else 'A'} {phrase}"
