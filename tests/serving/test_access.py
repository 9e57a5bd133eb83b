"""Who gets in: other web sites' pages do not, and idle connections keep nobody out."""

import contextlib
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.browser import SITE


def post(server, **headers):
    return requests.post(server.route, json={"instances": ["a"]}, headers=headers, timeout=60)


def test_on_loopback_another_sites_page_is_refused(start):
    server = start()
    for origin in (
        *("https://other.example", "HTTP://other.example:8501", "null", "http://[", ""),
        *("http://localhost.other.example", "http://127.0.0.1.other.example"),
    ):
        for host in ({}, {"Host": "other.example:8501"}):
            response = post(server, Origin=origin, **host)
            assert response.status_code == 403, origin
            assert "--allowed_hosts" in response.json()["error"]
    assert not server.model.batches


def test_its_own_page_add_ons_and_programs_behind_a_proxy_pass(start):
    server = start()
    own = (server.url, "http://localhost:8501", "http://[::1]:8501")
    for origin in (*own, "chrome-extension://abc", "moz-extension://abc"):
        assert post(server, Origin=origin).ok, origin
    assert post(server, Host="translate.example").ok


@pytest.mark.parametrize(
    ("options", "others_too"),
    [
        ({"allowed_hosts": "a.example, Mine.example"}, False),
        ({"allowed_hosts": "https://mine.example:8443/"}, False),
        ({"allowed_hosts": "*"}, True),
        ({"host": "0.0.0.0"}, True),  # The fixture listens on loopback all the same.
    ],
)
def test_more_can_be_let_in(start, options, others_too):
    server = start(**options)
    assert post(server, Origin="https://mine.example:8443").ok
    assert post(server, Origin="https://other.example").ok == others_too


@pytest.mark.parametrize(
    ("options", "may_read"),
    [
        ({}, False),
        ({"host": "0.0.0.0"}, False),
        ({"allowed_hosts": "mine.example"}, True),
        ({"allowed_hosts": "*", "host": "0.0.0.0"}, True),
    ],
)
def test_only_an_allowed_origin_may_read_the_answers(start, options, may_read):
    server, origin = start(**options), "https://mine.example"
    asking = {"Origin": origin, "Access-Control-Request-Method": "POST"}
    preflight = requests.options(server.route, headers=asking, timeout=60)
    error = requests.post(f"{server.url}/translate", headers={"Origin": origin}, timeout=60)
    for answer in (preflight, post(server, Origin=origin), error):
        assert answer.headers.get("Access-Control-Allow-Origin") == (origin if may_read else None)


def test_in_chromium_a_page_of_an_allowed_site_reads_a_translation(tab, start):
    script = """const [url, done] = arguments;
        const body = JSON.stringify({q: "a dog", source: "en", target: "de"});
        fetch(url, {method: "POST", headers: {"Content-Type": "application/json"}, body})
            .then((answer) => answer.json())
            .then((answer) => done(answer.translatedText), (error) => done(error.name));"""
    # A second server stands in for the site. The browser finds that name on loopback.
    tab.get(f"http://{SITE}:{start().address[1]}/health")
    for options, expected in (({"allowed_hosts": SITE}, "A DOG"), ({}, "TypeError")):
        assert tab.execute_async_script(script, f"{start(**options).url}/translate") == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    "sent",
    [b"", b"POST /tra", b"POST /translate HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"],
    ids=["nothing", "half a line", "half a body"],
)
@pytest.mark.parametrize(("most", "idle"), [(2_000, 1_000), (20, 60)])
def test_idle_connections_lock_nobody_out_and_displace_no_busy_one(
    start, until, monkeypatch, sent, most, idle
):
    monkeypatch.setattr("tfm_paper.serving.connections.MAX_CONNECTIONS", most)
    # No idle connection may make room by timing out.
    monkeypatch.setattr("tfm_paper.serving.transport.BODY_SECONDS", 1_000)
    server = start()
    server.model.gate.clear()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as stack:
        busy = pool.submit(post, server)
        until(lambda: server.model.batches)
        for _ in range(idle):
            stack.enter_context(socket.create_connection(server.address)).sendall(sent)
        # The requests of displaced connections count for a moment longer, until they have ended.
        until(lambda: requests.get(f"{server.url}/health", timeout=60).ok)
        server.model.gate.set()
        assert busy.result().ok and post(server).ok
        assert len(server.uvicorn.server_state.connections) <= most


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize("line", [b"GET /health", b"HEAD /health", b"POST /translate"])
def test_a_malformed_body_leaves_no_traceback_in_the_log(start, caplog, line, late):
    server = start(max_body_bytes=100)
    head = line + b" HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    with socket.create_connection(server.address, timeout=60) as client:
        client.sendall(head + (b"100\r\n" + b"x" * 256 + b"\r\n" if late else b"zz\r\n"))
        assert client.recv(12) in (b"HTTP/1.1 200", b"HTTP/1.1 400", b"HTTP/1.1 413")
        if late:
            client.sendall(b"zz\r\n")
        while client.recv(1_000):
            pass
    assert post(server).ok
    assert not [record for record in caplog.records if record.exc_info]
