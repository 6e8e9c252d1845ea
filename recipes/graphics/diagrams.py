"""Flow charts and network diagrams, laid out by Graphviz."""

import io
import subprocess
from random import choice, randint, randrange

from PIL import Image

from .filler import Captioned, chance, colour, font, maybe, pale, repeat, title


def lay_out(kind: str, statements: list[str]) -> Image.Image:
    ground, ink = (
        ("#1c1f26", "#dddddd") if chance(0.15) else (choice(["white", "white", "#f4f4f0"]), "#222222")
    )
    face = font()
    source = f"""{kind} {{ bgcolor="{ground}" size="6.6,6.6!" pad=0.25 fontname="{face}" fontcolor="{ink}"
        node [fontname="{face}" color="{ink}" fontcolor="{ink}"]
        edge [fontname="{face}" color="{ink}" fontcolor="{ink}" penwidth={choice([1, 1, 2])}]
        {"; ".join(statements)} }}"""
    result = subprocess.run(["dot", "-Tpng"], input=source.encode(), capture_output=True, check=True)
    return Image.open(io.BytesIO(result.stdout))


def flow_chart() -> Captioned:
    count = randint(4, 14)
    fills = [pale() for _ in range(randint(1, 4))]
    shapes = choice(
        [["box"], ["box"] * 4 + ["diamond", "ellipse"], ["box"] * 3 + ["cylinder", "note"], ["record"]]
    )
    statements = [
        f"rankdir={choice(['TB', 'LR'])} ratio={choice([0.55, 0.75, 1, 1.3])}",
        f"splines={choice(['true', 'polyline', 'ortho'])}",
    ]
    filled, rounded = chance(0.7), maybe("rounded,")
    for number in range(count):
        shape = choice(shapes)
        label = repeat(title, 2, 4, "|") if shape == "record" else repeat(title, 1, 2, "\\n")
        look = f'style="{rounded}filled" fillcolor="{choice(fills)}" fontcolor=black' if filled else ""
        statements.append(f'{number} [label="{label}" shape={shape} {look}]')
    for number in [*range(1, count), *(randrange(1, count) for _ in range(randint(0, 3)))]:
        label = maybe(f'xlabel="{title(1)}"', 0.15)
        statements.append(
            f"{randrange(max(0, number - 4), number)} -> {number} [{label} {maybe('style=dashed', 0.1)}]"
        )
    if chance(0.3):
        statements.append(f'subgraph cluster {{ label="{title()}" color="{colour()}" 1 2 3 }}')
    return lay_out("digraph", statements), "A diagram of boxes joined by arrows."


def network() -> Captioned:
    count, labelled = randint(5, 35), chance(0.6)
    fills = [pale() if labelled else colour() for _ in range(randint(1, 4))]
    statements = [
        f"layout={choice(['neato', 'fdp', 'twopi'])} overlap=scale",
        "node [shape=circle style=filled fontcolor=black]",
    ]
    statements += [
        f'{number} [label="{number if labelled else ""}" fillcolor="{choice(fills)}"]'
        for number in range(count)
    ]
    ends = [*range(1, count), *(randrange(1, count) for _ in range(randint(0, count)))]
    statements += [f"{randrange(number)} -- {number}" for number in ends]
    return lay_out("strict graph", statements), "A diagram of circles joined by lines."
