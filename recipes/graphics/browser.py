"""Turn HTML into pictures with one Chromium page that loads nothing from the network."""

import io
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--no-first-run",
]
Size = tuple[int, int]


class Browser:
    def __init__(self, page: Page) -> None:
        self.page = page

    def render(self, html: str, size: Size) -> Image.Image:
        self.page.set_content("<!doctype html>" + html)
        return self._capture(size)

    def open(self, path: Path, size: Size) -> Image.Image:
        self.page.goto(path.absolute().as_uri())
        picture = self._capture(size)
        self.page.goto("about:blank")
        return picture

    def _capture(self, size: Size) -> Image.Image:
        self.page.set_viewport_size({"width": size[0], "height": size[1]})
        return Image.open(io.BytesIO(self.page.screenshot(type="jpeg", quality=95, caret="initial")))


@contextmanager
def open_browser() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
        yield Browser(chromium.new_page(offline=True, java_script_enabled=False))
        chromium.close()
