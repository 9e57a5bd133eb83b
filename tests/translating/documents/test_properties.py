"""Random documents in every format, checked with other parsers than those that translate them."""

import json
import random

import polib
import pytest

from tests.documents import GENERATORS, STRUCTURES, scrambled

SEEDS = range(40)


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize("format", GENERATORS)
def test_a_model_that_copies_changes_no_byte(translate, format, newline):
    for seed in SEEDS:
        source = GENERATORS[format](random.Random(seed)).replace("\n", newline)
        if format in ("po", "xliff"):  # Their empty translations are filled in first.
            source = translate(source, format, str)
        assert translate(source, format, str) == source, seed


def test_a_model_that_copies_fills_a_catalogue_with_its_sources(translate):
    for seed in SEEDS:
        entries = polib.pofile(translate(GENERATORS["po"](random.Random(seed)), "po", str))
        assert all(entry.msgstr == entry.msgid and entry.fuzzy for entry in entries), seed


@pytest.mark.parametrize("format", GENERATORS)
def test_no_answer_of_the_model_changes_the_structure(translate, format):
    for seed in SEEDS:
        rng = random.Random(seed)
        source = GENERATORS[format](rng)
        found = translate(source, format, lambda text, rng=rng: scrambled(text, rng))
        assert STRUCTURES[format](found) == STRUCTURES[format](translate(source, format, str)), seed
        assert "Zz" in found, seed


def test_json_values_are_what_translating_each_alone_gives(translate):
    strings = ["a dog", "Two cats. One\u00a0mouse.", 'say "hi" \\ 猫', ""]
    found = json.loads(translate(json.dumps({"k": strings}), "json"))
    assert found == {"k": ["A DOG", "TWO CATS. ONE MOUSE.", 'SAY "HI" \\ 猫', ""]}
