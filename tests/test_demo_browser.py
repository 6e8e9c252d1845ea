"""The demo as a person uses it, in headless Chromium."""

import io
import os
import shutil
from unittest import mock

import numpy as np
import pytest
from ball_captioner import BALL, BallCaptioner, ball_photo
from PIL import Image

from captioner.demo.server import serving
from captioner.demo.uploads import MAX_UPLOAD_BYTES
from captioner.records import Record
from captioner.records.formats import render

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="needs Chromium on PATH")

MODELS = [BallCaptioner("transformer"), BallCaptioner("lstm"), BallCaptioner("plain", has_attention=False)]
MARKUP = "<img src=x onerror=alert(1)>${alert(2)}{{value}}"


@pytest.fixture(scope="module")
def visit():
    """One page for all the tests, since loading it is most of their cost."""
    flags = ["--disable-gpu", "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with mock.patch.dict(os.environ), serving(MODELS) as address, playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=CHROMIUM, args=flags)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        requests, faults = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", faults.append)
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(address)
        yield page, address, requests, faults
        browser.close()


@pytest.fixture
def page(visit, tmp_path):
    """The Explore tab showing a ball. Each test must also raise no script error and stay on localhost."""
    page, address, requests, faults = visit
    open_tab(page, "Explore")
    page.set_input_files("#photo-file", ball_photo(tmp_path / "before.jpg", "white"))
    expect(page.locator("#explore .sentence")).to_contain_text("white")
    page.set_input_files("#photo-file", ball_photo(tmp_path / "ball.jpg"))
    expect(page.locator("#explore .sentence")).to_have_text("a red ball on the green ground")
    yield page
    assert [url for url in requests if not url.startswith((address, "data:", "blob:"))] == []
    assert faults == []


def open_tab(page, name):
    page.get_by_role("tab", name=name).click()


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def light_at(page, x, y):
    picture = Image.open(io.BytesIO(page.locator("#explore .frame").screenshot())).convert("L")
    assert picture.width / picture.height == pytest.approx(3, rel=0.02)
    return picture.getpixel((int(x * picture.width), int(y * picture.height)))


def downloaded(page, control):
    with page.expect_download() as download:
        control.click()
    return download.value.path().read_bytes()


def test_choosing_words_moves_the_heat_without_asking_the_server(page, visit):
    _, address, requests, _ = visit
    before = len(requests)
    button(page, "ball").click()
    on_ball, off_ball = light_at(page, *BALL), light_at(page, 0.3, 0.6)
    button(page, "ground").click()
    assert on_ball > light_at(page, *BALL) + 40
    assert off_ball < light_at(page, 0.3, 0.6)
    assert [url for url in requests[before:] if url.startswith(f"{address}gradio_api")] == []


def test_the_keyboard_moves_between_words_and_candidates(page):
    button(page, "Photo").focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    page.keyboard.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#explore .label")).to_have_text("ball80% likely")
    for key in ["Tab"] * 4 + ["Enter"]:  # past Play, Download GIF and the first candidate
        page.keyboard.press(key)
    expect(page.locator("#explore .sentence")).to_contain_text("floor")


def test_all_words_the_matrix_and_the_animation(page):
    button(page, "All words").click()
    expect(page.locator("#explore .panel")).to_have_count(7)
    button(page, "Alignment").click()
    expect(page.locator("#explore .line:not(.crops) i")).to_have_count(7 * 14 * 14)
    button(page, "ball").click()
    expect(page.locator("#explore .key")).to_contain_text("row 4, column 12")
    for _ in range(2):
        assert Image.open(io.BytesIO(downloaded(page, button(page, "Download GIF")))).n_frames == 8


def test_beam_width_and_prefix(page):
    beam, prefix = (
        page.get_by_label("number input for Beam width"),
        page.get_by_label("Start the caption with"),
    )
    beam.fill("5")
    expect(page.locator("#explore .candidate")).to_have_count(5)
    prefix.fill(MARKUP)
    prefix.press("Enter")
    expect(page.locator("#explore .sentence")).to_contain_text(MARKUP)
    prefix.fill("")
    beam.fill("3")
    expect(page.locator("#explore .candidate")).to_have_count(3)


def test_models_side_by_side_and_one_without_attention(page):
    open_tab(page, "Compare")
    expect(page.locator("#compare h2")).to_have_text(["transformer", "lstm", "plain"])
    expect(page.get_by_role("region", name="lstm").locator(".heat.shown")).to_have_count(1)
    plain = page.get_by_role("region", name="plain")
    expect(plain).to_contain_text("no attention")
    expect(plain.locator(".heat")).to_have_count(0)


def test_a_typed_sentence_shows_what_the_model_doubts(page):
    open_tab(page, "Your words")
    page.get_by_label("Type a sentence").fill("A red cat on a zeppelin")
    button(page, "Check").click()
    expect(page.locator("#sentence .doubted")).to_have_text(["cat", "zeppelin"])
    expect(page.locator("#sentence .verdict")).to_have_text(
        "The model doubts “cat”. It does not know “zeppelin”."
    )


def test_a_bad_upload_is_explained_and_a_blank_one_is_unsure(page, tmp_path):
    page.set_input_files(
        "#photo-file", {"name": f"{MARKUP}.jpg", "mimeType": "image/jpeg", "buffer": b"text"}
    )
    expect(page.locator("#explore .error")).to_contain_text(f"{MARKUP}.jpg: ")
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    page.set_input_files("#photo-file", tmp_path / "blank.png")
    expect(page.locator("#explore").get_by_role("alert")).to_contain_text("The model is unsure")


def test_an_oversized_file_is_named_and_not_sent(page, tmp_path):
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    page.set_input_files("#photo-file", tmp_path / "huge.tif")
    expect(page.locator("#photo .status")).to_have_text("huge.tif: larger than the limit of 100 MB.")


@pytest.mark.parametrize("way", ["paste", "drop"])
def test_a_photo_can_be_pasted_or_dropped(page, tmp_path, way):
    content = list(ball_photo(tmp_path / "blue.png", "blue").read_bytes())
    page.evaluate(
        """([way, content]) => {
            const data = new DataTransfer();
            data.items.add(new File([new Uint8Array(content)], "blue.png"));
            const event = way === "paste" ? new ClipboardEvent(way, {clipboardData: data})
                                          : new DragEvent(way, {dataTransfer: data});
            document.dispatchEvent(event);
        }""",
        [way, content],
    )
    expect(page.locator("#explore .sentence")).to_contain_text("blue")


def test_an_example_and_the_camera(page):
    photo = page.locator("#explore .photo")
    button(page, "Example: coffee.jpg").click()
    expect(photo).to_have_js_property("naturalWidth", 600)
    button(page, "Camera").click()
    button(page, "Take the photo").click()
    expect(photo).to_have_js_property("naturalWidth", 960)


def test_a_batch_gives_a_gallery_and_the_commands_files(page, tmp_path):
    photos = {
        "=café.jpg": ball_photo(tmp_path / "a.jpg"),
        f"{MARKUP}.jpg": ball_photo(tmp_path / "b.jpg", "blue"),
    }
    Image.fromarray(np.zeros((9, 9), np.uint16)).save(photos.setdefault("blank.png", tmp_path / "c.png"))
    contents = {"empty.jpg": b""} | {name: path.read_bytes() for name, path in photos.items()}
    open_tab(page, "Batch")
    page.set_input_files(
        "#photos-file",
        [{"name": name, "mimeType": "image/jpeg", "buffer": data} for name, data in contents.items()],
    )
    expect(page.locator("#gallery .summary strong")).to_have_text("3 of 4 captioned, 1 unsure, 1 failed")
    expect(page.locator("#gallery .file span:first-child")).to_have_text(list(contents))
    records = [Record.of(name, MODELS[0].caption(path)) for name, path in photos.items()]
    for kind in ("csv", "jsonl"):
        assert downloaded(page, page.get_by_role("link", name=f"Download {kind}")) == render(kind, records)
