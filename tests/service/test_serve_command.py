"""`captioner serve` with the real model."""

import json
import os
import re
import signal
import socket
import subprocess
import sys

import pytest
from service_helpers import WAIT, Client, HeldModel, answer, form, until

from captioner.cli import main
from captioner.service.schema import CaptionRecord


@pytest.mark.skipif(os.name == "nt", reason="Windows has no SIGTERM to catch")
def test_it_gives_the_command_s_records_and_sigterm_finishes_what_was_accepted(sample_photos, capsys):
    photo, token = sample_photos[0], {"Authorization": "Bearer open"}
    assert main(["caption", str(photo), "--format", "jsonl", "--keywords", "--n-best", "2"]) == 0
    expected = json.loads(capsys.readouterr().out) | {"file_name": photo.name}
    body, headers = form(("photo", photo.name, photo.read_bytes()))

    command = [sys.executable, "-m", "captioner", "serve", "--port", "0"]
    environment = os.environ | {"CAPTIONER_TOKEN": "open\n"}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            client = Client(int(re.search(r"http://127\.0\.0\.1:(\d+)/", process.stderr.readline())[1]))
            assert client.post(body, headers)[0] == 401
            assert client.post(body, headers | token, "prefix=a+big+dog&max_length=2")[0] == 422
            record = client.post(body, headers | token, "attention=true&keywords=true&n_best=2")[1]
            assert CaptionRecord(**record).model_dump() == record
            assert len(record["attention"]) == len(record["words"]) == len(record["text"].split())

            asking = headers | token | {"Content-Length": len(body), "Expect": "100-continue"}
            accepted = [client.send(b"", asking, "keywords=true&n_best=2") for _ in range(4)]
            assert all(connection.recv(99).startswith(b"HTTP/1.1 100") for connection in accepted)
            idle = client.connect()
            until(lambda: client.get("/health")[0] == 200)
            process.send_signal(signal.SIGTERM)
            assert idle.recv(1) == b""
            for connection in accepted:
                connection.sendall(body)
            assert [answer(connection) for connection in accepted] == [(200, expected)] * 4
            assert (process.wait(WAIT), process.stderr.read()) == (0, "")
            client.close()
        finally:
            process.kill()


@pytest.mark.parametrize(
    "flags", [["--port", "65536"], ["--host", ""], ["--max-queue", "0"], ["--max-megabytes", "0"]]
)
def test_impossible_flags_are_refused(flags, capsys):
    assert main(["serve", *flags]) == 2
    assert flags[0].strip("-") in capsys.readouterr().err


def test_an_empty_token_does_not_mean_no_token(monkeypatch, capsys):
    monkeypatch.setenv("CAPTIONER_TOKEN", " ")
    assert main(["serve"]) == 2
    assert "CAPTIONER_TOKEN is set but empty" in capsys.readouterr().err


def test_a_port_in_use_is_named(monkeypatch, capsys):
    monkeypatch.setattr("captioner.cli.serve.load", lambda *_: HeldModel())
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert main(["serve", "--port", str(port)]) == 1
    assert f"cannot listen on 127.0.0.1, port {port}" in capsys.readouterr().err
