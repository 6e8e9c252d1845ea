"""Time the demo as its visitors meet it: `python benchmarks/demo.py [REQUESTS]`.

Starts `captioner demo`, times uploads and word changes in Chromium (which needs the `test` extra), then has
8 visitors make REQUESTS requests in all, checking each answer and watching the server's memory.
"""

import argparse
import io
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from PIL import Image
from playwright.sync_api import sync_playwright

import captioner
from captioner.inference import load

EXAMPLES = sorted((Path(captioner.__file__).parent / "demo" / "examples").glob("*.jpg"))
VISITORS = 8
QUARTERS = 4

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


def time_browser(address: str, uploads: int) -> None:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(address)
        page.wait_for_selector("#explore .empty")
        for size in ((640, 480), (4000, 3000)):
            times = []
            for number in range(uploads):
                page.evaluate(TIME_UPLOAD)
                file = {"name": "photo.jpg", "mimeType": "image/jpeg", "buffer": photo(number, size)}
                page.set_input_files("#photo-file", file)
                times.append(page.evaluate("window.elapsed"))
            report(f"upload to overlay, {size[0]} x {size[1]}", times)
        report("changing word", [word.evaluate(TIME_WORD) for word in page.locator(".word").all()])


def ask(client: httpx.Client, listener: int, session: str, content: bytes) -> tuple[str, int]:
    """Make the requests that the page makes for a photo. Returns the caption and the photo's width."""
    (path,) = client.post("gradio_api/upload", files={"files": ("photo.jpg", content)}).json()
    inputs = [[{"path": path}], "explore", captioner.Options.beam, "", ""]
    client.post("gradio_api/queue/join", json={"data": inputs, "fn_index": listener, "session_hash": session})
    events = client.get("gradio_api/queue/data", params={"session_hash": session}).text.splitlines()
    finished = next(json.loads(line.removeprefix("data:")) for line in events if "process_completed" in line)
    answer = finished["output"]["data"][0]
    return answer["results"][0]["candidates"][0]["text"], answer["photo"]["width"]


def load_server(address: str, server: int, requests: int, model_name: str | None) -> None:
    model = load(model_name)
    captions = {}
    photos = [photo(visitor, (600 + visitor, 450)) for visitor in range(VISITORS)]  # told apart by width
    for visitor, content in enumerate(photos):
        captions[visitor] = model.caption(Image.open(io.BytesIO(content))).text
    listeners = httpx.get(f"{address}config").json()["dependencies"]
    listener = next(entry["id"] for entry in listeners if entry["api_name"] == "show")
    total, wrong, memory, start = 0, 0, [], time.perf_counter()

    def visit(visitor: int, count: int) -> int:
        session, expected = uuid.uuid4().hex, (captions[visitor], 600 + visitor)
        with httpx.Client(base_url=address, timeout=60) as client:
            return sum(ask(client, listener, session, photos[visitor]) != expected for _ in range(count))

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
    parser.add_argument("--model")
    arguments = parser.parse_args()
    command = [
        sys.executable,
        "-m",
        "captioner",
        "demo",
        *(["--model", arguments.model] * bool(arguments.model)),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(
                found[1] for line in server.stderr or () if (found := re.match(r"Open (\S+)", line))
            )
            time_browser(address, max(2, arguments.requests // 50))
            load_server(address, server.pid, arguments.requests, arguments.model)
        finally:
            server.terminate()


if __name__ == "__main__":
    main()
