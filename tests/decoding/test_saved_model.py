"""Real text in the bare SavedModel: its rules round stand-in models, and a whole export."""

import random
import re

import numpy as np
import pytest
import tensorflow as tf

from tests.markup import ATOM, facts, mangled, random_line
from tfm_paper import Config
from tfm_paper.export.graph_lines import GraphLines
from tfm_paper.export.graph_markup import GraphMarkup


@pytest.fixture(scope="module")
def translating_with(make_run):
    """Returns a function that translates lines with a function from a text and a rank to a text.

    Its attention links equal pieces.
    """
    vocabulary = make_run().tokenizer
    tokenizer, config = vocabulary.in_graph(), Config(source_lang="de", target_lang="en")
    models = []

    def attend(source, target):
        return tf.cast(target[:, :-1, None] == source[:, None, :], tf.float32)

    def answer(texts, n):
        rows = [[models[-1](text.decode(), rank).encode() for rank in range(n)] for text in texts]
        return np.array(rows, object).reshape(len(texts), n)

    def search(texts, n):
        found = tf.ensure_shape(tf.numpy_function(answer, [texts, n], tf.string), [None, None])
        return found, tf.zeros(tf.shape(found)) - tf.cast(tf.range(n), tf.float32)

    lines = GraphLines(GraphMarkup(vocabulary, tokenizer, config, attend), tokenizer, config)
    graph = tf.function(
        lambda texts: lines.translate(texts, tf.constant(1), search)[0][:, 0],
        input_signature=[tf.TensorSpec([None], tf.string)],
        autograph=False,
    )

    def translate(model, texts):
        models.append(model)
        return [text.decode() for text in graph(texts).numpy()]

    return translate


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("A dog. A cat! Why? „So.“ Yes.", "[A dog.] [A cat!] [Why?] [„So.“] [Yes.]"),
        ("Dr. Lee sah z. B. den 14. Mai. Gut.", "[Dr. Lee sah z. B. den 14. Mai.] [Gut.]"),
        ("我爱你。你好。", "[我爱你。] [你好。]"),
        ("  <p>A dog</p> <p>A cat<br/>1.</p>\t", "  <p>[A dog]</p> <p>[A cat]<br/>1.</p>\t"),
        ('<a title="No. It is.">Go</a> ', '<a title="No. It is.">[Go]</a> '),
        (r"A dog.\nA cat\nsits.", r"[A dog.]\n[A cat\nsits.]"),
        (" 42 https://x.org ", " 42 https://x.org "),
        (" \t", ""),
    ],
)
def test_a_line_is_split_into_sentences(translating_with, line, expected):
    assert translating_with(lambda text, _: f"[{text}]", [line]) == [expected]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("the <b>old</b> dog sees", "sees dog <b>old</b> the"),
        ("see https://x.org/a?b=1 for {name} 😀", "{name} for https://x.org/a?b=1 see 😀"),
        ("pay 19.99 in <file> now", "now <file> in 19.99 pay"),
        ("a 50%-off and/or/else sign", "sign and/or/else 50%-off a"),
        ("%s really has %s", "%s really has %s"),
    ],
)
def test_spans_follow_their_words(translating_with, line, expected):
    def backwards(text, rank):
        assert not re.search(r"[<{😀]|https|19|%s", text)
        return " ".join(reversed(text.split()))

    assert translating_with(backwards, [line]) == [expected]


def test_a_beam_that_keeps_its_stand_ins_in_order_is_preferred(translating_with):
    beam = ["40 in 37", "37 in", "37 hat 40", "37 mit 40"]
    assert translating_with(lambda _, rank: beam[rank], ["%s has %d"]) == ["%s hat %d"]


def test_a_percent_sign_is_doubled_in_a_format_string_and_only_there(translating_with):
    lines = ["Ten percent left. Close %s.", "Ten percent of <b>{name}</b>.", "5% or ten percent."]
    found = translating_with(lambda text, _: text.replace("percent", "%"), lines)
    assert found == ["Ten %% left. Close %s.", "Ten % of <b>{name}</b>.", "5% or ten %."]


def test_brackets_round_an_address_are_no_tag(translating_with):
    found = translating_with(lambda text, _: text.upper(), ["ask Ann <ann@a.org> now"])
    assert found == ["ASK ANN <ann@a.org> NOW"]


def test_no_model_can_break_random_markup(translating_with):
    rng = random.Random(0)
    lines = [random_line(rng) for _ in range(300)]
    found = translating_with(lambda text, _: mangled(text, rng), lines)
    for line, translation in zip(lines, found, strict=True):
        assert facts(translation) == facts(line), (line, translation)


def test_random_markup_comes_through_an_export(trained_run):
    rng = random.Random(0)
    lines = [random_line(rng) for _ in range(60)]
    model = tf.saved_model.load(str(trained_run / "export/1"))
    answers = model.signatures["serving_default"](text=tf.constant(lines))
    found = [text.decode() for text in answers["translation"].numpy()]
    assert [*map(facts, found)] == [*map(facts, lines)]
    with_words = [row for row, line in enumerate(lines) if re.search("[a-z]", ATOM.sub("", line))]
    assert sum(found[row] != lines[row] for row in with_words) > 0.8 * len(with_words) > 30
