import pytest
import requests

from tfm_paper.serving import downloads

PAIR = {"source": "en", "target": "de"}
PAGE = '<p>a\ndog</p>\n<script>\nlet a;\n</script><img\n alt="a cat"> <p translate="no">it</p>'
SHOUTED = PAGE.replace("a\ndog", "A DOG").replace("a cat", "A CAT")


def upload(url, name, content, **fields):
    return requests.post(f"{url}/translate_file", PAIR | fields, files={"file": (name, content)})


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("页 面.html", PAGE.encode(), SHOUTED),
        ("a.json", '{"a": "café"}\r\n'.encode("utf-16"), '{"a": "CAFÉ"}\r\n'),
        ("a.txt", b"one\r\ntwo\n", "ONE\r\nTWO\n"),
    ],
)
def test_a_file_is_translated_and_can_only_be_saved(start, name, content, expected):
    url = start().url
    address = upload(url, name, content).json()["translatedFileUrl"]
    assert address.startswith(f"{url}/download_file/")
    download = requests.get(address)
    assert download.content.decode() == expected
    assert download.headers["content-disposition"].startswith("attachment")
    assert upload(url, name, content).json()["translatedFileUrl"] != address


def test_the_language_of_a_file_is_detected_in_its_text(start):
    french = '{"the title of the page": "Le chien est dans la maison avec les enfants."}'
    url = start(source_lang="fr").url
    address = upload(url, "a.json", french, source="auto").json()["translatedFileUrl"]
    assert "LE CHIEN" in requests.get(address).text


def test_a_file_that_cannot_be_translated_is_refused_with_the_cause(start):
    url = start(max_body_bytes=1_000).url
    for name, content, status, cause in [
        ("a.docx", b"PK", 400, "DOCX"),
        ("a.json", b'{\n"a"}', 400, "line 2 is not valid JSON"),
        ("a.html", "é".encode("latin-1"), 400, "not UTF-8"),
        ("a.html", b"a" * 1_000, 413, "larger than 1,000 bytes"),
    ]:
        response = upload(url, name, content)
        assert (response.status_code, cause in response.json()["error"]) == (status, True)
    assert requests.post(f"{url}/translate_file", PAIR | {"file": "a"}).status_code == 400


def test_files_are_kept_for_a_while_and_none_is_dropped_for_another(start, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_BYTES", 1)
    url = start().url
    monkeypatch.setattr(downloads, "KEPT_MINUTES", 0)
    expired = upload(url, "a.txt", "a").json()["translatedFileUrl"]
    monkeypatch.setattr(downloads, "KEPT_MINUTES", 10)
    kept = upload(url, "a.txt", "b").json()["translatedFileUrl"]
    assert upload(url, "a.txt", "c").status_code == 429
    assert (requests.get(expired).status_code, requests.get(kept).text) == (404, "B")


def test_html_is_translated_alike_for_libretranslate_and_for_the_page(start):
    url = start().url + "/translate"
    answer = requests.post(url, json=PAIR | {"q": PAGE, "format": "html"}).json()
    assert answer["translatedText"] == SHOUTED

    answer = requests.post(url, json={"text": PAGE}).json()
    (parts,) = answer["lines"]
    assert [part["source"] for part in parts] == ["a dog", "a cat"]
    by_rank = [answer["joiner"].join(p["translations"][k]["text"] for p in parts) for k in (0, 1)]
    assert by_rank == [SHOUTED, SHOUTED.replace("DOG", "DOG!").replace("CAT", "CAT!")]


def test_lines_with_a_tag_in_them_stay_lines_on_the_page(start):
    answer = requests.post(start().url + "/translate", json={"text": "a <b>dog</b>\na cat"}).json()
    assert len(answer["lines"]) == 2
