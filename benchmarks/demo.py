"""Time the demo as its visitors meet it: `python benchmarks/demo.py [REQUESTS] [--photos N]`.

Starts `captioner demo`, and times uploads and word changes in Chromium (which needs the `test` extra), then a
batch beside `captioner caption` on the same folder. Last, 8 visitors make REQUESTS requests in all, while
each answer is checked and the server's memory is watched.
"""

import argparse
import io
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from measuring import CAPTIONER, seconds
from PIL import Image
from playwright.sync_api import Page, sync_playwright

import captioner
from captioner.inference import load

EXAMPLES = sorted((Path(captioner.__file__).parent / "demo" / "examples").glob("*.jpg"))
VISITORS = 8
QUARTERS = 4
SMALL, LARGE = (640, 480), (4000, 3000)

# Both clocks run inside the page, and stop once the new heat layer has been decoded and a frame drawn.
TIME_UPLOAD = """() => { window.elapsed = new Promise((resolve) => {
    const before = document.querySelector(".heat.shown");
    document.addEventListener("change", async (event) => {
        let layer;
        while (!(layer = document.querySelector(".heat.shown")) || layer === before)
            await new Promise(requestAnimationFrame);
        await Promise.all([layer.decode(), document.querySelector(".frame .photo").decode()]);
        requestAnimationFrame(() => resolve(performance.now() - event.timeStamp));
    }, {once: true, capture: true});
})}"""
TIME_WORD = """async (word) => {
    const start = performance.now();
    word.click();
    await document.querySelector(".heat.shown").decode();
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    return performance.now() - start;
}"""


def photo(number: int, size: tuple[int, int]) -> bytes:
    content = io.BytesIO()
    Image.open(EXAMPLES[number % len(EXAMPLES)]).resize(size).save(content, "JPEG", quality=90)
    return content.getvalue()


def report(name: str, milliseconds: list[float]) -> None:
    print(f"{name}: median {statistics.median(milliseconds):.0f} ms, slowest {max(milliseconds):.0f} ms")


def time_explore(page: Page, uploads: int) -> None:
    for size in (SMALL, LARGE):
        times = []
        for number in range(uploads):
            page.evaluate(TIME_UPLOAD)
            file = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": photo(number, size)}
            page.set_input_files("#photo-file", file)
            times.append(page.evaluate("window.elapsed"))
        report(f"upload to overlay, {size[0]} x {size[1]}", times)
    report("changing word", [word.evaluate(TIME_WORD) for word in page.locator(".word").all()])


def time_batch(page: Page, count: int, size: tuple[int, int], flags: list[str]) -> None:
    """The command's start-up is taken off its time, since the server has started already."""
    with tempfile.TemporaryDirectory() as name:
        folder, output = Path(name, "photos"), Path(name, "captions.jsonl")
        folder.mkdir()
        for number in range(count):  # each of its own width, or the command would know it for a copy
            (folder / f"{number}.jpg").write_bytes(
                photo(number, (size[0] + number // len(EXAMPLES), size[1]))
            )

        def command(*arguments: Path | str) -> float:
            line = [*CAPTIONER, "caption", *flags, *arguments]
            return seconds(lambda: subprocess.run(line, check=True, capture_output=True))

        def batch() -> None:
            page.set_input_files("#photos-file", sorted(folder.iterdir()))
            page.get_by_text(f"{count:,} of {count:,} captioned").wait_for(timeout=0)

        by_command = (count - 1) / (command(folder, "--output", output) - command(EXAMPLES[0]))
        page.get_by_role("tab", name="Batch").click()
        by_page = count / seconds(batch)
    print(
        f"batch of {count}, {size[0]} x {size[1]}: {by_page:.1f} photos/s,"
        f" {by_page / by_command:.0%} of the command's {by_command:.1f}"
    )
    page.get_by_role("button", name="Clear").click()
    page.get_by_role("button", name="Delete").click()


def ask(client: httpx.Client, model_name: str, content: bytes) -> tuple[str, int]:
    """Make the requests that the page makes for a photo. Returns the caption and the photo's width."""
    (path,) = client.post("gradio_api/upload", files={"files": ("photo.jpg", content)}).json()
    answer = client.post("page/explore", json={"path": path, "name": "photo.jpg", "model": model_name}).json()
    return answer["results"][0]["candidates"][0]["text"], answer["photo"]["width"]


def load_server(address: str, server: int, requests: int, model_name: str | None) -> None:
    model = load(model_name)
    captions = {}
    photos = [photo(visitor, (600 + visitor, 450)) for visitor in range(VISITORS)]  # told apart by width
    for visitor, content in enumerate(photos):
        captions[visitor] = model.caption(Image.open(io.BytesIO(content))).text
    total, wrong, memory, start = 0, 0, [], time.perf_counter()

    def visit(visitor: int, count: int) -> int:
        expected = captions[visitor], 600 + visitor
        with httpx.Client(base_url=address, timeout=60) as client:
            return sum(ask(client, model.name, photos[visitor]) != expected for _ in range(count))

    for _ in range(QUARTERS):
        counts = [len(range(visitor, requests // QUARTERS, VISITORS)) for visitor in range(VISITORS)]
        with ThreadPoolExecutor(VISITORS) as pool:
            wrong += sum(pool.map(visit, range(VISITORS), counts))
        total += sum(counts)
        memory.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server)])) // 1024)
    rate = total / (time.perf_counter() - start)
    print(f"{VISITORS} visitors, {total} requests: {wrong} wrong answers, {rate:.1f} requests/s")
    print(f"server memory after each quarter: {', '.join(map(str, memory))} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("requests", type=int, nargs="?", default=400)
    parser.add_argument(
        "--photos", type=int, default=500, help="in the batch; the large one has a fifth as many"
    )
    parser.add_argument("--model")
    arguments = parser.parse_args()
    flags = ["--model", arguments.model] if arguments.model else []
    os.environ["GRADIO_SERVER_NAME"] = "127.0.0.1"
    with subprocess.Popen([*CAPTIONER, "demo", *flags], stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(
                found[1] for line in server.stderr or () if (found := re.match(r"Open (\S+)", line))
            )
            with sync_playwright() as driver:
                page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
                page.goto(address)
                time_explore(page, max(2, arguments.requests // 50))
                time_batch(page, arguments.photos, SMALL, flags)
                time_batch(page, arguments.photos // 5, LARGE, flags)
            load_server(address, server.pid, arguments.requests, arguments.model)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
