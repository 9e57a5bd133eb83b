"""LibreTranslate's API, by hand and through two of its clients, and several models in a server."""

import pytest
import requests

from tfm_paper.errors import UserError
from tfm_paper.inference.engines import Hypothesis

PAIR = {"source": "en", "target": "de"}
FRENCH = "Le chien est dans la maison avec les enfants."
GERMAN = "Der Hund ist mit den Kindern im Haus."
SPANISH = "El perro está en la casa con los niños."
CHINESE = "这只狗和孩子们一起在房子里面。"


def french(texts, n_best=1):
    return [[Hypothesis(f"FR {text}", -1.0)] * n_best for text in texts]


@pytest.fixture
def url(start):
    return start(others=[(french, "French", "deu")]).url


def translate(url, **fields):
    return requests.post(f"{url}/translate", json=PAIR | fields).json()


def test_fields_come_from_json_a_query_or_a_form(url):
    fields = {"q": "é & b", "source": "EN", "target": "de-AT", "api_key": ""}
    multipart = {name: (None, value) for name, value in fields.items()}
    for way in ({"json": fields}, {"params": fields}, {"data": fields}, {"files": multipart}):
        assert requests.post(f"{url}/translate", **way).json() == {"translatedText": "É & B"}


def test_a_json_object_with_text_is_still_our_own_route(url):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    answer = requests.post(f"{url}/translate?q=x", b'{"text": "a&q=b %s"}', headers=form).json()
    assert answer["lines"][0][0]["translations"][0]["text"] == "A&Q=B %s"
    answer = translate(url, text="un", source="fr")
    assert answer["lines"][0][0]["translations"][0]["text"] == "FR un"


def test_a_list_gives_lists_and_keeps_line_breaks_and_placeholders(url):
    assert translate(url, q=[" a [X1X]\r\n\nb {c}\n", "", "42"], alternatives=1) == {
        "translatedText": [" A [X1X]\r\n\nB {c}\n", "", "42"],
        "alternatives": [[" A [X1X]\r\n\nB {c}!\n"], [], []],
    }


def test_html_keeps_its_markup_even_without_protection(start):
    page = '<p\n id="x">it&#39;s <b>a</b> &lt;dog</p><script>let a;\n</script>'
    assert translate(start(protect=False).url, q=page, format="html", alternatives=2) == {
        "translatedText": '<p\n id="x">IT\'S <b>A</b> &lt;DOG</p><script>let a;\n</script>',
        "alternatives": [],
    }


def test_auto_chooses_a_model_for_each_text(url):
    found = translate(url, q=["The dog is in the house.", FRENCH], source="auto")
    assert found["translatedText"] == ["THE DOG IS IN THE HOUSE.", f"FR {FRENCH}"]
    assert [each["language"] for each in found["detectedLanguage"]] == ["en", "fr"]


def test_auto_names_the_real_language_whatever_is_served(start):
    server = start(others=[(french, "fr", "de"), (french, "zh", "en")])
    answer = translate(server.url, q=GERMAN, source="auto", target="de")
    assert (answer["translatedText"], answer["detectedLanguage"]["language"]) == (GERMAN, "de")
    for text, language, target in [
        (FRENCH, "fr", "en"),
        (CHINESE, "zh", "de"),
        (SPANISH, "es", "de"),
    ]:
        fields = {"q": ["The dog is in the house.", text], "source": "auto", "target": target}
        answer = requests.post(f"{server.url}/translate", json=fields)
        assert answer.status_code == 400
        assert f"No model translates {language} to {target}" in answer.json()["error"]
    assert not server.model.batches


@pytest.mark.parametrize(
    ("text", "language"), [(SPANISH, "es"), (GERMAN, "de"), (CHINESE, "zh-Hans")]
)
def test_detect_names_the_real_language(start, text, language):
    best, *others = requests.post(f"{start().url}/detect", json={"q": text}).json()
    assert best["language"] == language
    assert best["confidence"] > 50 > sum(other["confidence"] for other in others)


def test_auto_takes_a_word_or_a_number_for_a_language_that_it_can_translate(start):
    url = start(source_lang="zh", target_lang="en", others=[(french, "en", "de")]).url
    found = translate(url, q=["Hello world", "Settings", "42", "%s", ""], source="auto")
    assert found["translatedText"] == ["FR Hello world", "FR Settings", "42", "%s", ""]


def test_auto_still_reaches_a_language_that_the_identifier_lacks(start):
    samoan = "Ua alu le tama i le faleoloa e faatau mai se falaoa."
    found = translate(start(source_lang="sm").url, q=samoan, source="auto")
    assert (found["translatedText"], found["detectedLanguage"]["language"]) == (
        samoan.upper(),
        "sm",
    )


def test_a_field_that_is_given_twice_is_refused_and_not_lost(url):
    twice = [("q", "one"), ("q", "two"), *PAIR.items()]
    for way in (
        {"data": twice},
        {"params": twice},
        {"files": [(name, (None, value)) for name, value in twice]},
        {"params": {"q": "one"}, "json": PAIR | {"q": "one"}},
        {"data": '{"q": "one", "q": "two", "source": "en", "target": "de"}'},
        {"data": [*twice[1:], ("source", "fr")]},
    ):
        answer = requests.post(f"{url}/translate", **way)
        assert (answer.status_code, "given twice" in answer.json()["error"]) == (400, True), way
    assert requests.post(f"{url}/translate", params=PAIR, json=PAIR | {"q": "one"}).ok


def test_auto_leaves_text_that_is_in_the_target_language(start):
    url = start(target_lang="fr", others=[(french, "fr", "en")]).url
    assert translate(url, q=FRENCH, source="auto", target="fr")["translatedText"] == FRENCH


def test_languages_and_a_route_for_each_model(url):
    assert requests.get(f"{url}/languages").json() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
        {"code": "fr", "name": "French", "targets": ["de"]},
    ]
    answer = requests.post(f"{url}/v1/models/fr-de:predict", json={"inputs": ["un"]}).json()
    assert answer["outputs"]["translation"] == ["FR un"]


def test_zh_is_simplified_chinese(start):
    url = start(source_lang="zh").url
    assert translate(url, q="a", source="zh-Hans") == {"translatedText": "A"}
    assert "No model" in translate(url, q="a", source="zh-Hant")["error"]


@pytest.mark.parametrize(
    ("name", "code"), [("zh", "zh-Hans"), ("zho", "zh-Hans"), ("zh-TW", "zh-Hant")]
)
def test_chinese_is_listed_with_its_script(start, name, code):
    url = start(target_lang=name).url
    english, chinese = requests.get(f"{url}/languages").json()
    assert (english["targets"], chinese["code"]) == ([code], code)
    assert translate(url, q="a", target=code) == {"translatedText": "A"}


def test_what_dialect_asks_before_it_translates(start):
    url = start(max_characters=500).url
    specification = requests.get(f"{url}/spec").json()
    assert specification["info"]["title"] == "LibreTranslate"
    for path, methods in specification["paths"].items():
        form = {"data": PAIR | {"q": "a"}, "files": {"file": ("a.txt", "a")}}
        assert all(requests.request(method, url + path, **form).ok for method in methods)
    settings = requests.get(f"{url}/frontend/settings").json()
    assert (settings["charLimit"], settings["keyRequired"]) == (500, False)
    assert settings["language"]["target"] == {"code": "de", "name": "German"}


def test_mistakes_are_400_with_their_cause(url):
    for fields, cause in [
        ({}, '"text"'),
        ({"q": ""}, '"q" is missing'),
        ({"q": []}, '"q" is missing'),
        ({"q": [1]}, "must be a string"),
        ({"q": "a" * 10_001}, "10,001 characters"),
        ({"q": ["a"] * 1_025}, "too many"),
        ({"q": "a", "target": None}, '"target" is missing'),
        ({"q": "a", "source": "de", "target": "en"}, "This server has: en to de, fr to de"),
        ({"q": "a", "source": "auto", "target": "-\x00"}, "No model"),
        ({"q": "a", "format": "pdf"}, '"format"'),
        ({"q": "a", "alternatives": "some"}, '"alternatives"'),
    ]:
        answer = requests.post(f"{url}/translate", json=PAIR | fields)
        assert (answer.status_code, cause in answer.json()["error"]) == (400, True), answer.text
    assert "Unicode" in requests.post(f"{url}/translate?q=%ff&source=en&target=de").json()["error"]


@pytest.mark.parametrize(("pair", "cause"), [(("en", "de"), "Two models"), (("", ""), "not name")])
def test_a_model_that_no_request_could_choose_is_refused(start, pair, cause):
    with pytest.raises(UserError, match=cause):
        start(others=[(french, *pair)])


def test_each_model_gets_its_own_columns_of_the_glossary(start, tmp_path):
    (tmp_path / "terms.csv").write_text("fr,en,de\nchien,dog,Köter\n", "utf-8")
    url = start(others=[(french, "fr", "de")], glossary=str(tmp_path / "terms.csv")).url
    assert translate(url, q="a dog")["translatedText"] == "A KÖTER"
    assert translate(url, q="un chien", source="fr")["translatedText"] == "FR un Köter"


def test_a_glossary_may_be_a_workbook(start, tmp_path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    workbook.active.append(["de", "en"])
    workbook.active.append(["Köter", "dog"])
    workbook.save(tmp_path / "terms.xlsx")
    url = start(glossary=str(tmp_path / "terms.xlsx")).url
    assert translate(url, q="a dog")["translatedText"] == "A KÖTER"


def test_libretranslatepy(url):
    client = pytest.importorskip("libretranslatepy").LibreTranslateAPI(url)
    assert client.translate("a dog & %s", "en", "de") == "A DOG & %s"
    assert client.detect(FRENCH)[0]["language"] == "fr"
    assert [language["code"] for language in client.languages()] == ["en", "de", "fr"]


def test_deep_translator(url):
    libre = pytest.importorskip("deep_translator").LibreTranslator
    client = libre(source="auto", target="de", api_key="any", custom_url=f"{url}/")
    assert client.translate_batch(["The dog is here.", FRENCH]) == [
        "THE DOG IS HERE.",
        f"FR {FRENCH}",
    ]
