"""The tabs that are about one photo, as a person uses them."""

import io
import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest
from ball_captioner import BALL, BallCaptioner, ball_photo
from demo_helpers import MARKUP, button, download, expect, launch, only_chromium, open_tab, saved_by, show
from PIL import Image, ImageDraw

from captioner import overlay
from captioner.demo.uploads import MAX_UPLOAD_BYTES
from captioner.images import open_photo


def light_at(page, x, y):
    picture = Image.open(io.BytesIO(page.locator("#explore .frame").screenshot())).convert("L")
    assert picture.width / picture.height == pytest.approx(3, rel=0.02)
    return picture.getpixel((int(x * picture.width), int(y * picture.height)))


def on_photo(page, x, y):
    box = page.locator("#explore .frame").bounding_box()
    return round(box["x"] + x * box["width"]), round(box["y"] + y * box["height"])


def drag(page, start, end):
    page.mouse.move(*on_photo(page, *start))
    page.mouse.down()
    page.mouse.move(*on_photo(page, *end), steps=3)
    page.mouse.up()


def uploads(page):
    return sum(url.endswith("/upload") for url in page.requests)


def prefix_box(page):
    return page.get_by_label("Start the caption with")


def gif_of(path, sentence, unsure=False):
    caption = replace(BallCaptioner("any").explain(path, sentence), unsure=unsure)
    return overlay.animation(open_photo(path, overlay.FRAME_SIDE), caption)


def test_choosing_words_moves_the_heat_without_asking_the_server(ball):
    before = len(ball.requests)
    button(ball, "ball").click()
    on_ball, off_ball = light_at(ball, *BALL), light_at(ball, 0.3, 0.6)
    button(ball, "ground").click()
    assert on_ball > light_at(ball, *BALL) + 40
    assert off_ball < light_at(ball, 0.3, 0.6)
    assert [url for url in ball.requests[before:] if url.startswith("http")] == []


def test_the_keyboard_moves_between_words_candidates_and_tabs(ball):
    button(ball, "Photo").focus()
    for key in ["Tab", "Home", "ArrowRight", "ArrowRight"]:
        ball.keyboard.press(key)
    expect(ball.locator("#explore .label")).to_have_text("ball80% likely")
    for key in ["Tab"] * 7 + ["Enter"]:  # past four buttons, the prefix and the beam
        ball.keyboard.press(key)
    expect(ball.locator("#explore .sentence")).to_contain_text("table")
    ball.get_by_role("tab", name="Explore").press("ArrowLeft")
    expect(ball.get_by_role("tab", name="Batch")).to_be_focused()
    expect(ball.locator("#no-batch")).to_be_visible()


def test_all_words_and_the_matrix(ball):
    button(ball, "All words").click()
    expect(ball.locator("#explore .panel")).to_have_count(7)
    button(ball, "Alignment").click()
    expect(ball.locator("#explore .line:not(.crops) i")).to_have_count(7 * 14 * 14)
    button(ball, "ball").click()
    expect(ball.locator("#explore .key")).to_contain_text("row 4, column 12")


@pytest.mark.skipif(not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool")
def test_a_real_mouse_that_slips_picks_a_word_and_keeps_the_photo(driver, demo, tmp_path):
    """Playwright's own mouse never starts the browser's dragging of a picture."""
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x1000x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}

        def slide(start, pixels):
            x, y = map(sum, zip(corner, on_photo(page, *start), strict=True))
            moves = f"mousemove_relative {pixels // 6} {pixels // 6} sleep 0.05 " * 6
            steps = f"mousemove {x} {y} sleep 0.2 mousedown 1 sleep 0.2 {moves} sleep 0.2 mouseup 1"
            subprocess.run(["xdotool", *steps.split()], env=environment, check=True)

        try:
            with launch(driver, headless=False, env=environment) as browser:
                page = browser.new_page(no_viewport=True)
                page.goto(demo.address)
                show(page, ball_photo(tmp_path / "ball.jpg"), "green")
                page.get_by_role("toolbar").get_by_text("ground").press("End")
                corner = page.evaluate("[screenX, screenY + outerHeight - innerHeight]")
                slide(BALL, 6)
                expect(page.locator("#explore .label b")).to_have_text("red")
                slide((0.2, 0.2), 90)
                expect(page.locator("#explore h2")).to_have_text("transformer, on the region")
                expect(page.locator("#explore .photo")).to_have_js_property("naturalWidth", 900)
        finally:
            screen.terminate()


def test_a_click_finds_a_word_that_looked_there_or_says_that_none_did(ball):
    button(ball, "ground").click()
    ball.mouse.click(*on_photo(ball, *BALL))
    expect(ball.locator("#explore .label b")).to_have_text("red")
    for spot in [(0.05, 0.05), (0.4, 0.7)]:  # where "on" looks hard, and where all look a little
        button(ball, "ground").click()
        ball.mouse.click(*on_photo(ball, *spot))
        expect(ball.locator("#explore .label")).to_have_text("No word looked there.")


def test_a_dragged_box_is_captioned_alone_with_its_heat_in_place(page, tmp_path):
    photo = Image.new("RGB", (900, 300), "green")
    ImageDraw.Draw(photo).rectangle((450, 0, 900, 300), "blue")
    ImageDraw.Draw(photo).circle((BALL[0] * 900, BALL[1] * 300), 35, "red")
    photo.save(tmp_path / "halves.png")
    show(page, tmp_path / "halves.png", "green")
    drag(page, (0.95, 0.8), (0.6, 0.05))
    expect(page.locator("#explore .sentence")).to_contain_text("blue")
    page.get_by_role("toolbar").get_by_text("ground").click()
    dark = light_at(page, *BALL)
    button(page, "ball").click()
    assert light_at(page, *BALL) > dark + 40
    expect(page.locator(".region")).to_be_visible()
    page.mouse.click(*on_photo(page, 0.2, 0.5))
    expect(page.locator("#explore .label")).to_have_text("No word looked there.")
    page.mouse.click(*on_photo(page, *BALL))
    expect(page.locator("#explore .label b")).to_have_text("red")
    box, frame = (page.locator(part).bounding_box() for part in (".region", "#explore .frame"))
    assert (box["x"] - frame["x"]) / frame["width"] == pytest.approx(0.6, abs=0.01)
    assert box["height"] / frame["height"] == pytest.approx(0.75, abs=0.01)
    gif = Image.open(io.BytesIO(download(page, "Download GIF")[1]))
    gif.seek(3)
    assert gif.convert("L").getpixel((BALL[0] * 480, BALL[1] * 160)) > dark + 40
    button(page, "Whole photo").click()
    expect(page.locator("#explore .sentence")).to_contain_text("green")

    button(page, "Region").press("Enter")
    for key in ["ArrowRight"] * 6 + ["Shift+ArrowUp"]:
        page.keyboard.press(key)
    expect(page.locator("#explore .sentence")).to_contain_text("blue")
    expect(page.locator(".region")).to_be_focused()
    show(page, ball_photo(tmp_path / "next.jpg", "white"), "white")
    expect(page.locator(".region")).to_be_hidden()


def test_the_gif_follows_what_was_just_typed_or_chosen(visit, proxy, tmp_path):
    page, green, blue = visit(proxy.address), tmp_path / "green.jpg", tmp_path / "blue.jpg"
    show(page, ball_photo(green), "green")
    prefix_box(page).fill("look")
    assert download(page, "Download GIF")[1] == gif_of(green, "look a red ball on the green ground")

    proxy.holds = lambda path, body: path.endswith("/explore")
    page.set_input_files("#photo-file", ball_photo(blue, "blue"))
    _, content = saved_by(page, lambda: (button(page, "Download GIF").click(), proxy.release.set()))
    assert content == gif_of(blue, "a red ball on the blue ground")


def test_the_gif_of_an_unsure_caption_says_so(page, demo, tmp_path, monkeypatch):
    model, photo = demo.models.first, ball_photo(tmp_path / "ball.jpg")
    sure = model.caption
    monkeypatch.setattr(model, "caption", lambda *given, **named: replace(sure(*given, **named), unsure=True))
    show(page, photo, "green")
    assert download(page, "Download GIF")[1] == gif_of(photo, "a red ball on the green ground", unsure=True)


def test_a_prefix_is_marked_as_the_visitors_and_goes_with_its_photo(ball, tmp_path):
    prefix_box(ball).fill(MARKUP)
    prefix_box(ball).press("Enter")
    expect(ball.locator("#explore .sentence")).to_contain_text(MARKUP)
    prefix_box(ball).fill("黒い猫")
    prefix_box(ball).press("Enter")
    expect(ball.locator("#explore .verdict")).to_contain_text("You wrote “黒い猫”")
    prefix_box(ball).fill("look at")
    prefix_box(ball).press("Enter")
    expect(ball.locator("#explore .word.typed")).to_have_text(["look", "at"])
    expect(ball.locator("#explore .verdict")).to_contain_text("You wrote “look at”")
    expect(prefix_box(ball)).to_be_in_viewport()
    ball.set_input_files("#photo-file", ball_photo(tmp_path / "next.jpg", "blue"))
    expect(ball.locator("#explore .sentence")).to_have_text("a red ball on the blue ground")
    expect(prefix_box(ball)).to_have_value("")


def test_a_photo_that_the_server_has_deleted_is_sent_again(ball, demo):
    for upload in Path(demo.folder).glob("*/*"):
        upload.unlink()
    prefix_box(ball).focus()
    prefix_box(ball).blur()
    expect(ball.locator("#explore .sentence")).to_contain_text("green")
    assert uploads(ball) == 1
    ball.get_by_label("Beam width").fill("5")
    expect(ball.locator("#explore .candidate")).to_have_count(5)
    assert uploads(ball) == 2


def test_candidates_are_in_the_order_of_their_figures(ball):
    expect(ball.locator("#explore .candidate .score")).to_have_text(["81%", "75%", "63%"])
    expect(ball.locator("#explore .candidate[aria-pressed=true]")).to_have_text(
        "A red ball on the green ground.default75%"
    )


def test_the_candidate_and_the_view_outlast_a_change_of_tab_or_beam(ball):
    ball.locator(".candidate", has_text="floor").click()
    button(ball, "All words").click()
    open_tab(ball, "Compare")
    expect(ball.locator("#compare .sentence")).to_have_count(2)
    open_tab(ball, "Explore")
    beam = ball.get_by_label("Beam width")
    for key, count in [("End", 5), ("Delete", 5), ("Home", 0), ("ArrowRight", 2)]:
        beam.press(key)
        expect(ball.locator("#explore .candidate")).to_have_count(count)
        expect(ball.locator("#explore .panel").last).to_contain_text("floor" if count else "ground")
    expect(ball.locator("#explore .error")).to_be_hidden()


def test_copy_takes_the_chosen_caption_even_without_https(ball):
    for ending in ("floor", "table"):
        ball.locator(".candidate", has_text=ending).click()
        button(ball, "Copy").click()
        expect(button(ball, "Copied")).to_be_visible()
        open_tab(ball, "Your words")
        ball.get_by_label("Type a sentence").fill("")
        ball.get_by_label("Type a sentence").press("ControlOrMeta+v")
        expect(ball.get_by_label("Type a sentence")).to_have_value(f"A red ball on the green {ending}.")
        open_tab(ball, "Explore")
        ball.evaluate("delete Navigator.prototype.clipboard")


def test_models_side_by_side_each_with_its_own_gif_and_one_without_attention(ball):
    ball.get_by_label("Model").select_option("plain")
    expect(ball.locator("#explore h2")).to_have_text("plain")
    open_tab(ball, "Compare")
    expect(ball.locator("#compare h2")).to_have_text(["plain", "transformer", "lstm"])
    plain = ball.get_by_role("region", name="plain")
    expect(plain).to_contain_text("no attention")
    expect(plain.locator(".heat")).to_have_count(0)
    for model in ("transformer", "lstm"):
        name, _ = saved_by(ball, button(ball.get_by_role("region", name=model), "Download GIF").click)
        assert name == f"ball.{model}.attention.gif"


def test_large_is_downloaded_only_when_asked_for_and_shows_its_progress(ball, demo):
    encoder = demo.models.hub["large", "captions"]
    choice = ball.locator("#model")
    choice.select_option("large")
    expect(ball.get_by_role("dialog")).to_contain_text("800 MB")
    button(ball, "Cancel").click()
    expect(choice).to_have_value("transformer")
    assert not encoder.begun
    choice.select_option("large")
    button(ball, "Download").click()
    expect(ball.locator("#messages")).to_have_text("Downloading the model large: 400 of 800 MB")
    encoder.finish.set()
    expect(ball.locator("#explore h2")).to_have_text("large")
    expect(ball.locator("#messages")).to_be_empty()


def test_your_words_lists_each_doubt_once_and_an_empty_box_is_not_typed(ball):
    open_tab(ball, "Your words")
    expect(ball.locator("#sentence h2")).to_have_text("transformer: its own caption, until you type one")
    expect(ball.locator("#sentence .verdict")).to_have_text("Confidence 75%.")
    ball.get_by_label("Type a sentence").fill("A cat on a cat on a zeppelin zeppelin")
    button(ball, "Check").click()
    expect(ball.locator("#sentence .doubted")).to_have_text(["cat", "cat", "zeppelin", "zeppelin"])
    expect(ball.locator("#sentence .verdict")).to_have_text(
        "The model doubts “cat”. It does not know “zeppelin”."
    )


def test_a_bad_upload_is_explained_and_a_blank_one_is_unsure(ball, tmp_path):
    (tmp_path / f"{MARKUP}.jpg").write_text("text")
    ball.set_input_files("#photo-file", tmp_path / f"{MARKUP}.jpg")
    expect(ball.locator("#explore .error")).to_contain_text(f"{MARKUP}.jpg: ")
    expect(ball.locator("#explore .sentence")).to_have_count(0)
    with (tmp_path / "huge.tif").open("wb") as file:
        file.truncate(MAX_UPLOAD_BYTES + 1)
    ball.set_input_files("#photo-file", tmp_path / "huge.tif")
    expect(ball.locator("#explore .error")).to_have_text("huge.tif: larger than the limit of 100 MB")
    assert uploads(ball) == 2
    Image.new("RGB", (64, 64)).save(tmp_path / "blank.png")
    ball.set_input_files("#photo-file", tmp_path / "blank.png")
    expect(ball.locator("#explore").get_by_role("alert")).to_contain_text("The model is unsure")


@pytest.mark.parametrize("way", [pytest.param("paste", marks=only_chromium), "drop"])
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
    button(page, "Example: coffee.jpg").click()
    expect(page.locator("#explore .photo")).to_have_js_property("naturalWidth", 600)
    button(page, "Camera").click()
    button(page, "Take the photo").click()
    expect(page.locator("#explore .photo")).not_to_have_js_property("naturalWidth", 600)
    assert uploads(page) == 2


def test_a_phone_shows_the_caption_at_once_and_nothing_covers_a_panorama(visit, demo, tmp_path):
    page = visit(demo.address, 390, 720)
    for size, colour in [((600, 1200), "blue"), ((3000, 200), "white")]:
        Image.new("RGB", size, colour).save(tmp_path / f"{colour}.png")
        show(page, tmp_path / f"{colour}.png", colour)
        expect(page.locator("#explore .sentence")).to_be_in_viewport(ratio=1)
        expect(page.locator("#explore .frame")).to_be_in_viewport(ratio=0.99)
        frame, label = (page.locator(f"#explore .{part}").bounding_box() for part in ("frame", "label"))
        assert label["y"] >= frame["y"] + frame["height"]
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
