"""Markup, loops, capitals and odd spaces, in both engines and with untrained models."""

import random
import re

import pytest
import tensorflow as tf

from tests.ids import EOS, PAD
from tests.markup import ATOM, facts, random_line
from tfm_paper import Translator
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.inference.graph_loops import GraphLoops
from tfm_paper.inference.loops import Loops
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text import graph_case
from tfm_paper.text.case import Recaser, in_capitals, is_in_capitals

THRICE = re.compile(r"\b([a-z][a-z ]*?) \1 \1\b")


@pytest.fixture(scope="module")
def run(make_run):
    return make_run(beam_size=2, recase=True)


@pytest.fixture(scope="module")
def engine(open_engine, run):
    return open_engine(run)


def best(engine, texts):
    return [hypothesis.text for (hypothesis,) in engine(texts)]


def test_random_markup_comes_through_an_untrained_model(engine, run):
    rng = random.Random(0)
    lines = [random_line(rng) for _ in range(60)]
    found = Translator(engine, run.tokenizer, run.config).translate(lines)
    assert [*map(facts, found)] == [*map(facts, lines)]
    with_words = [row for row, line in enumerate(lines) if re.search("[a-z]", ATOM.sub("", line))]
    assert sum(found[row] != lines[row] for row in with_words) > 0.9 * len(with_words) > 30


def test_text_that_looks_the_same_translates_the_same(engine):
    plain, odd = best(
        engine, ["the dog in a café", "\ufeffthe\xa0d\xadog\u200b in\u202fa cafe\u0301"]
    )
    assert plain == odd != best(engine, ["the dog in a caf\u200dé"])[0]


def test_capitals_are_read_in_the_usual_case_and_written_again(engine):
    usual, title, capitals = best(engine, ["A dog sees", "A Dog Sees", "A DOG SEES"])
    assert title == usual != capitals == in_capitals(usual)


def test_only_a_translation_that_loops_is_changed(open_engine, engine, run, sentences):
    plain = open_engine(TrainedRun.open(run.folder.path, stop_loops=False))
    texts = [text for text in sentences if len({*text.split()}) == len(text.split())]
    before, after = best(plain, texts), best(engine, texts)
    assert sum(bool(THRICE.search(text)) for text in before) > 5
    assert not [*filter(THRICE.search, after)]
    for old, new in zip(before, after, strict=True):
        assert old == new or re.search(r"(.+)\1", old)


def test_a_source_that_repeats_may_be_repeated(open_engine, make_run, dog):
    engine = open_engine(make_run({dog: 20, EOS: 10}, beam_size=1))
    found = best(engine, ["a cat", "a cat cat cat cat"])
    assert [text.split().count("dog") for text in found] == [1, 4]


def test_loops_are_those_of_a_brute_force_search_in_python_and_in_the_graph(run, dog):
    def most_times(ids, units):
        slices = ((ids[i:], ids[i : i + n]) for n in units for i in range(len(ids) - n + 1))
        return max(
            (k for rest, unit in slices for k in range(1, 15) if rest[: len(unit) * k] == unit * k),
            default=1,
        )

    def loops(source, target):
        allowed = most_times(source, range(1, 8))
        too_many = most_times(target, range(1, 8)) > allowed + 1
        return too_many or (allowed == 1 and most_times(target, range(4, 8)) > 1)

    rng = random.Random(0)
    words = [i for i, piece in enumerate(run.tokenizer.pieces) if re.fullmatch("▁[a-z]+", piece)]

    def ids():
        start, unit = (rng.choices(words[:6], k=rng.randint(0, 5)) for _ in range(2))
        return [*start, *unit * rng.randint(1, 4)][:14] or [dog]

    pairs = [(ids(), ids()) for _ in range(300)]
    expected = [loops(*pair) for pair in pairs]
    assert 30 < sum(expected) < 270
    assert [bool(Loops(run.tokenizer).first(*pair)) for pair in pairs] == expected
    graph = GraphLoops(run.tokenizer)
    sources, targets = (tf.ragged.constant(s).to_tensor(PAD) for s in zip(*pairs, strict=True))
    assert graph.found_in(targets, graph.allowed(sources)).numpy().tolist() == expected


@pytest.fixture(scope="module")
def cased():
    return learn_vocabulary(["The dog sees NASA in Berlin and the cat"] * 50, 330)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("THE DOG SEES NASA IN BERLIN", "The dog sees NASA in Berlin"),
        ("The Dog Sees the Cat in Berlin", "The dog sees the cat in Berlin"),
        ("The Dog Sees Zbigniew", "The dog sees Zbigniew"),
        ("THE DOG %S <b>SEES</b> {Cat}", "The dog %S <b>sees</b> {Cat}"),
        ("The Dog sees the cat", "The Dog sees the cat"),
    ],
)
def test_the_vocabulary_tells_a_words_usual_case(cased, text, expected):
    assert Recaser(cased)(text) == expected


def test_the_graph_changes_case_as_python_does(cased):
    rng, extra = random.Random(0), ["", "Straße", "ÉCOLE", "NASA", "Berlin", "The", "of", "Οδός"]
    lines = [" ".join([random_line(rng).strip(), *rng.choices(extra, k=3)]) for _ in range(150)]
    lines = [change(line) for line in lines for change in (str, str.title, in_capitals)] + [""]
    usual, capitals = graph_case.recase(tf.constant(lines), cased.in_graph())
    assert [text.decode() for text in usual.numpy()] == [*map(Recaser(cased), lines)]
    assert capitals.numpy().tolist() == [*map(is_in_capitals, lines)]
    upper = graph_case.in_capitals(tf.constant(lines)).numpy()
    assert [text.decode() for text in upper] == [*map(in_capitals, lines)]
