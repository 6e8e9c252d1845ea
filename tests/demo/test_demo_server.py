"""The demo as a program sees it: `/caption`, and what the server refuses."""

import http.client
import http.server
import os
import stat
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from unittest import mock
from urllib.parse import urlsplit

import httpx
import pytest
from ball_captioner import COLOURS, BallCaptioner, ball_photo
from demo_helpers import BallModels
from gradio_client import Client, handle_file
from gradio_client.exceptions import AppError

from captioner.demo import server
from captioner.demo.uploads import MAX_UPLOAD_BYTES
from captioner.errors import CaptionerError

MODELS = BallModels()
FILE = {"meta": {"_type": "gradio.FileData"}}


def connect(address, **settings):
    return Client(address, verbose=False, analytics_enabled=False, **settings)


def upload(address, path):
    response = httpx.post(f"{address}gradio_api/upload", files={"files": (path.name, path.read_bytes())})
    return Path(response.json()[0])


@pytest.fixture(scope="class")
def address():
    with mock.patch.dict(os.environ), server.serving(MODELS) as address:
        yield address


@pytest.fixture
def bystander():
    """A loopback server of the test's own, and the requests that it has had."""
    requests = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as other:
        threading.Thread(target=other.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{other.server_port}/photo.jpg", requests
        other.shutdown()


class TestOneServer:
    def test_caption_is_the_only_endpoint_and_gives_the_text_first(self, address, tmp_path):
        client = connect(address)
        assert list(client.view_api(return_format="dict")["named_endpoints"]) == ["/caption"]
        answer = client.predict(handle_file(ball_photo(tmp_path / "ball.jpg")), api_name="/caption")
        assert answer == ("A red ball on the green ground.", 0.75, False)

    def test_visitors_at_once_each_get_their_own_answers(self, address, tmp_path):
        def visit(colour):
            (tmp_path / colour).mkdir()
            photo, client = ball_photo(tmp_path / colour / "same name.jpg", colour), connect(address)
            return {client.predict(handle_file(photo), api_name="/caption")[0] for _ in range(3)}

        with ThreadPoolExecutor(len(COLOURS)) as pool:
            answers = list(pool.map(visit, COLOURS))
        assert answers == [{f"A red ball on the {colour} ground."} for colour in COLOURS]

    def test_a_bad_file_is_named_and_the_next_one_works(self, address, tmp_path):
        client, bad = connect(address), tmp_path / "notes.jpg"
        bad.write_text("not a photo")
        with pytest.raises(AppError, match=r"^notes\.jpg: ") as caught:
            client.predict(handle_file(bad), api_name="/caption")
        assert "captioner-demo" not in str(caught.value)
        assert "ball" in client.predict(handle_file(ball_photo(tmp_path / "a.jpg")), api_name="/caption")[0]

    def test_no_url_is_fetched(self, address, bystander):
        url, requests = bystander
        file = FILE | {"path": url}
        # Gradio turns down loopback addresses by itself, but later and with another status.
        responses = [
            httpx.get(f"{address}gradio_api/file={url}"),
            httpx.post(f"{address}gradio_api/call/caption", json={"data": [file]}),
            httpx.post(f"{address}gradio_api/call/v2/caption", json={"image": file}),
            httpx.post(
                f"{address}gradio_api/queue/join",
                json={"data": [{"deep": [file]}], "fn_index": 0, "session_hash": "a"},
            ),
        ]
        assert [response.status_code for response in responses] == [403] * 4
        assert "nothing else" in responses[0].text
        assert all("fetches no URL" in response.text for response in responses[1:])
        assert requests == []

    def test_no_file_is_served_or_opened_and_no_upload_is_handed_out(self, address, tmp_path):
        private = ball_photo(tmp_path / "private.jpg")
        uploaded = upload(address, private)
        for path in (private, uploaded):
            assert httpx.get(f"{address}gradio_api/file={path}").status_code == 403
        for path in (str(private), f"{uploaded.parent}/{os.path.relpath(private, uploaded.parent)}"):
            response = httpx.post(f"{address}gradio_api/call/caption", json={"data": [FILE | {"path": path}]})
            assert response.status_code == 403
            question = {"path": path, "name": "a.jpg", "model": "transformer"}
            assert httpx.post(f"{address}page/explore", json=question).status_code == 410
        assert httpx.get(f"{address}page/static/%2e%2e/page.py").status_code == 404

    def test_only_the_offered_models_can_be_loaded(self, address, tmp_path):
        response = httpx.post(f"{address}page/load", json={"model": str(tmp_path), "part": "captions"})
        assert (response.status_code, "has no model" in response.text) == (400, True)

    def test_summaries_from_another_model_are_named_as_the_cause(self, address):
        httpx.post(f"{address}page/load", json={"model": "lstm", "part": "search"})
        photos = [{"summary": "AAAAAA==", "text": "", "keywords": []}]
        response = httpx.post(f"{address}page/search", json={"model": "lstm", "query": "a", "photos": photos})
        assert response.json() == {"detail": "lstm has changed since it captioned these photos"}

    @pytest.mark.parametrize(
        ("route", "size"),
        [
            ("gradio_api/upload", 2 * MAX_UPLOAD_BYTES),
            ("page/batch", 2 * MAX_UPLOAD_BYTES),
            ("gradio_api/queue/join", 2_000_000),
            ("page/explore", 2_000_000),
        ],
    )
    def test_an_oversized_request_is_refused_before_it_is_read(self, address, route, size):
        connection = http.client.HTTPConnection(urlsplit(address).netloc, timeout=10)
        connection.request("POST", f"/{route}", headers={"Content-Length": str(size)})
        assert connection.getresponse().status == 413
        connection.close()

    def test_a_port_in_use_is_one_clear_error(self, address):
        port = urlsplit(address).port
        with (
            mock.patch.dict(os.environ),
            pytest.raises(CaptionerError, match=f"cannot listen on 127.0.0.1:{port}"),
            server.serving(MODELS, port=port),
        ):
            pass


@mock.patch.dict(os.environ, GRADIO_ANALYTICS_ENABLED="True")
def test_a_password_guards_the_page_and_the_endpoint(tmp_path):
    photo = ball_photo(tmp_path / "ball.jpg")
    with server.serving(MODELS, auth=("me", "pass:word")) as address:
        assert httpx.get(f"{address}config").status_code == 401
        assert httpx.post(f"{address}gradio_api/upload", files={"files": b"x"}).status_code == 401
        assert httpx.get(f"{address}page/models").status_code == 401
        for route in ("load", "explore", "animate", "batch", "search"):
            assert httpx.post(f"{address}page/{route}", json={}).status_code == 401
        client = connect(address, auth=("me", "pass:word"))
        assert "ball" in client.predict(handle_file(photo), api_name="/caption")[0]
        config = httpx.get(f"{address}config", cookies=client.cookies).json()
        assert config["analytics_enabled"] is False


@mock.patch.dict(os.environ)
def test_uploads_are_private_and_are_deleted_with_age_and_at_the_end(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "SWEEP_SECONDS", 0.05)
    monkeypatch.setattr(server, "KEEP_SECONDS", 0.05)
    with server.serving(MODELS) as address:
        uploaded = upload(address, ball_photo(tmp_path / "ball.jpg"))
        folder = uploaded.parents[1]
        assert os.name == "nt" or stat.S_IMODE(folder.stat().st_mode) == 0o700
        for _ in range(600):
            if uploaded.exists():
                time.sleep(0.05)
        assert not uploaded.exists()
    assert not folder.exists()


@mock.patch.dict(os.environ)
def test_a_full_queue_turns_requests_away(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "QUEUE_LENGTH", 2)
    model, release = BallCaptioner("slow"), threading.Event()
    model.caption = lambda photo: release.wait(60) and MODELS.first.caption(photo)
    with server.serving(BallModels(model)) as address, httpx.Client(base_url=address) as client:
        request = {"data": [FILE | {"path": str(upload(address, ball_photo(tmp_path / "ball.jpg")))}]}
        statuses = [client.post("gradio_api/call/caption", json=request).status_code for _ in range(6)]
        release.set()
    assert (statuses[0], statuses[-1]) == (200, 503)


@mock.patch.dict(os.environ)
def test_the_pages_own_queue_is_bounded_too(tmp_path, monkeypatch):
    monkeypatch.setattr(server, "QUEUE_LENGTH", 1)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    model, release = BallCaptioner("slow"), threading.Event()
    model.try_batch = lambda *given: release.wait(60) and MODELS.first.try_batch(*given)
    form = {"data": {"model": "slow"}, "files": {"photos": ball_photo(tmp_path / "ball.jpg").read_bytes()}}
    with server.serving(BallModels(model)) as address, ThreadPoolExecutor(3) as pool:
        asked = [pool.submit(httpx.post, f"{address}page/batch", timeout=60, **form) for _ in range(3)]
        next(as_completed(asked))
        release.set()
        assert sorted(one.result().status_code for one in asked) == [200, 200, 429]
