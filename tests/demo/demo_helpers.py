"""A server of fake models that can be restarted, a proxy that can fail, and ways to use the page."""

import http.client
import http.server
import os
import shutil
import threading
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest import mock
from urllib.parse import urlsplit

import numpy as np
import pytest
from ball_captioner import COLOURS, BallCaptioner

from captioner.demo.models import Models
from captioner.demo.server import serving

MARKUP = "<img src=x onerror=alert(1)>${alert(2)}{{value}}"
BROWSER = os.environ.get("CAPTIONER_TEST_BROWSER", "chromium")
PROGRAM = shutil.which(BROWSER) or shutil.which(f"{BROWSER}-browser") or shutil.which(f"{BROWSER}-esr")
only_chromium = pytest.mark.skipif(BROWSER != "chromium", reason="it is written for Chromium")


class FakeDownload:
    """Half of it comes at once, and the rest when `finish` is set."""

    def __init__(self, megabytes):
        self.file, self.begun, self.finish = SimpleNamespace(megabytes=megabytes), False, threading.Event()

    def is_done(self):
        return self.finish.is_set()

    def megabytes_done(self):
        return self.file.megabytes / 2


class ColourRanker:
    """Knows that the sky is blue, which no caption says."""

    def rank(self, query, photos):
        wanted = COLOURS[{"sky": "blue", "snow": "white"}.get(query, "green")]
        scores = [-float(np.abs(photo.summary - wanted).sum()) for photo in photos]
        return sorted(enumerate(scores), key=lambda pair: -pair[1])


class BallModels(Models):
    def __init__(self, first=None):
        super().__init__(first or BallCaptioner("transformer"), others=["large", "lstm", "plain"])
        self.hub = {("large", "captions"): FakeDownload(800), ("transformer", "search"): FakeDownload(400)}

    def open(self, name, part):
        for download in self.downloads(name, part):
            download.begun = True
            download.finish.wait(60)
        return BallCaptioner(name, has_attention=name != "plain") if part == "captions" else ColourRanker()

    def downloads(self, name, part):
        return [self.hub[name, part]] if (name, part) in self.hub else []

    def input_size(self, name):
        return 70


class Demo(ExitStack):
    """`close` stops it, and `start` starts a new server on the same port."""

    def __init__(self, auth=None, **environment):
        super().__init__()
        self.auth, self.environment, self.port = auth, environment, None
        self.start()

    def start(self):
        self.models = BallModels()
        self.enter_context(mock.patch.dict(os.environ, self.environment))
        self.address = self.enter_context(serving(self.models, port=self.port, auth=self.auth))
        self.folder = os.environ["GRADIO_TEMP_DIR"]
        self.port = urlsplit(self.address).port


class Proxy(http.server.ThreadingHTTPServer):
    """In front of a Demo. It hangs up on requests that `drops` picks, and stalls those that `holds` picks."""

    def __init__(self, demo, strip=""):
        super().__init__(("127.0.0.1", 0), _Relay)
        self.demo, self.strip, self.release = demo, strip, threading.Event()
        self.drops = self.holds = lambda path, body: False
        self.address = f"http://127.0.0.1:{self.server_port}/"
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


class _Relay(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if proxy.holds(self.path, body):
            proxy.release.wait(60)
        if proxy.drops(self.path, body):
            return
        connection = http.client.HTTPConnection("127.0.0.1", proxy.demo.port)
        with suppress(OSError):
            connection.request(self.command, self.path.removeprefix(proxy.strip), body, dict(self.headers))
            response = connection.getresponse()
            self.send_response_only(response.status)
            for header in response.getheaders():
                if header[0].lower() != "transfer-encoding":
                    self.send_header(*header)
            self.end_headers()
            while block := response.read1():
                self.wfile.write(block)
        connection.close()

    do_POST = do_GET


def launch(driver, **settings):
    if BROWSER == "firefox":  # as it is installed, over WebDriver BiDi
        preferences = {
            "media.navigator.streams.fake": True,
            "media.navigator.permission.disabled": True,
            "browser.download.alwaysOpenPanel": False,  # it would take the keyboard
        }
        return driver.firefox.launch(
            channel="moz-firefox", executable_path=PROGRAM, firefox_user_prefs=preferences, **settings
        )
    flags = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    return driver.chromium.launch(executable_path=PROGRAM, args=flags, **settings)


def expect(locator):
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    return expect(locator)


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def saved_by(page, action):
    """The name and the content of the file that an action saves."""
    if BROWSER == "chromium":
        with page.expect_download() as started:
            action()
        return started.value.suggested_filename, started.value.path().read_bytes()
    # Playwright misses Firefox's report of a download, so its folder is watched.
    action()
    for _ in range(200):
        page.wait_for_timeout(100)
        files = list(page.downloads.iterdir())
        if len(files) == 1 and files[0].suffix != ".part" and (content := files[0].read_bytes()):
            files[0].unlink()
            return files[0].name, content
    pytest.fail("nothing was downloaded")


def download(page, name):
    return saved_by(page, button(page, name).click)


def show(page, path, words):
    page.set_input_files("#photo-file", path)
    expect(page.locator(".sentence:visible").first).to_contain_text(words)


def add(page, paths, counts):
    open_tab(page, "Batch")
    page.set_input_files("#photos-file", paths)
    expect(page.locator("#counts")).to_have_text(counts)


def caption_box(page, name):
    return page.get_by_label(f"Caption of {name}", exact=True)


def log_in(page, password):
    page.get_by_label("User", exact=True).fill("me")
    page.get_by_label("Password").fill(password)
    page.get_by_label("Password").press("Enter")
