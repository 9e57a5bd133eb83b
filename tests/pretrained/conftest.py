"""A small Marian model and a small T5, with random weights, and the runs made of them."""

import json
import random
import shutil

import pytest

from tests.pretrained import marian_in_numpy, t5_in_numpy
from tfm_paper.pretrained.convert import convert

WORDS = {"the": "der", "dog": "Hund", "sees": "sieht", "a": "ein", "small": "klein", "old": "alt"}
CARD = "---\nlicense: cc-by-4.0\ntags:\n- opus-mt\n---\n# Made by <b>the</b> makers\n"


@pytest.fixture(scope="session")
def pairs():
    rng = random.Random(0)
    rows = [rng.choices(list(WORDS), k=rng.randint(1, 5)) for _ in range(150)]
    return [(" ".join(row), " ".join(map(WORDS.get, row))) for row in rows]


@pytest.fixture(scope="session")
def published(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("published")
    table = marian_in_numpy.write_tokenizer(folder, pairs, 40, tags=[">>deu<<", ">>nld<<"])
    marian_in_numpy.write_network(folder, len(table))
    languages = {"source_lang": "eng", "target_lang": "deu"}
    (folder / "tokenizer_config.json").write_text(json.dumps(languages))
    (folder / "README.md").write_text(CARD)
    return folder


@pytest.fixture
def theirs(published, tmp_path):
    """A copy to change."""
    return shutil.copytree(published, tmp_path / "theirs")


@pytest.fixture(scope="session")
def converted(published, tmp_path_factory):
    return convert(str(published), str(tmp_path_factory.mktemp("converted")))


@pytest.fixture(scope="session")
def published_t5(tmp_path_factory, pairs):
    t5_in_numpy.write_model(folder := tmp_path_factory.mktemp("t5"), pairs)
    return folder


@pytest.fixture(scope="session")
def t5(published_t5, tmp_path_factory):
    return convert(str(published_t5), str(tmp_path_factory.mktemp("t5_run")), "German")
