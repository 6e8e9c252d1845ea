"""A real server on loopback, around a model that is quick and can be held still."""

import http.client
import json
import socket
import threading
import time
import zlib
from contextlib import contextmanager

import numpy as np
from prometheus_client.parser import text_string_to_metric_families

from captioner.errors import PhotoError
from captioner.images import load_pixels
from captioner.results import Caption
from captioner.service.limits import Limits
from captioner.service.server import Server, listen

WAIT = 60  # seconds, which only a failing test spends


def text_for(photo, prefix=""):
    return f"{prefix}Photo {zlib.crc32(photo)}."


class HeldModel:
    name = "held"

    def __init__(self, threads=1):
        self.threads, self.batches, self.go = threads, [], threading.Event()
        self.go.set()

    def try_batch(self, photos, options):
        self.batches.append((len(photos), options))
        self.go.wait(WAIT)
        if options.prefix == "fail":
            raise RuntimeError("a secret")
        outcomes = [self._try(photo, options) for photo in photos]
        return outcomes  # noqa: RET504  (as in the real model, an error's frames lead back to the error)

    def _try(self, photo, options):
        try:
            load_pixels(photo, 4)
        except PhotoError as error:
            return error
        return Caption(text_for(photo, options.prefix), ["photo"], [0.5], 0.5, False, None, np.ones(1))


def until(condition):
    deadline = time.monotonic() + WAIT
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def answer(connection):
    """The status and the JSON that come next on a socket."""
    with http.client.HTTPResponse(connection) as response:
        response.begin()
        return response.status, json.loads(response.read())


def form(*parts):
    """The body and the headers for (name, file name or None, content) parts."""
    body = b""
    for name, file_name, content in parts:
        disposition = f'name="{name}"' + ("" if file_name is None else f'; filename="{file_name}"')
        body += (
            f"--edge\r\nContent-Disposition: form-data; {disposition}\r\n\r\n".encode() + content + b"\r\n"
        )
    return body + b"--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}


class Client:
    def __init__(self, port):
        self.port, self.sockets = port, []

    def connect(self):
        self.sockets.append(socket.create_connection(("127.0.0.1", self.port), WAIT))
        return self.sockets[-1]

    def send(self, body=b"", headers=None, query="", target="POST /caption"):
        headers = {"Host": "localhost", "Content-Length": len(body)} | (headers or {})
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value is not None)
        connection = self.connect()
        connection.sendall(f"{target}?{query} HTTP/1.1\r\n{lines}\r\n".encode())
        connection.sendall(body)
        return connection

    def post(self, *arguments, **named):
        with self.send(*arguments, **named) as connection:
            return answer(connection)

    def get(self, path, headers=None):
        return self.post(headers=headers, target=f"GET {path}")

    def metric(self, name, **labels):
        with self.send(target="GET /metrics") as connection, http.client.HTTPResponse(connection) as response:
            response.begin()
            families = text_string_to_metric_families(response.read().decode())
        samples = (sample for family in families for sample in family.samples)
        return sum(one.value for one in samples if (one.name, one.labels) == (f"captioner_{name}", labels))

    def close(self):
        for connection in self.sockets:
            connection.close()


@contextmanager
def serving(model, token=None, **limits):
    server, listener = Server(model, Limits(**limits), token), listen("127.0.0.1", 0)
    client = Client(listener.getsockname()[1])
    client.server, client.thread = server, threading.Thread(target=server.run, args=([listener],))
    client.thread.start()
    try:
        yield client
    finally:
        model.go.set()
        client.close()
        server.should_exit = True
        client.thread.join(WAIT)
    assert not client.thread.is_alive()
