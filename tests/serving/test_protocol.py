"""TensorFlow Serving's messages, and the answers to bad ones."""

import base64
import gzip
import http.client
import json
import urllib.error
import urllib.request

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st

from tfm_paper.serving.options import Limits
from tfm_paper.serving.protocol import HTTPError, parse_predict

BINARY = {"b64": base64.b64encode("é".encode()).decode()}


def test_every_form_of_predict(start):
    server = start()
    rows = {"predictions": [{"translation": t, "score": -1} for t in ("A", "É")]}
    columns = {"outputs": {"translation": ["A", "É"], "score": [-1, -1]}}
    best = {"translation": ["A", "A!", "A!!"], "score": [-1, -2, -3]}
    for body, answer in [
        ({"instances": ["a", "é"]}, rows),
        ({"instances": [{"text": "a"}, {"text": BINARY}], "signature_name": ""}, rows),
        ({"instances": ["a", BINARY], "signature_name": "serving_default"}, rows),
        ({"inputs": ["a", BINARY]}, columns),
        ({"inputs": {"text": ["a", "é"]}}, columns),
        ({"instances": ["a"], "signature_name": "n_best"}, {"predictions": [best]}),
        (
            {"inputs": ["a"], "signature_name": "n_best"},
            {"outputs": {name: [row] for name, row in best.items()}},
        ),
    ]:
        for route in (server.route, f"{server.url}/v1/models/translator/versions/7:predict"):
            assert requests.post(route, json=body).json() == answer


def test_content_type_is_ignored_and_gzip_is_read(start):
    route, body = start().route, '{"instances": ["你好 a"]}'.encode()
    for data, headers in [
        (body, {}),
        (body, {"Content-Type": "application/x-www-form-urlencoded"}),  # As `curl -d` sends.
        (b"\xef\xbb\xbf" + body, {}),
        (gzip.compress(body), {"Content-Encoding": "gzip"}),
    ]:
        answer = requests.post(route, data, headers=headers).json()
        assert answer["predictions"][0]["translation"] == "你好 A"


def test_bad_requests_get_400_with_their_cause(start):
    server = start()
    for body, cause in [
        (b"", "not valid JSON"),
        (b'{"instances": ["a"', "not valid JSON"),
        (b'{"instances": [' + b"9" * 9_000 + b"]}", "not valid JSON"),
        (b'{"instances": ["\xff"]}', "not UTF-8"),
        (b'{"instances": ["\\ud800"]}', "not valid Unicode"),
        (b'{"instances": ' + b"[" * 200_000, "nested too deeply"),
        (b'{"instances": ' + b"[" * 500 + b"]" * 500 + b"}", "is a list"),
        (b'["a"]', "must be a JSON object"),
        (b"{}", "exactly one"),
        (b'{"instances": ["a"], "inputs": ["a"]}', "exactly one"),
        (b'{"instances": "a"}', "must be a list"),
        (b'{"inputs": {"text": "a"}}', "must be a list"),
        (b'{"instances": []}', "empty"),
        (b'{"instances": ["a", NaN]}', "instances[1] must be a string, and is a number"),
        (b'{"inputs": [null]}', "is null"),
        (b'{"instances": [{"\\ud800": "a"}]}', 'only input is "text"'),
        (b'{"instances": [{"b64": "/w=="}]}', "base64"),
        (b'{"instances": [{"b64": 1}]}', "base64"),
        (b'{"instances": ["a"], "signature_name": "other"}', "no signature 'other'"),
        (b'{"instances": ["a"], "signature_name": []}', "no signature"),
    ]:
        response = requests.post(server.route, body)
        assert response.status_code == 400, body[:50]
        assert cause in response.json()["error"]
    assert not server.model.batches
    assert server.predict("a").ok


KEYS = st.sampled_from(["instances", "inputs", "text", "b64", "signature_name"])
VALUES = st.recursive(
    st.none() | st.floats() | st.text(st.characters(exclude_categories=[]), max_size=4),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=150)
@given(st.sampled_from(["instances", "inputs"]), VALUES)
def test_any_json_gives_valid_texts_or_an_http_error(key, value):
    try:
        texts = parse_predict(json.dumps({key: value}).encode(), Limits()).texts
    except HTTPError as error:
        assert error.status == 400
        texts = [str(error)]
    assert texts
    assert all(text.encode().decode() == text for text in texts)


def test_status_and_metadata(start):
    server = start(model_name="de.v2")
    ok = {"error_code": "OK", "error_message": ""}
    for model in ("de.v2", "de.v2/versions/7"):
        assert requests.get(f"{server.url}/v1/models/{model}").json() == {
            "model_version_status": [{"version": "7", "state": "AVAILABLE", "status": ok}]
        }
        metadata = requests.get(f"{server.url}/v1/models/{model}/metadata").json()
        assert metadata["model_spec"] == {"name": "de.v2", "signature_name": "", "version": "7"}
    assert requests.get(f"{server.url}/health").json() == {"status": "ok", "version": 7}


def test_unknown_models_get_404_and_unknown_routes_400(start):
    server = start()
    for method, path, status in [
        ("POST", "/v1/models/other:predict", 404),
        ("GET", "/v1/models/other", 404),
        ("GET", "/v1/models/other/metadata", 404),
        ("POST", "/v1/models/translator/versions/6:predict", 404),
        ("GET", "/v1/models/translator/versions/seven", 400),
        ("GET", "/v1/models/translator:predict", 400),
        ("POST", "/v1/models/translator:classify", 400),
        ("POST", "/v1/models/translator", 400),
        ("GET", "/v1/nothing", 400),
        ("GET", "/nothing", 404),
    ]:
        response = requests.request(method, server.url + path, json={"instances": ["a"]})
        assert (response.status_code, list(response.json())) == (status, ["error"]), path


def test_each_limit_holds_exactly(start):
    server = start(max_texts=3, max_characters=10, max_body_bytes=100)
    assert server.predict(*"abc").ok
    assert server.predict(*"abcd").status_code == 413
    assert server.predict("你" * 10).ok
    assert server.predict("a" * 11).status_code == 413
    body = b'{"instances": ["a"]}'
    assert requests.post(server.route, body.ljust(100)).ok
    assert requests.post(server.route, body.ljust(101)).status_code == 413
    assert requests.post(server.route, iter([body, b" " * 100])).status_code == 413  # In chunks.
    packed = gzip.compress(body.ljust(10_000))
    assert len(packed) < 100
    response = requests.post(server.route, packed, headers={"Content-Encoding": "gzip"})
    assert response.status_code == 413


def test_a_huge_body_gets_413_whether_or_not_it_is_sent(start):
    server = start()
    with pytest.raises(urllib.error.HTTPError, match="413"):  # It sends all, and then reads.
        urllib.request.urlopen(server.route, b" " * 30_000_000, timeout=60)
    connection = http.client.HTTPConnection(*server.address, timeout=60)
    connection.request("POST", "/v1/models/translator:predict", headers={"Content-Length": 10**10})
    assert "larger than 1,048,576 bytes" in json.load(connection.getresponse())["error"]
    connection.close()
    assert server.predict("a").ok


def test_a_stalled_body_gets_408(start, monkeypatch):
    monkeypatch.setattr("tfm_paper.serving.transport.BODY_SECONDS", 0.05)
    connection = http.client.HTTPConnection(*start().address, timeout=60)
    connection.request("POST", "/translate", b"{", headers={"Content-Length": 10})
    assert connection.getresponse().status == 408
    connection.close()


def test_metrics_count_requests_under_labels_of_the_servers_own(start):
    server = start()
    server.predict("a", "b")
    server.predict()
    requests.get(f"{server.url}/made-up")
    assert server.metric('tfm_requests_total{route="predict",status="200"}') == 1
    assert server.metric('tfm_requests_total{route="predict",status="400"}') == 1
    assert server.metric("tfm_batch_texts_sum") == 2
    assert server.metric("tfm_model_version") == 7
    assert "made-up" not in requests.get(f"{server.url}/metrics").text
