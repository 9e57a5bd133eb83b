"""The guarantee, round stand-in models whose mistakes a test chooses."""

import random
import re

import pytest

from tests.markup import facts, mangled, random_line


def forgetful(text, rank):
    """Writes capitals, and knows no markup."""
    return " ".join(re.findall(r"(?<![%<{/])\b[A-Za-z]+\b(?![>}])|\d+|\.", text)).upper()


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("target_lang", ["de", "zh"])
def test_no_model_can_break_random_markup(translating_with, split, target_lang):
    rng = random.Random(0)
    lines = [random_line(rng) for _ in range(400)]
    translator = translating_with(lambda text, _: mangled(text, rng), target_lang)
    for line, found in zip(lines, translator.n_best(lines, 2, split), strict=True):
        assert [facts(hypothesis.text) for hypothesis in found] == [facts(line)] * 2, line


def test_a_right_answer_is_left_alone_and_asked_for_once(translating_with):
    answers = {
        "%(a)s <b>and</b> <i>{b}</i> 😀": "😀<i>{b}</i>  UND %(a)s <b></b>",
        "the 100% dog": "der 100%ige Hund",
        "a &quot; dog &quot;": "ein „Hund“",
    }
    sources, expected = [*answers], [*answers.values()]
    assert translating_with(lambda text, _: answers.pop(text)).translate(sources) == expected


def test_a_later_beam_is_taken_before_anything_is_masked(translating_with):
    beam = ["%d in %s", "%s in", "%s hat %d", "%s mit %d"]
    assert translating_with(lambda _, rank: beam[rank]).n_best(["%s has %d"], 1) == [
        [("%s hat %d", -3.0)]
    ]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Copy %s to {dir}", "COPY %s TO {dir}"),
        ("Now %d%% of %s%d", "NOW %d%% OF %s%d"),
        ("A <b>big dog</b> runs", "A <b>BIG DOG</b> RUNS"),
        ('Ask <a href="x">%s</a> now', 'ASK <a href="x">%s</a> NOW'),
        ("  <i>A dog</i> 😀 ", "  <i>A DOG</i> 😀 "),
        ("House 23 of %s", "HOUSE 23 OF %s"),
        ("See https://x.org/a now", "SEE https://x.org/a NOW"),
    ],
)
def test_spans_that_a_model_drops_return_to_their_places(translating_with, source, expected):
    assert translating_with(forgetful).translate([source]) == [expected]


def test_placeholders_that_a_model_swaps_keep_the_order_of_their_values(translating_with):
    translator = translating_with(lambda text, _: " ".join(reversed(text.split())))
    found = translator.translate(["%s has %d", "%(a)s has {b}"])
    assert found == ["%s has %d", "{b} has %(a)s"]


def test_a_stand_in_that_a_model_doubles_never_shows(translating_with):
    translator = translating_with(
        lambda text, _: re.sub(r"\d+", r"\g<0> \g<0>", forgetful(text, 0))
    )
    assert translator.translate(["Copy %s now"]) == ["COPY %s NOW"]


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Bus 4711 or 23", "Bus 411 oder 23", "Bus 4711 oder 23"),
        ("See ISO-8859-10", "Siehe ISO-859-10", "Siehe ISO-8859-10"),
        ("Bus 411 or 4711", "Bus 411", "Bus 411"),
        ("Pay 1,500 at 5 pm", "Zahle 1500 um 17 Uhr", "Zahle 1500 um 17 Uhr"),
        ("Pay 12345", "Zahle 12.345", "Zahle 12.345"),
        ("共1230亿", "123 billion", "123 billion"),
    ],
)
def test_only_a_number_that_is_nearly_right_is_mended(translating_with, source, answer, expected):
    assert translating_with(lambda *_: answer).translate([source]) == [expected]


@pytest.mark.parametrize(
    ("source", "beam", "chosen"),
    [
        ("Bus 47", ["Bus", "Bus 47 47", "Bus 47", "47"], 2),
        ("Type A-2", ["Typ A", "Typ A-2", "A", "Typ"], 1),
        ("Bus 47", ["Bus", "Ein Bus", "Der Bus", "Wagen"], 0),
        ("2 dogs", ["Zwei Hunde", "2 Hunde", "Hunde", "Hund"], 0),
        ("At 10:30 pm", ["Um 22:30", "Um 10:30", "Um", "Spät"], 0),
    ],
)
def test_a_beam_that_keeps_a_number_is_preferred(translating_with, source, beam, chosen):
    assert translating_with(lambda _, rank: beam[rank]).translate([source]) == [beam[chosen]]


def test_a_line_without_words_reaches_no_model(translating_with):
    lines = ["---", " 42 ", "https://x.org", "<br/>", "%s: %d", "😀", ""]
    assert translating_with(None).translate([*lines, " \t"]) == [*lines, ""]


def test_invented_markup_is_removed(translating_with):
    assert translating_with(lambda *_: "Ein %s <b>Hund").translate(["A dog"]) == ["Ein Hund"]


def test_without_protection_the_answer_is_the_models(translating_with):
    translator = translating_with(lambda text, _: f"[{text[:2]}]", protect=False)
    assert translator.translate([" a %s ", "42", " "]) == ["[a ]", "[42]", ""]


@pytest.mark.parametrize("protect", [True, False])
def test_text_that_looks_the_same_reaches_the_model_the_same(translating_with, protect):
    joiners = "می\u200cخواهم क्\u200dष"
    lines = ["the\xa0ca\xadfe\u0301 \u200bdog\u202f!", joiners]
    found = translating_with(lambda text, _: text, protect=protect).translate(lines)
    assert found == ["the café dog !", joiners]
