"""Charts of random numbers, drawn by matplotlib."""

from collections.abc import Callable
from random import choice, getrandbits, randint, uniform

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from .filler import SANS, Captioned, chance, colour, named_colour, title

STYLES = [
    "default",
    "default",
    "classic",
    "ggplot",
    "bmh",
    "dark_background",
    "fivethirtyeight",
    "seaborn-v0_8",
    "seaborn-v0_8-whitegrid",
]
Draw = Callable[[Axes, np.random.Generator], str]


def bars(axes: Axes, numbers: np.random.Generator) -> str:
    count, series = randint(3, 12), choice([1, 1, 2, 3])
    places, values = np.arange(count), numbers.uniform(0.1, 1, (series, count)) * 10 ** randint(1, 4)
    draw, label = (axes.bar, axes.set_xticks) if chance(0.7) else (axes.barh, axes.set_yticks)
    label(places, [title(1)[: 45 // count] for _ in places])
    if series == 1:
        name, shade = named_colour()
        drawn = draw(places, values[0], uniform(0.4, 0.9), color=shade)
        if chance(0.3):
            axes.bar_label(drawn, fmt="%.0f")
        return f"A bar chart with {name} bars."
    stacked = chance(0.4)
    for number, row in enumerate(values):
        if stacked:
            draw(places, row, 0.7, values[:number].sum(0), label=title())
        else:
            draw(places + number * 0.8 / series, row, 0.8 / series, label=title())
    axes.legend()
    return "A bar chart."


def lines(axes: Axes, numbers: np.random.Generator) -> str:
    count, series = choice([8, 15, 50, 300]), choice([1, 1, 2, 3, 5])
    x = np.linspace(0, uniform(3, 20), count)
    name, shade = named_colour()
    marker, smooth = choice(["", "o", "s"]) if count < 20 else "", chance(0.35)
    for _ in range(series):
        curve = choice(
            [np.sin(x * uniform(0.3, 1)), np.exp(-x * uniform(0.1, 1)), np.sqrt(x * uniform(0.1, 1))]
        )
        y = curve if smooth else numbers.normal(0.1, 1, count).cumsum()
        axes.plot(
            x, y, marker=marker, linewidth=uniform(1, 3), color=shade if series == 1 else None, label=title()
        )
    if series == 1:
        return f"A line chart with {'an' if name == 'orange' else 'a'} {name} line."
    axes.legend(loc=randint(1, 4))
    return "A line chart."


def pie(axes: Axes, numbers: np.random.Generator) -> str:
    values = numbers.uniform(1, 8, randint(3, 8))
    axes.pie(
        values,
        labels=[title(1) for _ in values],
        colors=choice([None, [colour(0.4, 0.7) for _ in values]]),
        autopct=choice([None, "%.0f%%"]),
        startangle=randint(0, 359),
        wedgeprops={"width": choice([1, 1, 0.45]), "edgecolor": choice(["white", "none"])},
    )
    return "A pie chart."


def scatter(axes: Axes, numbers: np.random.Generator) -> str:
    series = choice([1, 1, 2, 4])
    name, shade = named_colour()
    for _ in range(series):
        x = numbers.normal(uniform(0, 5), 1, randint(20, 300))
        y = x * uniform(-1, 1) + numbers.normal(0, uniform(0.2, 1), len(x))
        axes.scatter(x, y, s=randint(8, 50), color=shade if series == 1 else colour(), linewidths=0)
    return f"A scatter plot with {name} dots." if series == 1 else "A scatter plot."


def histogram(axes: Axes, numbers: np.random.Generator) -> str:
    name, shade = named_colour()
    axes.hist(
        numbers.gamma(uniform(1, 20), 3, 900),
        randint(10, 40),
        color=shade,
        edgecolor=choice(["none", "white"]),
    )
    return f"A bar chart with {name} bars."


def heat_map(axes: Axes, numbers: np.random.Generator) -> str:
    values = numbers.normal(size=(randint(5, 25), randint(5, 25)))
    colours = choice(["viridis", "coolwarm", "magma", "Blues", "YlOrRd", "jet", "RdYlGn"])
    axes.figure.colorbar(
        axes.imshow(choice([values, values.cumsum(0).cumsum(1)]), cmap=colours, aspect="auto")
    )
    axes.grid(False)
    return "A heat map chart."


def chart(draw: Draw) -> Captioned:
    settings = {"font.family": choice([*SANS, "Liberation Serif"]), "font.size": randint(8, 12)}
    settings |= dict.fromkeys(["axes.spines.top", "axes.spines.right"], chance(0.5))
    with matplotlib.style.context([choice(STYLES), settings]):
        figure = Figure(
            (6.4, uniform(3.4, 6)),
            dpi=100,
            facecolor=matplotlib.rcParams["savefig.facecolor"].replace("auto", "white"),
        )
        canvas = FigureCanvasAgg(figure)
        axes = figure.add_axes((0.15, 0.15, 0.8, 0.74))
        caption = draw(axes, np.random.default_rng(getrandbits(32)))
        if chance(0.75):
            axes.set_title(title(4))
        if draw is not pie and chance(0.6):
            axes.set(xlabel=title(), ylabel=title())
        canvas.draw()
        return Image.fromarray(np.asarray(canvas.buffer_rgba())), caption
