"""What the service takes, and what it refuses."""

import gc
import http.client
import io
import select
import socket
import tempfile
import tracemalloc
from dataclasses import fields
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from service_helpers import HeldModel, answer, form, serving, text_for, until

from captioner import Options
from captioner.service.schema import Parameters

LIMIT = 4_000_000
CHUNKED = {"Content-Length": None, "Transfer-Encoding": "chunked"}


def bitmap(side):
    file = io.BytesIO()
    Image.new("RGB", (side, side), "teal").save(file, "BMP")
    return file.getvalue()


def chunk(content):
    return b"%x\r\n%b\r\n" % (len(content), content)


SMALL, LARGE = bitmap(4), bitmap(1000)


@pytest.fixture(scope="module")
def model():
    return HeldModel()


@pytest.fixture(scope="module")
def client(model):
    with serving(model, body_bytes=LIMIT) as client:
        yield client


@pytest.mark.parametrize(
    "kind",
    [None, "application/x-www-form-urlencoded", "image/png", "application/json", "multipart/form-data", ";"],
)
def test_the_body_is_the_photo_whatever_its_type(client, kind):
    record = {"text": text_for(SMALL), "confidence": 0.5, "unsure": False}
    assert client.post(SMALL, {"Content-Type": kind}) == (200, record)


def test_a_chunked_body_is_put_together(client):
    body = chunk(SMALL[:9]) + chunk(SMALL[9:]) + chunk(b"")
    assert client.post(body, CHUNKED)[1]["text"] == text_for(SMALL)


def test_a_form_names_its_photo_and_is_never_on_disk(client, monkeypatch):
    monkeypatch.delattr(tempfile.SpooledTemporaryFile, "rollover")
    upload = form(("submit", None, b"Send"), ("anything", "Würzburg 1.bmp", LARGE))
    record = client.post(*upload)[1]
    assert (record["file_name"], record["text"]) == ("Würzburg 1.bmp", text_for(LARGE))
    assert client.post(*upload, query="file_name=a/b.bmp")[1]["file_name"] == "a/b.bmp"


@pytest.mark.parametrize(
    ("upload", "status", "cause"),
    [
        ((b"",), 400, "the body: the file is empty"),
        ((b"<html>",), 400, "the body: not a"),
        (form(("photo", "cut.bmp", SMALL[:-9])), 400, "cut.bmp: the picture is damaged or truncated"),
        (form(("photo", None, b"dog.jpg")), 400, "the form has no file"),
        (form(("a", "a.bmp", SMALL), ("b", "b.bmp", SMALL)), 400, "Too many files"),
        (form(("photo", "a.bmp", SMALL), ("beam", None, b"5")), 422, "beam goes in the query"),
        ((SMALL, form()[1]), 400, "the form cannot be read"),
    ],
)
def test_a_bad_upload_gets_its_cause(client, upload, status, cause):
    given_status, problem = client.post(*upload)
    assert given_status == status and cause in problem["detail"]


@given(st.integers(0, 200), st.binary(max_size=9), st.integers(0, 200))
def test_a_damaged_form_is_never_the_service_s_fault(client, start, inserted, removed):
    body, headers = form(("photo", "a.bmp", SMALL))
    assert client.post(body[:start] + inserted + body[start + removed :], headers)[0] in (200, 400)


def test_no_url_is_fetched_and_no_path_is_opened(client, sample_photos):
    with socket.create_server(("127.0.0.1", 0)) as decoy:
        url = f"http://127.0.0.1:{decoy.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n"
        for text in (url, playlist, str(sample_photos[0])):
            assert client.post(text.encode())[0] == 400
            assert client.post(*form(("photo", text.split()[0], text.encode())))[0] == 400
        assert not select.select([decoy], [], [], 0)[0]


def test_every_search_option_is_a_parameter(client, model):
    chosen = {"beam": 5, "n_best": 2, "min_length": 2, "max_length": 9, "prefix": "Un café", "sample": True}
    chosen |= {"avoid": ["a,b", "c"], "temperature": 2, "seed": 3, "grammar": False, "min_confidence": 0.25}
    assert {field.name for field in fields(Options)} <= set(Parameters.model_fields)
    assert client.post(SMALL, query=urlencode(chosen, doseq=True))[1]["alternatives"] == []
    assert model.batches[-1] == (1, Options(**chosen))
    assert Parameters().options() == Options()


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("n-best=2", "n-best: no such parameter; there are"),
        ("beam=65", "beam: "),
        ("beam=wide", "beam: "),
        ("temperature=nan", "temperature must be"),
        ("temperature=1e300", "temperature must be"),
        ("temperature=1e-320", "temperature must be"),
        ("min_length=9&max_length=3", "min length 9 is above"),
        ("prefix=" + "," * 2001, "prefix: "),
        ("avoid=man&" * 600, "avoid: should have at most 2000 characters"),
    ],
    ids=lambda value: value[:20],
)
def test_a_wrong_parameter_is_named_before_the_body_is_read(client, query, cause):
    status, problem = client.post(headers={"Content-Length": 9}, query=query)
    assert status == 422 and problem["detail"].startswith(cause)


def test_a_body_over_the_limit_is_refused_before_it_is_sent(client):
    assert client.post(SMALL.ljust(LIMIT))[0] == 200
    connection = client.send(headers={"Content-Length": LIMIT + 1, "Expect": "100-continue"})
    assert connection.recv(12) == b"HTTP/1.1 413"


@pytest.mark.parametrize("headers", [{}, form()[1]])
def test_a_chunked_body_is_refused_as_it_passes_the_limit(client, headers):
    endless = chunk(form(("photo", "a.bmp", bytes(LIMIT + 1)))[0])
    status, problem = client.post(endless, headers | CHUNKED)
    assert status == 413 and "4 MB" in problem["detail"]
    assert client.metric("held_bytes") == 0


def test_a_client_that_sends_all_before_it_reads_still_gets_the_refusal(client):
    assert client.post(bytes(8 * LIMIT), {"Connection": "close"})[0] == 413


def test_a_connection_serves_on_after_a_bad_photo(client):
    connection = http.client.HTTPConnection("127.0.0.1", client.port)
    for body, status in ((b"text", 400), (SMALL, 200)):
        connection.request("POST", "/caption", body)
        response = connection.getresponse()
        assert (response.status, response.will_close) == (status, False)
        response.read()
    connection.close()


def test_no_upload_stays_in_memory_once_it_is_answered(client):
    uploads = [(LARGE,), (LARGE[:-9],), (bytes(len(LARGE)),), (b"\xff\xd8\xff" + LARGE,)]
    uploads += [form(("photo", "a.bmp", LARGE[:-9])), form(("a", "a", LARGE), ("b", "b", b""))]
    gc.disable()
    tracemalloc.start()
    try:
        for upload in uploads:
            client.post(*upload)
            until(lambda: tracemalloc.get_traced_memory()[0] < len(LARGE) / 2)
    finally:
        tracemalloc.stop()
        gc.enable()


def test_a_failure_is_logged_and_the_service_goes_on(client, caplog):
    status, problem = client.post(SMALL, query="prefix=fail")
    assert status == 500 and "secret" not in problem["detail"]
    until(lambda: "a secret" in caplog.text)
    assert client.post(SMALL)[0] == 200


def test_the_schema_is_served_and_no_page_is(client):
    operation = client.get("/openapi.json")[1]["paths"]["/caption"]["post"]
    assert {parameter["name"] for parameter in operation["parameters"]} == set(Parameters.model_fields)
    assert set(operation["requestBody"]["content"]) == {"application/octet-stream", "multipart/form-data"}
    assert [client.get(path)[0] for path in ("/docs", "/redoc")] == [404, 404]


def test_metrics_count_answers_by_status(client):
    def counts():
        by_status = [client.metric("requests_total", status=status) for status in ("200", "400")]
        return [*by_status, client.metric("request_seconds_count"), client.metric("batch_photos_sum")]

    before = counts()
    for body in (SMALL, SMALL, b"text"):
        client.post(body)
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 2, 3]


def test_a_token_guards_captions_and_metrics_but_not_health():
    with serving(HeldModel(), token="sésame") as client:
        for wrong in (None, "Bearer", "Bearer sésam", "Bearer sésame2", "Basic sésame"):
            headers = {"Authorization": wrong, "Content-Length": 9}
            assert answer(client.send(headers=headers, query="beam=0"))[0] == 401
        assert client.get("/metrics")[0] == 401
        assert client.get("/health") == (200, {"status": "ok"})
        assert client.post(SMALL, {"Authorization": "bearer sésame"})[0] == 200
