"""WCAG 2.2 AA, as far as axe-core can tell."""

import pytest
from ball_captioner import ball_photo
from demo_helpers import add, button, caption_box, expect, only_chromium, open_tab, show
from PIL import Image

Axe = pytest.importorskip("axe_playwright_python.sync_playwright").Axe
RULES = {"runOnly": ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"], "resultTypes": ["violations"]}


@pytest.mark.parametrize(
    ("scheme", "width"), [("light", 1280), pytest.param("dark", 390, marks=only_chromium)]
)
def test_axe_finds_no_fault(visit, demo, tmp_path, scheme, width):
    page = visit(demo.address, width, color_scheme=scheme)

    def check():
        expect(page.locator("[aria-busy]")).to_have_count(0)
        violations = Axe().run(page, options=RULES).response["violations"]
        assert [(found["id"], node["html"][:120]) for found in violations for node in found["nodes"]] == []

    check()
    Image.new("RGB", (90, 60)).save(tmp_path / "blank.png")
    show(page, tmp_path / "blank.png", "black")
    page.get_by_label("Start the caption with").fill("look")
    button(page, "Region").click()
    check()
    for view in ("All words", "Alignment"):
        button(page, view).click()
        check()
    open_tab(page, "Compare")
    check()
    open_tab(page, "Your words")
    page.get_by_label("Type a sentence").fill("a cat")
    button(page, "Check").click()
    check()
    (tmp_path / "notes.jpg").touch()
    ball_photo(tmp_path / "ball.jpg")
    add(page, sorted(tmp_path.iterdir()), "2 of 3 captioned, 1 unsure, 1 failed")
    caption_box(page, "ball.jpg").fill("Mine.")
    page.locator("summary").first.click()
    check()
    page.evaluate("() => { import('./page/static/login.js').then((login) => login.logIn()) }")
    expect(page.get_by_role("dialog")).to_be_visible()
    check()
