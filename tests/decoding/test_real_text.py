"""Markup, repetition, capitals and odd spaces, in both engines and with untrained models."""

import itertools
import random
import re

import pytest
import tensorflow as tf

from tests.decoding.graphs import load_graph
from tests.ids import EOS, PAD
from tests.markup import ATOM, facts, random_line
from tfm_paper import Translator
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.inference import chunks
from tfm_paper.inference.engines.ctranslate2_loading import load_weights
from tfm_paper.inference.repetition import GraphRepetition, Repetition
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text import case
from tfm_paper.text.case import Recaser, in_capitals
from tfm_paper.text.characters import one_line
from tfm_paper.text.normalization import normalize, normalize_in_graph, one_line_in_graph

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


def test_repetition_is_stopped(open_engine, engine, run, sentences):
    plain = open_engine(TrainedRun.open(run.folder.path, stop_loops=False))
    texts = [text for text in sentences if len({*text.split()}) == len(text.split())]
    assert sum(bool(THRICE.search(text)) for text in best(plain, texts)) > 5
    assert not [*filter(THRICE.search, best(engine, texts))]


def test_only_a_sentence_whose_best_translation_repeats_is_searched_again(
    open_engine, make_run, dog
):
    engine = open_engine(make_run({dog: 20, EOS: 20}, beam_size=3))
    # The ban would have ruled out the second and the third.
    assert [h.text for h in engine(["a cat"], 3)[0]] == ["dog", "dog dog", "dog dog dog"]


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
    python, graph = Repetition(run.tokenizer), GraphRepetition(run.tokenizer)
    assert [python.is_repetitive(*pair) for pair in pairs] == expected
    sources, targets = (tf.ragged.constant(s).to_tensor(PAD) for s in zip(*pairs, strict=True))
    allowances = graph.allowance(sources)
    assert graph.is_repetitive(allowances, targets).numpy().tolist() == expected
    assert [python.allowance(source) for source, _ in pairs] == [*zip(*allowances, strict=True)]


def test_both_engines_ban_the_same_repetition(run, sentences):
    greedy, plain = (
        TrainedRun.open(run.folder.path, beam_size=1, stop_loops=stop) for stop in (True, False)
    )
    found = best(load_weights(greedy), sentences)
    assert found == best(load_graph([greedy]), sentences)
    unbanned = best(load_weights(plain), sentences)
    assert sum(map(str.__ne__, found, unbanned)) > 10


def test_the_graph_normalizes_as_python_does():
    rng = random.Random(0)
    characters = "aeé \t\n\r\0\x85\xa0\xad\u0301\u200b\u200d\u2028\u202f\u3000\ufeff我"
    texts = ["".join(rng.choices(characters, k=rng.randint(0, 8))) for _ in range(500)]
    for form in ("NFC", "NFD"):
        found = one_line_in_graph(normalize_in_graph(tf.constant(texts), form)).numpy()
        assert [text.decode() for text in found] == [one_line(normalize(t, form)) for t in texts]


def test_the_graph_cuts_chunks_as_python_does():
    rng, pieces = random.Random(0), ["▁a", "b", "c"]
    texts = [rng.choices(range(3), k=rng.randint(0, 40)) for _ in range(200)]
    ids = tf.ragged.constant(texts, tf.int32)
    found, owners = chunks.cut_in_graph(ids, tf.gather(pieces, ids.values), max_length=10)
    expected = [chunks.cut([pieces[i] for i in text], max_length=10) for text in texts]
    assert [[pieces[i] for i in chunk] for chunk in found.to_list()] == [
        *itertools.chain(*expected)
    ]
    assert owners.numpy().tolist() == [row for row, cut in enumerate(expected) for _ in cut]
    assert max(found.row_lengths()) < 10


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
        ("THE DOG", "The dog"),
        *((line, line) for line in ("BMW XQ", "UNICEF, WHO", "REF QX-77-L", "Dr. Cat", "Zoe Cat")),
    ],
)
def test_the_vocabulary_tells_a_words_usual_case(cased, text, expected):
    assert Recaser(cased)(text) == expected


def test_the_graph_changes_case_as_python_does(cased):
    rng, extra = random.Random(0), ["", "Straße", "ÉCOLE", "NASA", "Berlin", "The", "of", "Οδός"]
    lines = [" ".join([random_line(rng).strip(), *rng.choices(extra, k=3)]) for _ in range(150)]
    lines = [change(line) for line in lines for change in (str, str.title, in_capitals)]
    lines += ["", "BMW XQ", "THE DOG", "Dr. Cat", "Zoe Cat", "The Cat Zoe", "THE/OLD/DOG"]
    usual, capitals = case.recase_in_graph(tf.constant(lines), cased.in_graph())
    assert [text.decode() for text in usual.numpy()] == [*map(Recaser(cased), lines)]
    assert capitals.numpy().tolist() == [*map(Recaser(cased).is_shouted, lines)]
    upper = case.in_capitals_in_graph(tf.constant(lines)).numpy()
    assert [text.decode() for text in upper] == [*map(in_capitals, lines)]
