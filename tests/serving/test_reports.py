"""`GET /explain`: its answers, its limits, and the way between the two pages."""

import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from selenium.webdriver import Keys

from tests.serving.test_page import MARKUP, paste, whisper
from tfm_paper.explain import analogy, explain, neighbours
from tfm_paper.explain.explanation import Explainer
from tfm_paper.serving import reports
from tfm_paper.serving.models import Model

SUM = "北京 - 中国 + 法国"


@pytest.fixture(scope="module")
def loaded():
    return {}


@pytest.fixture
def serve(start, trained_run, loaded, monkeypatch):
    """Starts servers that translate into capitals, and share one real model to explain."""

    def explainer(folder, card, real=reports._load_explainer):
        key = folder, json.dumps(card)
        return loaded.get(key) or loaded.setdefault(key, real(folder, card))

    monkeypatch.setattr(reports, "_load_explainer", explainer)
    return lambda run=trained_run, **options: start("zh", "en", run=run, **options)


def get(server, headers=None, timeout=120, **fields):
    return requests.get(f"{server.url}/explain", fields, headers=headers, timeout=timeout)


def data_of(page):
    return json.loads(re.search('id="data">(.*?)</script>', page)[1])


def test_it_is_the_page_that_explain_writes_with_the_exports_search(serve, trained_run, tmp_path):
    server = serve()
    server.watcher.current.card.update(beam_size=2, alpha=1.5)
    explain(trained_run, "我爱你", beam_size=2, alpha=1.5).save(tmp_path / "page.html")
    response = get(server, text="我爱你")
    assert response.headers["content-type"].startswith("text/html")
    assert data_of(response.text) | {"live": None} == data_of((tmp_path / "page.html").read_text())
    assert str(trained_run) not in response.text


def test_reports_made_side_by_side_are_those_made_alone(serve):
    server, texts = serve(), ["我爱你", "他看书。" * 20, "她喝茶", "我们爱你们" * 25] * 2
    alone = [get(server, text=text).text for text in texts[:4]]
    with ThreadPoolExecutor(8) as pool:
        assert [*pool.map(lambda text: get(server, text=text).text, texts)] == alone * 2
    assert [data_of(page)["text"] for page in alone] == texts[:4]


def test_neighbours_and_analogies(serve, trained_run, caplog):
    server = serve()
    for ask, examples in (
        (neighbours, ["北京", "well-known", "C++", "New York", "-"]),
        (analogy, [SUM, "北京-中国+法国", "a -b", "a−b", "北京—中国", "北京-中国"]),
    ):
        for words in examples:
            expected = [one._asdict() for one in ask(trained_run, words)]
            assert get(server, words=words).json()["neighbours"] == expected
    assert "outside the vocabulary" in get(server, words="🙂").json()["warnings"][0]
    assert "🙂" not in caplog.text


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({}, 400, "Give a sentence"),
        ({"text": " \n"}, 400, "is empty"),
        ({"text": b"\xff"}, 400, "not valid Unicode"),
        ({"text": "我" * 501}, 413, "the most is 500"),
        ({"text": "我" * 127}, 413, "129 pieces, and a report takes at most 128"),
        ({"text": "我", "target": "fr"}, 400, "No model translates"),
        ({"text": "a", "target": "de"}, 404, "no weights to explain"),
        ({"words": "我 - 我"}, 400, "cancel out"),
    ],
)
def test_an_error_is_json_for_a_program_and_a_page_for_a_browser(serve, fields, status, cause):
    server = serve(others=[(whisper, "fr", "de")], max_characters=500)
    response = get(server, **fields)
    assert response.status_code == status and cause in response.json()["error"]
    response = get(server, {"Accept": "text/html"}, **fields)
    assert response.status_code == status and cause in response.text and "<form" in response.text


def test_damaged_weights_are_named_only_in_the_log_and_tried_again(
    serve, trained_run, tmp_path, caplog
):
    run = shutil.copytree(trained_run, tmp_path / "run", ignore=shutil.ignore_patterns("step-*"))
    (run / "final/weights.npz").write_text("half")
    response = get(server := serve(run), text="我")
    assert response.status_code == 500 and str(run) not in response.text
    assert "weights.npz is damaged" in caplog.text
    shutil.copy(trained_run / "final/weights.npz", run / "final")
    assert get(server, text="我").ok


def test_a_slow_report_holds_up_no_other_kind_and_the_queue_is_bounded(serve, monkeypatch, until):
    server, gate, begun = serve(max_queue=3 * 32), threading.Event(), []
    assert get(server, text="我").ok

    def held(self, text, real=Explainer.explain):
        begun.append(text)
        assert len(text) < 64 or gate.wait(120)
        return real(self, text)

    monkeypatch.setattr(Explainer, "explain", held)
    with ThreadPoolExecutor() as pool:
        try:
            first = pool.submit(get, server, text="我" * 70)
            until(lambda: begun)
            assert get(server, text="你").ok and get(server, words="我").ok
            assert server.predict("我" * 70).ok
            refused = get(server, text="他" * 70)  # Each counts twice, and there is room for three.
            assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
        finally:
            gate.set()
    assert first.result().ok and begun == ["我" * 70, "你"]


def test_the_report_of_a_reader_who_has_left_is_not_made(serve, monkeypatch, until):
    server, gate, begun = serve(), threading.Event(), []
    assert get(server, text="我").ok

    def held(self, text, real=Explainer.explain):
        begun.append(text)
        assert gate.wait(120)
        return real(self, text)

    monkeypatch.setattr(Explainer, "explain", held)
    for left, text in enumerate("他她", 1):
        with pytest.raises(requests.Timeout):
            get(server, timeout=0.5, text=text)
        until(lambda n=left: server.metric('tfm_requests_total{route="explain",status="499"}') == n)
    gate.set()
    assert get(server, text="你").ok and begun == ["他", "你"]


def test_another_site_may_link_to_a_report_but_not_read_or_embed_it(serve, trained_run):
    server = serve(allowed_hosts="mine.example")
    cross = {"Sec-Fetch-Site": "cross-site", "Referer": "https://other.example/?http://localhost"}
    for headers, passes in (
        (cross | {"Sec-Fetch-Dest": "document"}, True),
        (cross | {"Sec-Fetch-Dest": "iframe", "Referer": "https://mine.example/"}, True),
        ({"Host": "mine.example"}, True),
        (cross | {"Sec-Fetch-Dest": "image"}, False),
        ({"Host": "other.example:8501"}, False),
    ):
        assert get(server, headers, text="我").status_code == (200 if passes else 403)
        home = requests.get(server.url, headers=headers, timeout=60)
        assert home.ok and ("is_demo&quot;: true" in home.text) == passes


def test_a_sentence_opens_its_report_which_takes_another(tab, serve, until, trained_run):
    server = serve()
    tab.get(server.url)
    paste(tab, "他看书。我爱你。")
    until(lambda: len(tab.texts(".sentence")) == 2)
    tab.find(".sentence", 1).click()
    tab.find("#explain").click()
    until(lambda: tab.text("#text") == "我爱你。")
    assert tab.text("#warnings") == ""

    tab.find("#kinds [value=cross]").click()
    tab.find("#words").send_keys("北京-中国 + 法国 = ?", Keys.ENTER)
    nearest = [piece for piece, _ in analogy(trained_run, SUM)]
    until(lambda: tab.texts("#nearest bdi") == nearest)
    assert tab.text("#words-note").startswith("Nearest to 北京 − 中国 + 法国:")
    shared = tab.current_url

    tab.find("#sentence input").send_keys("她喝茶", Keys.ENTER)
    until(lambda: tab.text("#text") == "她喝茶")
    tab.get(shared)
    until(lambda: tab.texts("#nearest bdi") == nearest)
    assert tab.text("#text, #kinds [aria-pressed=true]") == "我爱你。Cross-attention"

    tab.find("#home").click()
    until(lambda: tab.text("#original") == "我爱你。")
    assert tab.get_log("browser") == []


def test_the_report_names_its_pair_and_can_switch_it(tab, serve, until, monkeypatch, trained_run):
    monkeypatch.setattr(Model, "has_weights", lambda self: True)
    first = reports._load_explainer
    server = serve(others=[(whisper, "zh", "de"), (whisper, "fr", "de")])
    version = server.watcher.current
    monkeypatch.setattr(
        reports, "_load_explainer", lambda *_: first(str(trained_run), version.card)
    )
    for watcher in server.others:
        watcher.current.card.update(version.card | {"recase": False})
    tab.get(f"{server.url}/explain?text=我爱你")
    assert tab.text("#languages") == "Chinese → English"
    tab.find("#pair option", 1).click()
    until(lambda: tab.text("#languages, #text") == "我爱你Chinese → German")
    tab.find("#pair option", 2).click()
    assert tab.switch_to.active_element.get_attribute("placeholder") == "Type a sentence in French"
    tab.press("Oui", Keys.ENTER)
    until(lambda: tab.text("#languages, #text") == "OuiFrench → German")


def test_an_error_page_speaks_the_readers_language(tab, serve):
    tab.prefer("zh-CN")
    tab.get(f"{serve().url}/explain?text={'我' * 127}")
    assert "文本太长" in tab.text("header") and "129 pieces" in tab.text("#cause")


def test_the_same_words_can_be_asked_again_once_the_server_is_back(tab, serve, until):
    server = serve()
    tab.get(f"{server.url}/explain?text=我")
    server.stop()
    tab.find("#words").send_keys("北京", Keys.ENTER)
    until(lambda: "does not answer" in tab.text("#words-note"))
    serve(port=server.address[1])
    tab.press(Keys.ENTER)
    until(lambda: len(tab.texts("#nearest bdi")) == 10)


def test_the_report_says_where_the_translator_does_otherwise(tab, serve, until):
    server = serve()
    tab.get(f"{server.url}/explain?text=他看书。我爱你。")
    until(lambda: tab.texts("#warnings a") == ["他看书。", "我爱你。"])
    tab.get(f"{server.url}/explain?text=我爱<b>你</b>")
    until(lambda: tab.text("#warnings q") == "我爱<b>你</b>")
    server.watcher.current.card["step"] = 150
    tab.get(f"{server.url}/explain?text=我爱你")
    assert "of step 300. The translator has those of step 150" in tab.text("#warnings")


def test_markup_stays_text_on_every_live_view(tab, serve, until):
    def is_clean():
        return not tab.texts(":is(header, main) :is(img, script)") and tab.title.endswith(
            "Transformer"
        )

    server, markup = serve(others=[(whisper, "fr", "de")]), '"><img src=x>'
    tab.get(f"{server.url}/explain?text=你好。{markup}好。#words={markup}")
    until(lambda: markup in tab.text("#words-note") and tab.texts("#warnings a"))
    assert tab.text("#text") == f"你好。{markup}好。" and is_clean()
    assert tab.get_log("browser") == []
    assert all(name.startswith(f"{server.url}/") for name in tab.loaded())

    tab.get(f"{server.url}/explain?text={requests.utils.quote(MARKUP)}&target={markup}")
    assert markup in tab.text("#cause") and is_clean()
    assert tab.find("[name=text]").get_property("value") == MARKUP
