"""Many clients, slow ones, and stopping."""

import select
from contextlib import suppress

import pytest
from service_helpers import HeldModel, answer, serving, text_for, until

PHOTOS = [b"GIF89a\1\0\1\0\x80\0\0%c\0\0\0\0\0,\0\0\0\0\1\0\1\0\0\2\2D\1\0;" % red for red in range(40)]
PHOTO = PHOTOS[0]


def held(threads=1):
    model = HeldModel(threads)
    model.go.clear()
    return model


def queue_up(client, model, requests):
    """Each (body, query) is accepted before the next is sent."""
    connections = []
    for body, query in requests:
        connections.append(client.send(body, query=query))
        until(lambda: client.metric("queued_photos") + len(model.batches) == len(connections))
    return connections


def is_dropped(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


def test_waiting_photos_go_in_batches_of_like_options_and_each_gets_its_own_answer():
    model = held()
    requests = [(photo, "prefix=x" if number % 8 == 1 else "") for number, photo in enumerate(PHOTOS[:24])]
    with serving(model) as client:
        *connections, bad = queue_up(client, model, [*requests, (b"text", "")])
        model.go.set()
        texts = [answer(connection)[1]["text"] for connection in connections]
        assert answer(bad)[0] == 400
    assert texts == [text_for(photo, query[7:]) for photo, query in requests]
    assert [(size, options.prefix) for size, options in model.batches] == [
        (1, ""),
        (3, "x"),
        (16, ""),
        (5, ""),
    ]


@pytest.mark.parametrize(("query", "largest"), [("", 5), ("beam=24", 2)])
def test_a_worker_takes_only_its_share_and_fewer_of_a_wide_search(query, largest):
    model = held(threads=2)
    with serving(model) as client:
        connections = queue_up(client, model, [(PHOTO, query)] * 10)
        model.go.set()
        assert {answer(connection)[0] for connection in connections} == {200}
    assert 1 < max(size for size, _ in model.batches) <= largest


def test_a_full_queue_gets_503_and_health_still_answers():
    model = held()
    with serving(model, queue=2) as client:
        uploading = client.send(PHOTO[:9], {"Content-Length": len(PHOTO)})
        accepted = queue_up(client, model, [(PHOTO, "")] * 3)
        refusal = client.send(headers={"Content-Length": 9}).recv(999)
        assert refusal.startswith(b"HTTP/1.1 503") and b"retry-after: 1" in refusal
        uploading.sendall(PHOTO[9:])
        assert answer(uploading)[0] == 503
        assert client.get("/health")[0] == 200
        model.go.set()
        assert [answer(connection)[0] for connection in accepted] == [200] * 3
        assert client.post(PHOTO)[0] == 200


def test_uploads_share_a_limit_on_memory_that_a_vanished_client_gives_back():
    with serving(HeldModel(), held_bytes=1000) as client:
        vanishing = client.send(bytes(990), {"Content-Length": 999})
        until(lambda: client.metric("held_bytes") == 990)
        assert client.post(PHOTO)[0] == 503
        vanishing.close()
        until(lambda: client.metric("held_bytes") == 0)
        assert client.post(PHOTO)[0] == 200


def test_the_photo_of_a_client_that_left_is_not_captioned(caplog):
    model = held()
    with serving(model) as client:
        running, waiting, staying = queue_up(client, model, [(photo, "") for photo in PHOTOS[:3]])
        running.close()
        waiting.close()
        until(lambda: client.metric("requests_total", status="499") == 2)
        model.go.set()
        assert answer(staying)[1]["text"] == text_for(PHOTOS[2])
    assert [size for size, _ in model.batches] == [1, 1]
    assert not caplog.records


def test_slow_clients_are_let_go_but_one_that_waits_for_the_model_is_not():
    model = held()
    with serving(model, patience=1) as client:
        waiting, silent, unfinished = client.send(PHOTO), client.connect(), client.connect()
        unfinished.sendall(b"POST /caption HTTP/1.1\r\n")
        stalled, trickling = (client.send(b"G", {"Content-Length": 9999}) for _ in range(2))
        until(lambda: select.select([trickling], [], [], 0.1)[0] or trickling.sendall(b"x"))
        assert answer(stalled)[0] == answer(trickling)[0] == 408
        assert is_dropped(silent) and is_dropped(unfinished)
        model.go.set()
        assert answer(waiting)[0] == 200


def test_a_client_that_never_reads_is_dropped():
    with serving(HeldModel(), patience=1) as client:
        client.connect().sendall(b"GET /openapi.json HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1500)
        until(lambda: client.server.server_state.total_requests)
        until(lambda: not client.server.server_state.connections)


def test_stopping_finishes_the_queue_and_the_uploads_that_have_begun():
    model = held()
    with serving(model) as client:
        idle, uploading = client.connect(), client.send(PHOTO[:9], {"Content-Length": len(PHOTO)})
        accepted = queue_up(client, model, [(PHOTO, "")] * 3)
        client.server.should_exit = True
        assert is_dropped(idle)
        with pytest.raises(ConnectionRefusedError):
            client.connect()
        uploading.sendall(PHOTO[9:])
        model.go.set()
        assert [answer(connection)[0] for connection in (*accepted, uploading)] == [200] * 4


def test_an_endless_upload_does_not_hold_up_stopping():
    with serving(HeldModel(), patience=1, slowest_upload=1) as client:
        endless = client.send(b"G", {"Content-Length": 10**6})
        until(lambda: client.metric("held_bytes"))
        client.server.should_exit = True
        with suppress(ConnectionError):
            until(lambda: endless.sendall(b"x") or not client.thread.is_alive())
        until(lambda: not client.thread.is_alive())


def test_stopping_outwaits_a_queue_that_takes_longer_than_any_client_may():
    model = held()
    with serving(model, patience=1) as client:
        accepted = queue_up(client, model, [(PHOTO, "")] * 2)
        client.server.should_exit = True
        client.thread.join(3)
        model.go.set()
        assert [answer(connection)[0] for connection in accepted] == [200] * 2
