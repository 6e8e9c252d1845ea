from contextlib import ExitStack

import pytest
from ball_captioner import ball_photo
from demo_helpers import BROWSER, PROGRAM, Demo, Proxy, launch, show


@pytest.fixture(scope="module")
def demo():
    with Demo() as demo:
        yield demo


@pytest.fixture
def proxy(demo):
    with Proxy(demo) as proxy:
        yield proxy


@pytest.fixture(scope="module")
def driver():
    """Not for the whole session: its event loop would be in the way of other tests' own."""
    if PROGRAM is None:
        pytest.skip(f"needs {BROWSER} on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        yield driver


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def browser(driver, downloads):
    with launch(driver, downloads_path=downloads) as browser:
        yield browser


@pytest.fixture
def visit(browser, downloads):
    """Opens an address as a new visitor. The page must raise no script error, and stay on its own server."""
    faults = []

    def visit(address, width=1280, height=900, **settings):
        context = stack.enter_context(
            browser.new_context(viewport={"width": width, "height": height}, **settings)
        )
        page = context.new_page()
        page.requests, page.downloads = [], downloads
        own = (address.rstrip("/"), "data:", "blob:")
        page.on("request", lambda request: page.requests.append(request.url))
        page.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        # In Firefox, the page's policy refuses the style that Playwright adds for a screenshot.
        page.on("pageerror", lambda error: "style-src-elem" in error.message or faults.append(error))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Security" in line.text and faults.append(line.text))
        page.goto(address)
        return page

    with ExitStack() as stack:
        yield visit
    assert faults == []


@pytest.fixture
def page(visit, demo):
    return visit(demo.address)


@pytest.fixture
def ball(page, tmp_path):
    """The Explore tab, showing a red ball on green."""
    show(page, ball_photo(tmp_path / "ball.jpg"), "a red ball on the green ground")
    return page
