"""Reviewing a batch, and what its downloads hold."""

import io
import json
import os
import shutil
import zipfile

import pytest
from ball_captioner import BallCaptioner, ball_photo
from demo_helpers import MARKUP, add, button, caption_box, download, expect, only_chromium, open_tab, saved_by
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from captioner.datasets import read_dataset
from captioner.demo.uploads import MAX_BATCH
from captioner.records import Record
from captioner.records.formats import render

GREEN, BLUE, WHITE = (f"A red ball on the {colour} ground." for colour in ("green", "blue", "white"))


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "holiday"
    folder.mkdir()
    for colour in ("green", "blue", "white"):
        ball_photo(folder / f"{colour}.jpg", colour)
    Image.new("RGB", (9, 9)).save(folder / "blank.png")
    (folder / "empty.jpg").touch()
    return folder


@pytest.fixture
def batch(page, folder):
    add(page, sorted(folder.iterdir()), "4 of 5 captioned, 1 unsure, 1 failed")
    return page


def names(page):
    return page.locator(".card .name")


def unpack(content, folder):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)
        return archive.namelist()


def captions_for_training(path):
    examples = read_dataset(path).examples
    assert all(example.path for example in examples)
    return {example.name: example.captions for example in examples}


def test_untouched_downloads_are_the_commands_files(page, tmp_path):
    photos = [ball_photo(tmp_path / "=café.jpg"), ball_photo(tmp_path / f'{MARKUP}",.jpg', "blue")]
    add(page, photos, "2 of 2 captioned")
    expect(names(page)).to_have_text([photo.name for photo in photos])
    records = [Record.of(photo.name, BallCaptioner("any").caption(photo)) for photo in photos]
    for kind in ("csv", "jsonl"):
        assert download(page, f"Download {kind}") == (f"captions.{kind}", render(kind, records))


def test_any_name_and_text_are_written_as_the_command_writes_them(page):
    awkward = st.sampled_from("=+-@'\",;\t\r\n \\\x7f\x85\u2028é猫🙂a")
    texts = st.text(awkward | st.characters(codec="utf-8", exclude_characters="\0"), min_size=1, max_size=8)
    confidences = st.integers(0, 10_000).map(lambda whole: whole / 10_000) | st.none()
    written = """async ([kind, rows]) => {
        const { WRITERS } = await import("./page/static/batch/downloads.js");
        const item = ([name, text, confidence]) =>
            ({ name, text, result: { candidates: [{ text, confidence }] } });
        return [...new Uint8Array(await WRITERS[kind](JSON.parse(rows).map(item)).arrayBuffer())];
    }"""

    @settings(max_examples=15)
    @given(st.lists(st.tuples(texts, texts, confidences), min_size=10, max_size=20))
    def check(rows):
        records = [Record(name, None, (text,), confidence=confidence) for name, text, confidence in rows]
        for kind in ("csv", "jsonl"):
            assert bytes(page.evaluate(written, [kind, json.dumps(rows)])) == render(kind, records)

    check()


@pytest.mark.parametrize("kind", ["csv", "jsonl", "sidecars"])
def test_training_reads_each_download_with_its_edits(batch, folder, kind):
    edit = '=1+1, "Zoë" <b>猫</b>'
    caption_box(batch, "green.jpg").fill(f" {edit}\n")
    blue = batch.locator(".card", has_text="blue.jpg")
    blue.get_by_text("Candidates").click()
    blue.locator(".candidate", has_text="table").click()
    expected = {"green.jpg": (edit,), "blue.jpg": ("A red ball on the blue table.",), "white.jpg": (WHITE,)}
    for _ in ("while one is unsure", "once it is corrected"):
        name, content = download(batch, f"Download {kind}")
        if kind == "sidecars":
            unpack(content, folder)
        else:
            assert (b"'=1+1" in content) == (kind == "csv")
            (folder / name).write_bytes(content)
        assert captions_for_training(folder) == expected
        caption_box(batch, "blank.png").fill("A black square.")
        expected["blank.png"] = ("A black square.",)


def test_the_keyboard_alone_reviews_a_batch(batch):
    batch.get_by_label("Sort").press("ArrowDown")
    expect(names(batch)).to_have_text(["blank.png", "blue.jpg", "green.jpg", "white.jpg", "empty.jpg"])
    for key in [
        "Tab",
        "Enter",
        "Alt+ArrowDown",
        "Enter",
        "ControlOrMeta+a",
        "M",
        "e",
        "Enter",
        "x",
        "Escape",
    ]:
        batch.keyboard.press(key)
    expect(caption_box(batch, "white.jpg")).to_be_focused()
    batch.keyboard.press("Shift+Enter")
    expect(caption_box(batch, "green.jpg")).to_be_focused()
    expect(batch.locator(".card .badge")).to_have_text(["Checked", "Checked", "Edited"])
    _, content = saved_by(batch, lambda: button(batch, "Download jsonl").press("Enter"))
    records = map(json.loads, content.splitlines())
    assert [(record["text"], record["confidence"], record["unsure"]) for record in records] == [
        ("A red ball on the black ground.", 0.25, False),
        ("A red ball on the blue floor.", 0.375, False),
        ("Me", None, False),
        (WHITE, 0.875, False),
    ]


def test_filters_and_a_corrected_card_stays_where_it_is(batch):
    button(batch, "Failed 1").click()
    expect(batch.locator(".card")).to_contain_text(["empty.jpg"])
    button(batch, "Unsure 1").click()
    caption_box(batch, "blank.png").fill("")
    batch.keyboard.type("At night.")
    expect(caption_box(batch, "blank.png")).to_have_value("At night.")
    expect(button(batch, "Unsure 0")).to_be_visible()
    expect(names(batch)).to_have_text(["blank.png"])
    caption_box(batch, "blank.png").fill("")
    caption_box(batch, "blank.png").blur()
    expect(caption_box(batch, "blank.png")).to_have_value("A red ball on the black ground.")
    button(batch, "All 5").click()
    button(batch, "Remove empty.jpg").click()
    expect(batch.locator("#counts")).to_have_text("4 of 4 captioned, 1 unsure")
    button(batch, "Explore blue.jpg").click()
    expect(batch.locator("#explore .sentence")).to_contain_text("blue")


def test_search_by_the_words_carried_and_by_what_photos_show(batch, demo):
    expect(batch.locator(".card", has_text="blue.jpg").locator(".keywords")).to_have_text("toy blue")
    caption_box(batch, "white.jpg").fill("Zoë under the sky.")
    query, encoder = batch.get_by_label("Search the batch"), demo.models.hub["transformer", "search"]
    for words, found in [("zoe", "white.jpg"), ("toy gre", "green.jpg"), ("sky", "white.jpg")]:
        query.fill(words)
        expect(names(batch)).to_have_text([found])
    query.press("Enter")
    expect(batch.get_by_role("dialog")).to_contain_text("text encoder for search: 400 MB")
    assert not encoder.begun
    button(batch, "Download").click()
    expect(batch.locator("#messages")).to_contain_text("200 of 400 MB")
    encoder.finish.set()
    expect(names(batch)).to_have_text(["white.jpg", "blue.jpg", "blank.png", "green.jpg"])
    query.fill("")
    expect(names(batch)).to_have_count(5)


def test_more_photos_are_added_and_those_of_one_name_stay_distinct(batch, folder, tmp_path):
    caption_box(batch, "green.jpg").fill("Mine.")
    more = [
        ball_photo(tmp_path / "green.jpg", "blue"),
        ball_photo(tmp_path / "white.png"),
        folder / "green.jpg",
    ]
    add(batch, more, "6 of 7 captioned, 1 unsure, 1 failed")
    expect(batch.locator("#messages")).to_contain_text("1 photo already in the batch")
    renamed = names(batch).nth(5).inner_text()
    shutil.copy(tmp_path / "white.png", folder)
    batch.reload()
    expect(batch.locator(".card")).to_have_count(7)
    unpack(download(batch, "Download sidecars")[1], folder)
    expect(batch.locator("#messages")).to_contain_text("Left out of the zip: 1 unsure caption.")
    assert (folder / renamed).read_bytes() == more[0].read_bytes()
    assert captions_for_training(folder) == {
        "blue.jpg": (BLUE,),
        "green.jpg": ("Mine.",),
        renamed: (BLUE,),
        "white.jpg": (WHITE,),
        "white.png": (GREEN,),
    }


@only_chromium
@pytest.mark.parametrize("way", ["drop", "dialog"])
def test_a_folder_brings_its_photos_under_their_paths(page, folder, way):
    for inner in ("2024", "@eaDir", ".hidden"):
        (folder / inner).mkdir()
        ball_photo(folder / inner / "green.JPG", "blue")
    for other in ("notes.pdf", "green.MOV"):  # the second is a Live Photo's clip
        (folder / other).touch()
    if way == "dialog":
        page.set_input_files("#folder-file", folder)
    else:
        session, data = page.context.new_cdp_session(page), {"items": [], "files": [str(folder)]}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": 500, "y": 400, "data": data | {"dragOperationsMask": 1}}
            session.send("Input.dispatchDragEvent", event)
    expect(page.locator("#counts")).to_have_text("5 of 6 captioned, 1 unsure, 1 failed")
    expect(page.locator("#messages")).to_contain_text("Passed over: 2 files of other kinds.")
    name, content = download(page, "Download csv")
    (folder.parent / name).write_bytes(content)
    unpack(download(page, "Download sidecars")[1], folder.parent)
    assert captions_for_training(folder.parent / name)["holiday/2024/green.JPG"] == (BLUE,)
    assert captions_for_training(folder)["2024/green.JPG"] == (BLUE,)


def test_a_large_batch_is_drawn_as_it_is_reached_and_too_large_a_one_is_refused(page, tmp_path):
    Image.new("RGB", (8, 8), "blue").save(tmp_path / "0.png")
    photos = [tmp_path / f"{number}.png" for number in range(60)]
    for photo in photos[1:]:
        os.link(photos[0], photo)
    add(page, photos, "60 of 60 captioned")
    expect(page.locator(".card")).to_have_count(48)
    caption_box(page, "47.png").press("Enter")
    expect(caption_box(page, "48.png")).to_be_focused()
    page.evaluate(
        """(count) => {
            const dataTransfer = new DataTransfer();
            while (count--) dataTransfer.items.add(new File([], `${count}.jpg`));
            document.dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }""",
        MAX_BATCH - 59,
    )
    expect(page.locator("#messages")).to_contain_text("a batch holds up to 2,000 photos")
    expect(page.locator("#counts")).to_contain_text("60 of 60")


def test_two_tabs_share_one_batch(batch, demo):
    other = batch.context.new_page()
    other.goto(demo.address)
    open_tab(other, "Batch")
    caption_box(other, "blue.jpg").fill("From the other tab.")
    expect(caption_box(batch, "blue.jpg")).to_have_value("From the other tab.")


def test_a_second_tab_leaves_photos_to_the_one_that_has_their_files(visit, proxy, folder):
    page = visit(proxy.address)
    refuse_to_store_files(page)
    sent = []
    proxy.holds = lambda path, body: path.endswith("/batch") and not sent.append(path)
    early = page.context.new_page()
    early.goto(f"{proxy.address}#batch")
    expect(early.locator("#model")).to_have_value("transformer")
    add(page, [folder / "green.jpg", folder / "blue.jpg"], "0 of 2 captioned")
    expect(early.locator("#counts")).to_have_text("0 of 2 captioned")
    late = page.context.new_page()
    late.goto(f"{proxy.address}#batch")
    expect(late.locator("#counts")).to_have_text("0 of 2 captioned, 2 failed")
    proxy.release.set()
    for tab in (page, early, late):
        expect(tab.locator("#counts")).to_have_text("2 of 2 captioned")
    assert len(sent) == 1


def refuse_to_store_files(page):
    """As when the browser is out of space, or has not yet come to them."""
    page.evaluate(
        """() => {
            const { put } = IDBObjectStore.prototype;
            IDBObjectStore.prototype.put = function (...entry) {
                if (this.name !== "files") return put.apply(this, entry);
            };
        }"""
    )


def test_another_tab_goes_on_with_the_photos_of_one_that_was_left(visit, proxy, folder):
    page = visit(proxy.address)
    proxy.holds = lambda path, body: path.endswith("/batch")
    other = page.context.new_page()
    other.goto(f"{proxy.address}#batch")
    expect(other.locator("#model")).to_have_value("transformer")
    with page.expect_request("**/batch"):
        add(page, [folder / "green.jpg"], "0 of 1 captioned")
    page.goto(f"{proxy.address}page/static/icon.svg")
    proxy.release.set()
    expect(other.locator("#counts")).to_have_text("1 of 1 captioned")


def test_enter_passes_over_cards_without_a_caption_and_removes_none(visit, proxy, folder, tmp_path):
    page = visit(proxy.address)
    photos = [folder / name for name in ("green.jpg", "empty.jpg", "blue.jpg")]
    add(page, photos, "2 of 3 captioned, 1 failed")
    proxy.holds = lambda path, body: path.endswith("/batch")
    add(page, [folder / "white.jpg", folder / "blank.png"], "2 of 5 captioned, 1 failed")
    caption_box(page, "green.jpg").press("Enter")
    expect(caption_box(page, "blue.jpg")).to_be_focused()
    for _ in range(3):
        page.keyboard.press("Enter")
    page.keyboard.press("Shift+Enter")
    expect(caption_box(page, "green.jpg")).to_be_focused()
    button(page, "Remove blue.jpg").press("Enter")
    button(page, "Remove").press("Enter")
    expect(page.locator("#counts")).to_have_text("1 of 4 captioned, 1 failed")
    page.keyboard.press("Enter")
    proxy.release.set()
    expect(page.locator("#counts")).to_have_text("3 of 4 captioned, 1 unsure, 1 failed")


def test_enter_held_down_accepts_one_caption(batch):
    caption_box(batch, "blank.png").focus()
    for _ in range(3):
        batch.keyboard.down("Enter")
    batch.keyboard.up("Enter")
    expect(button(batch, "Checked 1")).to_be_visible()
    expect(caption_box(batch, "blue.jpg")).to_have_value(BLUE)


def test_the_chosen_model_outlasts_a_reload_and_replaces_captions_only_if_asked(page, folder):
    def author(name):
        return page.locator(".card", has_text=name).locator(".standing .score")

    photos = [folder / "green.jpg", folder / "blue.jpg"]
    add(page, photos, "2 of 2 captioned")
    caption_box(page, "blue.jpg").press("Enter")
    page.locator("#model").select_option("lstm")
    add(page, [folder / "white.jpg"], "3 of 3 captioned")
    expect(author("white.jpg")).to_have_attribute("title", "Confidence of lstm")
    page.reload()
    expect(page.locator("#model")).to_have_value("lstm")
    for answer, model in [("Cancel", "transformer"), ("Replace", "lstm")]:
        page.set_input_files("#photos-file", photos)
        expect(page.get_by_role("dialog")).to_contain_text("1 unchecked caption")
        button(page, answer).click()
        expect(page.locator("#messages")).to_contain_text("2 photos" if answer == "Cancel" else "1 photo ")
        expect(author("green.jpg")).to_have_attribute("title", f"Confidence of {model}")
    expect(author("blue.jpg")).to_have_attribute("title", "Confidence of transformer")


def test_photos_that_are_added_while_a_model_loads_wait_for_it(page, demo, folder):
    open_tab(page, "Batch")
    page.locator("#model").select_option("large")
    button(page, "Download").click()
    add(page, [folder / "green.jpg"], "0 of 1 captioned")
    demo.models.hub["large", "captions"].finish.set()
    expect(page.locator(".standing .score")).to_have_attribute("title", "Confidence of large")


def test_new_photos_are_not_hidden_by_a_search_or_a_filter(batch, tmp_path):
    button(batch, "Unsure 1").click()
    batch.get_by_label("Search the batch").fill("black")
    add(batch, [ball_photo(tmp_path / "new.jpg")], "5 of 6 captioned, 1 unsure, 1 failed")
    expect(caption_box(batch, "new.jpg")).to_be_visible()


def test_a_word_is_found_in_a_caption_that_has_no_spaces(batch):
    caption_box(batch, "green.jpg").fill("黒い猫が寝ている")
    batch.get_by_label("Search the batch").fill("猫")
    expect(names(batch)).to_have_text(["green.jpg"])
