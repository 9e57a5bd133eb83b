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


@pytest.mark.parametrize(
    ("languages", "source", "answer"),
    [
        ("en de", "the 100% dog", "der 100%ige Hund"),
        ("en de", "a &quot; dog &quot;", "ein „Hund“"),
        ("en de", "A 30%-off coupon.", "Ein Gutschein über 30 % Rabatt."),
        ("de en", "Sie kauft 70%ige Schokolade.", "She buys 70% chocolate."),
        ("hu en", "Ez 15%-os emelés.", "This is a 15% rise."),
        ("tr en", "Fiyatlar %7 arttı.", "Prices rose by 7%."),
        ("en tr", "Prices rose by seven percent.", "Fiyatlar %7 arttı."),
        ("en de", "She leads Q&A; he listens.", "Sie leitet die Fragerunde, er hört zu."),
        ("en de", "Ewww.That stinks.", "Igitt, das stinkt."),
        ("en de", "Sizes <five and sizes >nine go.", "Größen unter fünf und über neun gehen."),
        ("de en", "Er feiert den 80. Jahrestag.", "He marks the 80th anniversary."),
        ("en de", "See https://x.org/a now.", "Siehe jetzt https://x.org/a."),
    ],
)
def test_a_right_answer_is_left_alone_and_asked_for_once(
    translating_with, languages, source, answer
):
    answers = [answer]
    source_lang, target_lang = languages.split()
    translator = translating_with(lambda *_: answers.pop(), target_lang, source_lang)
    assert translator.translate([source]) == [answer]


def test_the_model_sees_plain_text_with_stand_ins(translating_with):
    seen = []
    translator = translating_with(lambda text, _: seen.append(text) or text)
    lines = ["A <b>red</b> dog 😀, %s%d 37 &amp; <file>", r"{\an8}in\nthe <i>s</i>now"]
    assert translator.translate(lines) == lines
    assert seen == ["A red dog, 40 37 43 46", "in the snow"]


def test_a_beam_that_keeps_the_order_of_placeholders_is_preferred(translating_with):
    beam = ["40 in 37", "37 in", "37 hat 40", "37 mit 40"]
    found = translating_with(lambda _, rank: beam[rank]).n_best(["%s has %d"], 1)
    assert found == [[("%s hat %d", -3.0)]]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("Copy %s to {dir}", "COPY %s TO {dir}"),
        ("Now %d%% of %s%d", "NOW %d%% OF %s%d"),
        ("A <b>big dog</b> runs", "A <b>BIG DOG</b> RUNS"),
        ('Ask <a href="x">%s</a> now', 'ASK <a href="x">%s</a> NOW'),
        ("  <i>A dog</i> 😀 ", "  <i>A DOG</i> 😀 "),
        ("A <b> big </b> dog", "A <b> BIG </b> DOG"),
        ("House 37 of %s", "HOUSE 37 OF %s"),
        (r"It runs .\nIt sits\nstill", r"IT RUNS .\nIT SITS\nSTILL"),
        (r"{\an8}A {\i1}big{\i0} dog", r"{\an8}A {\i1}BIG{\i0} DOG"),
        ("Ask @sam_b now #good_dog", "ASK @sam_b NOW #good_dog"),
        ("See https://x.org/a now", "SEE https://x.org/a NOW"),
    ],
)
def test_spans_that_a_model_drops_return_to_their_places(translating_with, source, expected):
    assert translating_with(forgetful).translate([source]) == [expected]


def test_placeholders_never_get_each_others_values(translating_with, caplog):
    translator = translating_with(lambda text, _: " ".join(reversed(text.split())))
    lines = ["%(a)s really has {b}", "%s really has %s", "%2$s really has %1$d"]
    assert translator.translate(lines) == ["{b} has really %(a)s", lines[1], "%1$d has really %2$s"]
    assert [message[:7] for message in caplog.messages] == ["Line 2 "]


def test_a_stand_in_that_a_model_drops_returns_between_its_neighbours(translating_with):
    translator = translating_with(lambda *_: "a b c d e 37 f 43")
    assert translator.translate(["%s %d x %f and so on to the end"]) == ["a b c d e %s %d f %f"]


def test_a_percent_sign_is_doubled_in_a_format_string_and_only_there(translating_with):
    translator = translating_with(lambda text, _: text.replace("percent", "%"))
    found = translator.translate(
        ["Ten percent left. Close %s.", "Ten percent of %s.", "Ten percent of <b>{name}</b>."]
    )
    assert found == ["Ten %% left. Close %s.", "Ten %% of %s.", "Ten % of <b>{name}</b>."]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "He has {n, plural, one {a dog} other {# dogs}}.",
            "HE HAS {n, plural, one {A DOG} other {# DOGS}}.",
        ),
        (
            "{g, select, male {{n, plural, =0 {#} other { his # }}} other {to {name}}}",
            "{g, select, male {{n, plural, =0 {#} other { HIS # }}} other {TO {name}}}",
        ),
    ],
)
def test_an_icu_message_keeps_its_keywords(translating_with, source, expected):
    assert translating_with(lambda text, _: text.upper()).translate([source]) == [expected]


def test_brackets_round_an_address_are_no_tag(translating_with):
    found = translating_with(lambda text, _: text.upper()).translate(["ask Ann <ann@a.org> now"])
    assert found == ["ASK ANN <ann@a.org> NOW"]


def test_a_tag_round_a_decimal_stays_whole_without_attention(translating_with):
    found = translating_with(lambda text, _: text.upper()).translate(["it is <b>24.9</b> now"])
    assert found == ["IT IS <b>24.9</b> NOW"]


def test_no_element_gains_a_placeholder_that_moves_into_its_words(translating_with):
    translator = translating_with(lambda text, _: "eins 37 zwei drei vier")
    found = translator.translate(["<a>one two three</a> four {name}"])
    assert re.fullmatch(r"[^<]*<a>[\w ]+</a>[^<]*", found[0]) and "{name}" in found[0]


def test_a_tag_between_digits_keeps_two_numbers_apart(translating_with):
    found = translating_with(lambda text, _: text.upper()).translate(["up to 2<sup>7</sup> now"])
    assert found == ["UP TO 2<sup>7</sup> NOW"]


def test_no_stray_brace_ends_an_icu_branch(translating_with):
    found = translating_with(lambda text, _: text + "}").translate(["{g, select, other {it}}"])
    assert found == ["{g, select, other {it}}"]


def test_no_apostrophe_quotes_an_icu_brace(translating_with):
    translator = translating_with(lambda text, _: text.replace("of ", "d'"))
    found = translator.translate(["A friend of {g, select, other {one of {name}}}"])
    assert found == ["A friend d’{g, select, other {one d’{name}}}"]


@pytest.mark.parametrize(
    ("source", "answer", "expected"),
    [
        ("Save as", "Speichern unter.", "Speichern unter"),
        ("Zoom (all)", "缩放（全部）。", "缩放（全部）"),
        ("Save it.", "Speichern.", "Speichern."),
        ("For example", "z. B.", "z. B."),
        ("More", "Mehr...", "Mehr..."),
        ("我爱你", "I love you.", "I love you."),
    ],
)
def test_a_label_gains_no_full_stop(translating_with, source, answer, expected):
    assert translating_with(lambda *_: answer).translate([source]) == [expected]


def test_a_stand_in_that_a_model_doubles_never_shows(translating_with):
    translator = translating_with(
        lambda text, _: re.sub(r"\d+", r"\g<0> \g<0>", forgetful(text, 0))
    )
    assert translator.translate(["Copy %s now"]) == ["COPY %s NOW"]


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
    lines = ["the\xa0ca\xadfe\u0301 \u200bdog\u202f!", joiners, "\u200ethe \u202bdog\u202c\u200f"]
    found = translating_with(lambda text, _: text, protect=protect).translate(lines)
    assert found == ["the café dog !", joiners, "the dog"]
