"""Screenshots of web pages, phone apps, desktop programs and slides."""

from dataclasses import dataclass
from html import escape
from pathlib import Path
from random import choice, randint, randrange

from PIL.Image import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer
from pygments.styles import get_style_by_name

from .browser import Browser, Size
from .filler import (
    MONO,
    Captioned,
    amount,
    chance,
    colour,
    maybe,
    pale,
    paragraph,
    repeat,
    sentence,
    title,
    word,
)
from .widgets import (
    bullets,
    button,
    field,
    grid,
    icon,
    menu,
    photo,
    section,
    sidebar,
    small_chart,
    style,
    table,
    title_bar,
    toolbar,
)

FILE_ICONS = "\uf07b\uf07b\uf15c"
WEB_PAGE = "A screenshot of a web page."


def desktop_size() -> Size:
    return choice([(1024, 576), (1024, 640), (960, 720), (1200, 640), (800, 600), (760, 860)])


def code() -> str:
    def function() -> str:
        statements = [
            lambda: f"{word()}_{word()} = {word()}.{word()}({word()}, {randint(0, 99)})",
            lambda: f'if {word()} is not None:\n        raise ValueError("{sentence(6)}")',
            lambda: f"for {word()} in self.{word()}:\n        {word()}[{word()!r}] += {amount()}",
            lambda: f"# {sentence(9)}",
        ]
        body = repeat(lambda: f"    {choice(statements)()}\n", 2, 7)
        return f"def {word()}_{word()}({repeat(word, 1, 4, ', ')}):\n{body}    return {word()}\n"

    return repeat(lambda: f"import {word()}\n", 0, 4) + repeat(function, 5, 6, "\n")


def shell_command(prompt: str) -> str:
    output = choice(
        [
            lambda: f"-rw-r--r-- 1 root root {randint(0, 99999):6} {word()}.{choice(['txt', 'py', 'log'])}",
            lambda: f"[<span style='color:#3b4'> OK </span>] {sentence()}",
            lambda: repeat(lambda: f"{word():14}", 5, 5),
            lambda: f"{randint(1, 9999):6} {amount():>8} {amount():>8}  /usr/{repeat(word, 1, 4, '/')}",
            lambda: escape(f"{title()}: [{'=' * randint(3, 30) + '>':31}] {amount()} MB"),
            sentence,
        ]
    )
    return f"{prompt} {word()} --{word()}\n" + repeat(output, 1, 12, "\n")


def phone_frame(content: str) -> str:
    status = f"<b class=grow>{randint(1, 12)}:{randint(10, 59)}</b><i>\uf012 \uf1eb \uf241</i>"
    return (
        f"<div class={choice(['bar', 'line'])}><div class=row style='font-size:12px'>{status}</div>"
        f"<div class=row><i>\uf053</i><h3 class=grow>{title()}</h3>{icon()}</div></div>{content}"
    )


@dataclass
class Screens:
    browser: Browser
    photos: list[Path]
    documentation: list[list[Path]]

    def web_page(self) -> Captioned:
        layouts = [self._article, self._shop, self._landing, self._results, self._form, self._dashboard]
        address = f"<div class='field grow' style='padding:.2em 1em'>{word()}.example/{word()}</div>"
        frame = maybe(title_bar() + f"<div class='row line'><i>\uf060 \uf061 \uf021</i>{address}</div>", 0.4)
        header = f"<div class='row {choice(['bar', 'line'])}'><h2 class=grow>{icon()} {title(1)}</h2>"
        header += f"{menu(3, 6)}{maybe(button())}</div>"
        main = f"<div class=grow style='padding:1em {randint(2, 9)}%'>{choice(layouts)()}</div>"
        html = f"{frame}{header}<div style='display:flex'>{maybe(sidebar(), 0.35)}{main}</div>"
        return self._render(html, desktop_size()), WEB_PAGE

    def _article(self) -> str:
        side = choice(["left", "right"])
        picture = f"<div style='float:{side};margin:1em'>{photo(self.photos, '20em', '14em')}</div>"
        return f"<h1>{sentence(8)}</h1><small>{title(4)}</small>{maybe(picture, 0.7)}{repeat(section, 4, 5)}"

    def _shop(self) -> str:
        height, priced = f"{randint(7, 13)}em", chance(0.5)

        def card() -> str:
            details = f"${amount()} ★★★★<br>{button()}" if priced else f"<small>{sentence()}</small>"
            return f"<div class=card>{photo(self.photos, '100%', height)}<b>{title(3)}</b><br>{details}</div>"

        return f"<h2>{title(3)}</h2>" + grid(repeat(card, 6, 10), randint(3, 5))

    def _landing(self) -> str:
        pitch = (
            f"<div class=grow><h1 style='font-size:3em'>{title(4)}</h1><p>{sentence()}</p>{button()}</div>"
        )
        banner = maybe(f"color:#fff;background:linear-gradient(120deg,{colour()},{colour()})")
        cards = repeat(lambda: f"<div class=card><h2>{icon()} {title(1)}</h2>{sentence()}</div>", 3, 6)
        picture = maybe(photo(self.photos, "45%", "17em"), 0.7)
        return f"<div class=row style='padding:2em;{banner}'>{pitch}{picture}</div>{grid(cards, 3)}"

    def _results(self) -> str:
        illustrated = chance(0.4)

        def result() -> str:
            text = f"<a style='font-size:1.25em'>{sentence(8)}</a><br><small>{word()}.example</small><br>"
            picture = photo(self.photos, "9em", "5.5em") if illustrated else ""
            return f"<div class=row>{picture}<div>{text}{sentence(28)}</div></div>"

        return f"<div class=field><i>\uf002</i> {title(3)}</div>{repeat(result, 6, 9)}"

    def _form(self) -> str:
        content = f"<h2>{title(3)}</h2>{repeat(field, 2, 7)}{button()}"
        return f"<div class=card style='margin:auto;padding:2em;width:{randint(55, 100)}%'>{content}</div>"

    def _dashboard(self) -> str:
        figures = repeat(lambda: f"<div class=card>{title()}<h1>{amount()}</h1></div>", 4, 4)
        charts = repeat(lambda: f"<div class=card>{title(3)}{small_chart()}</div>", 2, 6)
        return maybe(grid(figures, 4), 0.7) + maybe(grid(charts, 3), 0.8) + table(14, randint(4, 6))

    def documentation_page(self) -> Captioned:
        if not self.documentation:
            return self.web_page()
        return self.browser.open(choice(choice(self.documentation)), desktop_size()), WEB_PAGE

    def phone_app(self) -> Captioned:
        def setting() -> str:
            end = choice(["<i>\uf105</i>", "<a><i style='font-size:2em'>\uf205</i></a>", amount()])
            return f"<div class='row line'><a>{icon()}</a><div class=grow>{title(3)}</div>{end}</div>"

        def entry() -> str:
            text = f"<b>{title(3)}</b><br><small>{sentence(9)}</small>"
            return f"<div class='row line'>{photo(self.photos, '4em', '4em')}<div>{text}</div></div>"

        def post() -> str:
            content = f"<p>{sentence()}</p>{photo(self.photos, '100%', '12em')}"
            return f"{content}<div class=row>{repeat(icon, 3, 4)}</div>"

        def tile() -> str:
            shape = f"background:{colour()};color:#fff;font-size:1.6em"
            return f"<center><div class=card style='{shape}'>{icon()}</div><small>{title(1)}</small></center>"

        content = choice(
            [
                lambda: repeat(setting, 9, 16),
                lambda: repeat(entry, 6, 9),
                lambda: repeat(post, 3, 3),
                lambda: grid(repeat(tile, 12, 24), 4),
                lambda: f"<h1>{amount()}</h1>{small_chart()}{repeat(setting, 4, 8)}",
                lambda: repeat(field, 3, 6) + button(),
            ]
        )()
        return self._phone(content, repeat(icon, 4, 5)), "A screenshot of an app on a phone."

    def chat(self) -> Captioned:
        sent = choice(["background:var(--accent);color:#fff", f"background:{pale()};color:#111"])
        shape = "width:fit-content;max-width:75%;padding:.5em .8em;margin:.6em 0;"
        shape += f"border-radius:{randint(6, 20)}px"
        sides = [f"{sent};margin-left:auto", "background:#8883"]
        bubbles = repeat(lambda: f"<div style='{shape};{choice(sides)}'>{sentence()}</div>", 6, 14)
        footer = f"{icon()}<div class='field grow'><small>Message</small></div><a><i>\uf1d8</i></a>"
        return self._phone(bubbles, footer), "A screenshot of a chat on a phone."

    def _phone(self, content: str, footer: str) -> Image:
        place = "position:fixed;bottom:0;width:100%;padding:1em;background:var(--back);"
        place += "justify-content:space-around"
        html = phone_frame(
            f"<div style='padding:0 .8em'>{content}</div><div class=row style='{place}'>{footer}</div>"
        )
        return self._render(html, (choice([360, 390, 412]), randint(660, 860)), 15)

    def editor(self) -> Captioned:
        dark = chance(0.6)
        themes = ["monokai", "dracula", "one-dark", "nord"] if dark else ["default", "vs", "tango", "xcode"]
        theme = get_style_by_name(choice(themes))
        formatter = HtmlFormatter(style=theme, noclasses=True, linenos=choice(["inline", False]))
        html = highlight(code(), PythonLexer(), formatter)
        if chance(0.7):
            tabs = f"<div class='row line'>{repeat(lambda: f'<span>{word()}.py ✕</span>', 1, 5)}</div>"
            html = (
                f"<div style='display:flex'>{maybe(sidebar(), 0.7)}<div class=grow>{tabs}{html}</div></div>"
            )
            html = title_bar() + maybe(toolbar()) + html
        sheet = style(dark, randint(12, 18), f"pre{{font-family:'{choice(MONO)}';margin:0;padding:1em}}")
        return self.browser.render(sheet + html, desktop_size()), "A screenshot of computer code."

    def terminal(self) -> Captioned:
        ink, ground = choice(
            [("#ddd", "#000"), ("#4e4", "#000"), ("#eee", colour(0.08, 0.2)), ("#111", "#fff")]
        )
        prompt = f"<b style='color:{colour(0.45, 0.6)}'>~/{word()}{choice('$#%')}</b>"
        look = (
            f"margin:0;padding:.4em;height:100vh;font:1em/1.25 {choice(MONO)};color:{ink};background:{ground}"
        )
        text = repeat(lambda: shell_command(prompt), 3, 9, "\n")
        html = f"{maybe(title_bar(), 0.6)}<pre style='{look}'>{text}\n{prompt} █</pre>"
        return self._render(
            html, (randint(600, 950), randint(350, 620))
        ), "A screenshot of a terminal with text."

    def spreadsheet(self) -> Captioned:
        filled_rows, filled_columns = randint(8, 36), randint(3, 12)
        columns = [(choice([amount, amount, word]), maybe(pale(), 0.15)) for _ in range(12)]
        cells = "<tr><th>" + "".join(f"<th>{letter}" for letter in "ABCDEFGHIJKL")
        for row in range(1, 40):
            cells += f"<tr><th>{row}"
            for column, (make, shade) in enumerate(columns):
                text = (make() if row > 1 else f"<b>{title(1)}</b>") * (
                    row < filled_rows and column < filled_columns
                )
                cells += f"<td style='background:{shade}'>{text}"
        head = f"{title_bar()}<div class=row>{menu(5, 9)}</div>{repeat(toolbar, 1, 2)}"
        head += f"<div class='row line'>fx &nbsp; =SUM(B2:B{filled_rows})</div>"
        extra = "td,th{border:1px solid #8885;padding:1px 6px}td{min-width:6em}th{background:#8883}"
        html = style(chance(0.12), randint(11, 15), extra) + f"{head}<table>{cells}</table>"
        return self.browser.render(html, desktop_size()), "A screenshot of a spreadsheet."

    def window(self) -> Captioned:
        def file() -> str:
            symbol = f"<a style='font-size:2.6em'><i>{choice(FILE_ICONS)}</i></a>"
            return f"<center>{symbol}<br>{word()}</center>"

        buttons = f"<p style='text-align:right'>{button()}<button>Cancel</button> <button>OK</button></p>"
        content = choice(
            [
                grid(repeat(file, 8, 24), randint(4, 6)),
                table(randint(6, 16), randint(3, 5)),
                grid(repeat(field, 4, 8), randint(1, 2)) + buttons,
                f"<div class=row><a style='font-size:3em'>{icon()}</a>{paragraph()}</div>"
                f"{maybe(field())}{buttons}",
            ]
        )
        html = title_bar() + maybe(f"<div class='row line'>{menu(4, 7)}</div>") + maybe(toolbar())
        html += f"<div style='display:flex'>{maybe(sidebar(), 0.4)}"
        html += f"<div class=grow style='padding:1em'>{content}</div></div>"
        if chance(0.5):
            html = f"<div style='height:100vh;background:#8882'>{html}</div>"
            return self._render(
                html, (randint(560, 860), randint(360, 560))
            ), "A screenshot of a computer program."
        place = f"left:{randint(3, 20)}%;top:{randint(4, 18)}%;width:{randint(60, 77)}%;max-height:74%"
        wallpaper = f"linear-gradient({randrange(360)}deg,{colour()},{colour()})"
        html = (
            f"<div style='height:100vh;background:{wallpaper}'></div>"
            f"<div class=card style='position:fixed;{place};padding:0;background:var(--back)'>{html}</div>"
            f"<div class='row bar' style='position:fixed;bottom:0;width:100%'>{repeat(icon, 4, 12)}</div>"
        )
        return self._render(html, desktop_size()), "A screenshot of a computer program."

    def slide(self) -> Captioned:
        side = choice(
            ["", "", photo(self.photos, "35%", "9em"), f"<div style='width:40%'>{small_chart()}</div>"]
        )
        content = choice(
            [
                f"<h1 class={choice(['bar', 'line'])} style='padding:.4em'>{title(4)}</h1>"
                f"<div class=row><div class=grow>{bullets()}</div>{side}</div>",
                f"<h1><a>{title(4)}</a></h1>{bullets()}",
                f"<center style='padding-top:20vh'><h1>{title(5)}</h1><a>{sentence(7)}</a></center>",
            ]
        )
        edge = f"border-{choice(['top', 'left', 'bottom'])}:{randint(0, 50)}px solid var(--accent)"
        html = f"<div style='height:100vh;padding:.5em 1.5em;{edge}'>{content}</div>"
        return self._render(
            html, (choice([720, 960]), 540), randint(22, 28)
        ), "A presentation slide with text."

    def plain_table(self) -> Captioned:
        rows, columns = randint(4, 16), randint(3, 7)
        html = f"<div style='padding:1em'>{maybe(f'<b>{title(5)}</b>')}{table(rows, columns)}</div>"
        sheet = style(chance(0.15), 15, "table{height:calc(100vh - 4em)}")
        return self.browser.render(
            sheet + html, (columns * 115 + 90, rows * 38 + 100)
        ), "A table of text and numbers."

    def _render(self, html: str, size: Size, text_size: int | None = None) -> Image:
        return self.browser.render(style(chance(0.28), text_size or randint(12, 16)) + html, size)
