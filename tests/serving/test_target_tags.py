"""A model with several target languages is served as a model for each."""

import types

import pytest
import requests

from tests.serving.conftest import BYTES, Shouter

TAGS = (">>fr<<", ">>cmn<<", ">>cmn_Hans<<", ">>cmn_Hant<<", ">>pt_BR<<", ">>es<<", ">>xqz9<<")


def split_tag(text):
    tag = next(filter(text.startswith, TAGS), "")
    return tag, text[len(tag) :]


@pytest.fixture
def server(start):
    tokenizer = types.SimpleNamespace(**vars(BYTES) | {"tags": TAGS, "split_tag": split_tag})
    return start("en", "ROMANCE", others=[(Shouter(), "en", "es")], tokenizer=tokenizer)


def test_languages_lists_each_tags_language_once(server):
    english, *_ = requests.get(f"{server.url}/languages", timeout=60).json()
    assert english["targets"] == ["fr", "pt-BR", "zh-Hans", "zh-Hant", "es"]


@pytest.mark.parametrize(
    ("target", "text", "seen"),
    [
        ("fr", "One. Two.", [">>fr<<One.", ">>fr<<Two."]),
        ("zh", "One.", [">>cmn_Hans<<One."]),
        ("zh-TW", "One.", [">>cmn_Hant<<One."]),
        ("fr", ">>pt_BR<< One.", [">>pt_BR<<One."]),
        ("es", "One.", []),  # The other model was trained for this pair.
    ],
)
def test_the_target_chooses_the_tag(server, target, text, seen):
    for field in ("q", "text"):  # LibreTranslate's request, and the page's.
        server.model.batches.clear()
        body = {field: text, "source": "en", "target": target}
        assert requests.post(f"{server.url}/translate", json=body, timeout=60).ok
        assert sorted({text for batch in server.model.batches for text in batch}) == seen
