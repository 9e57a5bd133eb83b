"""Concurrent requests. The model is held at a gate, so that the queue is known exactly."""

import dataclasses
import http.client
import json
import math
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests


@pytest.fixture
def held(start, until):
    """Starts a server whose model is busy. `queue` sends a request, and sees it queued."""
    with ThreadPoolExecutor(16) as pool:

        def held(**options):
            server = start(**options)

            def queue(*texts, **body):
                before = server.metric("tfm_queue_texts")
                body = {"instances": texts, **body}
                future = pool.submit(requests.post, server.route, json=body, timeout=60)
                until(lambda: server.metric("tfm_queue_texts") > before)
                return future

            server.model.gate.clear()
            queue("first")
            until(lambda: server.model.batches)
            return server, queue

        yield held


def translations(future):
    return [row["translation"] for row in future.result().json()["predictions"]]


def test_waiting_requests_share_a_batch_and_each_gets_its_own_answer(held):
    server, queue = held()
    sent = [[f"client {i} text {j}" for j in range(1 + i % 3)] for i in range(8)]
    futures = [queue(*texts) for texts in sent]
    alternatives = queue("other", signature_name="n_best")
    server.model.gate.set()
    assert [translations(f) for f in futures] == [[t.upper() for t in texts] for texts in sent]
    assert translations(alternatives) == [["OTHER", "OTHER!", "OTHER!!"]]
    assert [len(batch) for batch in server.model.batches] == [1, 15, 1]


def test_a_large_request_holds_up_no_small_one(held):
    server, queue = held(batch_size=4)
    texts = [f"t{i}" for i in range(15)]
    large, small = queue(*texts), queue("small")
    server.model.gate.set()
    assert translations(large) == [text.upper() for text in texts]
    assert translations(small) == ["SMALL"]
    assert "small" in server.model.batches[1]
    assert max(map(len, server.model.batches)) == 4


@pytest.mark.parametrize("heavy", [["dog " * 2_500] * 104, ["🙂" * 10_000] * 26, ["🙂" * 20]])
def test_the_heaviest_request_is_counted_in_pieces_and_holds_up_no_other(start, until, heavy):
    server, hold = start(), threading.Event()

    def engine(texts, n_best):
        assert heavy[0] not in texts or hold.wait(60)
        return server.model(texts, n_best)

    server.watcher.current = dataclasses.replace(server.watcher.current, engine=engine)
    body = json.dumps({"instances": heavy}, ensure_ascii=False).encode()
    with ThreadPoolExecutor() as pool:
        try:
            future = pool.submit(requests.post, server.route, body, timeout=60)
            until(lambda: server.metric("tfm_batch_texts_count"))
            pieces = len(heavy[0].encode()) + 1
            assert server.metric("tfm_queue_texts") == len(heavy) * math.ceil(pieces / 50)
            assert server.predict("A sentence.").ok
            assert server.predict(*["One of a hundred sentences."] * 100).ok
            assert not future.done()
        finally:
            hold.set()
    assert translations(future) == [text.upper() for text in heavy]


def test_a_request_that_outlasts_the_drain_gets_503(held):
    server, queue = held(drain_seconds=1.1)
    waiting = queue("a")
    server.uvicorn.should_exit = True
    assert waiting.result().status_code == 503
    server.thread.join(60)
    assert not server.thread.is_alive()  # Though the model has not answered yet.


def test_a_request_that_fails_the_model_fails_alone(held):
    server, queue = held()
    before, bad, after = queue("a"), queue("b", "poison"), queue("c")
    server.model.gate.set()
    assert (translations(before), translations(after)) == (["A"], ["C"])
    assert bad.result().status_code == 500
    assert sorted(server.model.batches[1]) == ["a", "b", "c", "poison"]
    assert server.predict("d").ok


def test_a_full_queue_answers_429_while_the_model_is_still_busy(held):
    server, queue = held(max_queue=4)
    accepted = queue("a", "b")
    assert server.predict("long " * 11).status_code == 429  # It counts as two.
    queue("c")
    response = server.predict("d")
    assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
    assert requests.get(f"{server.url}/health").ok
    server.model.gate.set()
    assert translations(accepted) == ["A", "B"]


def test_an_idle_server_takes_a_request_larger_than_its_queue(start):
    assert start(max_queue=2).predict(*"abcde").ok


def test_the_texts_of_a_client_that_left_are_dropped(held, until):
    server, queue = held()
    connection = http.client.HTTPConnection(*server.address)
    connection.request("POST", "/v1/models/translator:predict", '{"instances": ["gone"]}')
    until(lambda: server.metric("tfm_queue_texts") == 2)
    connection.close()
    until(lambda: server.metric("tfm_queue_texts") == 1)
    stayed = queue("here")
    server.model.gate.set()
    assert translations(stayed) == ["HERE"]
    assert server.model.batches == [["first"], ["here"]]


def test_a_request_is_answered_by_the_version_that_it_found(held):
    server, queue = held()
    old = queue("old")
    successor = type(server.model)()
    server.watcher.current = dataclasses.replace(server.watcher.current, number=8, engine=successor)
    new = queue("new")
    server.model.gate.set()
    assert (translations(old), translations(new)) == (["OLD"], ["NEW"])
    assert (server.model.batches[1:], successor.batches) == ([["old"]], [["new"]])
