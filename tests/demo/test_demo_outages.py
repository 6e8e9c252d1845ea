"""The page when the network, the server or the login fails it, and behind a proxy."""

import pytest
from ball_captioner import ball_photo
from demo_helpers import Demo, Proxy, add, button, caption_box, download, expect, log_in, open_tab, show
from gradio_client import Client, handle_file

STORED = """async () => {
    const { NAME } = await import("./page/static/batch/storage.js");
    const done = (request) => new Promise((resolve) => (request.onsuccess = () => resolve(request.result)));
    const opened = await done(indexedDB.open(NAME));
    const count = (store) => done(opened.transaction(store).objectStore(store).count());
    return [await count("items"), await count("files")];
}"""


@pytest.fixture
def photos(tmp_path):
    return [ball_photo(tmp_path / f"{colour}.jpg", colour) for colour in ("green", "blue", "white")]


def wait_for_the_stored_copy(page):
    page.evaluate(
        """async () => {
            for (let tries = 0; tries < 200; tries++) {
                if ((await navigator.serviceWorker.getRegistration("."))?.active) return;
                await new Promise((resolve) => setTimeout(resolve, 100));
            }
            throw new Error("the page was not stored");
        }"""
    )


def test_a_file_that_cannot_be_sent_is_counted_and_can_be_retried(visit, proxy, photos):
    page = visit(proxy.address)
    proxy.drops = lambda path, body: b"blue.jpg" in body or b"white.jpg" in body
    add(page, photos, "1 of 3 captioned, 2 failed")
    expect(page.locator(".card.failed")).to_contain_text(["could not be sent"] * 2)
    expect(page.locator("#messages")).to_be_empty()
    proxy.drops = lambda path, body: False
    page.reload()
    button(page, "Retry blue.jpg").click()
    expect(page.locator("#counts")).to_have_text("2 of 3 captioned, 1 failed")
    button(page, "Retry the failed").click()
    expect(page.locator("#counts")).to_have_text("3 of 3 captioned")


def test_a_dropped_network_is_one_message_and_the_batch_goes_on(visit, proxy, photos):
    page = visit(proxy.address)
    add(page, photos[:1], "1 of 1 captioned")
    proxy.drops = lambda path, body: True
    add(page, photos[1:], "1 of 3 captioned")
    expect(page.locator("#messages .notice")).to_contain_text(["The server cannot be reached"])
    expect(page.locator("#included")).to_have_text("Download the 1 finished so far")
    proxy.drops = lambda path, body: False
    expect(page.locator("#counts")).to_have_text("3 of 3 captioned")
    expect(page.locator("#messages")).to_be_empty()


def test_edits_and_waiting_photos_survive_a_reload_until_they_are_cleared(visit, proxy, photos):
    page = visit(proxy.address)
    add(page, photos[:1], "1 of 1 captioned")
    proxy.holds = lambda path, body: path.endswith("/batch")
    add(page, photos[1:], "1 of 3 captioned")
    assert page.evaluate(STORED) == [3, 2]
    caption_box(page, "green.jpg").fill("Half a sente")
    page.reload()
    proxy.release.set()
    expect(page.locator("#counts")).to_have_text("3 of 3 captioned")
    expect(caption_box(page, "green.jpg")).to_have_value("Half a sente")
    assert page.evaluate(STORED) == [3, 0]
    for answer, left in [("Cancel", 3), ("Delete", 0)]:
        button(page, "Clear").click()
        button(page, answer).click()
        expect(page.locator(".card")).to_have_count(left)
        assert page.evaluate(STORED) == [left, 0]


def test_a_browser_that_cannot_store_says_so_and_still_works(page, photos):
    page.evaluate("() => { IDBObjectStore.prototype.put = () => { throw new DOMException('full') } }")
    add(page, photos, "3 of 3 captioned")
    expect(page.locator("#messages .notice")).to_contain_text(["cannot keep the batch"])


def test_work_goes_on_through_a_restart_with_one_login(visit, photos):
    with Demo(auth=("me", "secret")) as demo:
        page = visit(demo.address)
        expect(page.get_by_role("dialog", name="Log in to Captioner")).to_be_visible()
        assert page.title() == "Captioner"
        log_in(page, "wrong")
        expect(page.get_by_role("alert")).to_have_text("The user or the password is wrong.")
        log_in(page, "secret")
        expect(page.get_by_role("dialog")).to_have_count(0)
        add(page, photos[:1], "1 of 1 captioned")
        open_tab(page, "Explore")
        show(page, photos[0], "green")

        demo.close()
        page.get_by_label("Beam width").fill("5")
        add(page, photos[1:], "1 of 3 captioned")
        demo.start()
        expect(page.locator("#messages .notice")).to_have_text(["This server asks you to log in.Log in"])
        log_in(page, "secret")
        expect(page.locator("#counts")).to_have_text("3 of 3 captioned")
        open_tab(page, "Explore")
        expect(page.locator("#explore .candidate")).to_have_count(5)

        open_tab(page, "Batch")
        wait_for_the_stored_copy(page)
        demo.close()
        page.reload()
        caption_box(page, "blue.jpg").fill("Written with no server.")
        for kind in ("csv", "jsonl", "sidecars"):
            assert b"Written with no server." in download(page, f"Download {kind}")[1]


@pytest.mark.parametrize("strip", ["", "/tools/captions"], ids=["prefix kept", "prefix taken off"])
def test_the_page_and_the_endpoint_work_under_a_root_path(visit, photos, strip):
    with Demo(GRADIO_ROOT_PATH="/tools/captions") as demo, Proxy(demo, strip) as proxy:
        proxy.drops = lambda path, body: not path.startswith("/tools/captions")
        address = f"{proxy.address}tools/captions"
        page = visit(address + "/" * bool(strip))
        button(page, "Example: cat.jpg").click()
        expect(page.locator("#explore .sentence")).to_contain_text("ball")
        add(page, photos, "3 of 3 captioned")
        client = Client(address, verbose=False, analytics_enabled=False)
        assert "blue" in client.predict(handle_file(photos[1]), api_name="/caption")[0]


def test_captions_stay_through_a_reload_and_the_same_photos_while_the_server_is_down(visit, photos):
    with Demo(GRADIO_ROOT_PATH="/captions") as demo:
        page = visit(f"{demo.address}captions")  # without the slash, which the stored copy has
        add(page, photos[:2], "2 of 2 captioned")
        wait_for_the_stored_copy(page)
        demo.close()
        page.reload()
        add(page, photos, "2 of 3 captioned")
        expect(page.locator("#messages")).to_contain_text("2 photos already in the batch")
        demo.start()
        expect(page.locator("#counts")).to_have_text("3 of 3 captioned")
