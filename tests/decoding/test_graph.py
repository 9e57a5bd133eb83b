"""What is the TensorFlow graph's own."""

import random

import numpy as np
import pytest
import tensorflow as tf

from tests.decoding.graphs import load_graph
from tests.ids import BOS, EOS
from tfm_paper.inference.chunks import cut
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.text.length_limit import EXTRA_LENGTH


@pytest.fixture(scope="module")
def run(make_run):
    return make_run(beam_size=1, stop_loops=False)


@pytest.fixture(scope="module")
def vocabulary(run):
    return run.tokenizer


@pytest.fixture(scope="module")
def graph(run):
    return load_graph([run])


@pytest.mark.parametrize("members", [1, 2])
def test_greedy_search_equals_the_models_run_without_a_cache(
    members, graph, run, make_run, vocabulary, sentences
):
    if members == 2:
        graph = load_graph([run, make_run(weights_seed=1, d_model=8)])

    @tf.function(input_signature=[tf.TensorSpec([1, None], tf.int32)] * 2, autograph=False)
    def predict(source, target):
        return sum(tf.nn.softmax(m([source, target])[0, -1]) for m in graph.models) / members

    for text, (found,) in zip(sentences[:4], graph(sentences[:4]), strict=True):
        source, target, total = vocabulary.encode(text), [BOS], 0.0
        while target[-1] != EOS:
            log_probs = np.log(predict([source], [target]))
            first = EOS + (len(target) == 1)
            at_limit = len(target) == len(source) + EXTRA_LENGTH
            target.append(EOS if at_limit else first + int(log_probs[first:].argmax()))
            total += log_probs[target[-1]]
        assert found.text == vocabulary.decode(target).strip()
        assert found.score == pytest.approx(total / ((4 + len(target)) / 6) ** 0.6, rel=1e-4)


def test_it_is_traced_once_and_holds_no_xla_or_python_op(graph, sentences):
    for texts in ([], sentences[:1], sentences, ["dog " * 40]):
        graph(texts)
    assert graph.translate.experimental_get_tracing_count() == 1
    definition = graph.translate.get_concrete_function().graph.as_graph_def()
    nodes = [*definition.node, *(n for f in definition.library.function for n in f.node_def)]
    assert "TopKV2" in {node.op for node in nodes}
    assert not [node.op for node in nodes if "Xla" in node.op or "PyFunc" in node.op]


def test_searches_side_by_side_answer_as_one_does(graph, sentences, monkeypatch):
    texts, answers = ["", *sentences[:9]], []
    for threads in (1, 3):
        monkeypatch.setattr(
            "tfm_paper.inference.engines.threads.thread_count", lambda _, n=threads: n
        )
        answers.append([best.text for (best,) in graph(texts)])
    assert answers[0] == answers[1]


def test_five_thousand_words_between_two_short_lines(graph):
    first, long, last = graph(["a dog", "the old man sees a cat " * 834, "a cat"])
    assert [first[0].text, last[0].text] == [h.text for (h,) in graph(["a dog", "a cat"])]
    assert len(long[0].text) > 5_004 / 12


def test_bytes_that_are_not_utf8_are_translated(graph):
    texts, _ = graph.translate([b"a \xff\xfe dog"], 1, True, graph.budget)
    assert texts[0, 0].numpy().decode()


def test_it_sees_the_weights_change(graph):
    before = graph(["a dog"])
    table = graph.models[0].embedding.embeddings
    table.assign(table[::-1])
    after = graph(["a dog"])
    table.assign(table[::-1])  # As it was, for the other tests.
    assert after != before


def test_both_engines_cut_long_texts_alike_and_lose_nothing(graph, run, vocabulary):
    rng = random.Random(0)
    bits = ["the ", "dog ", "a", "street", "猫", "🙂", " "]
    texts = ["".join(rng.choices(bits, k=rng.randrange(30))) for _ in range(300)]
    parts, owners = graph._encode(tf.constant(texts))

    expected = []
    for owner, ids in enumerate(vocabulary.encode_batch(texts)):
        pieces = vocabulary.to_pieces(ids[:-1])
        own = cut(pieces, run.config.max_length)
        assert [piece for part in own for piece in part] == pieces
        assert all(0 < len(part) < run.config.max_length for part in own)
        expected += [(owner, [*vocabulary.to_ids(part), EOS]) for part in own]
    assert list(zip(owners.numpy(), parts.to_list(), strict=True)) == expected


@pytest.mark.parametrize(
    ("accelerator", "batch_size", "sizes"),
    [(None, None, [64, 128, 108]), ("GPU", None, [256, 44]), ("GPU", 100, [100, 100, 100])],
)
def test_batches_go_by_pieces_and_are_larger_on_a_gpu(
    run, monkeypatch, accelerator, batch_size, sizes
):
    def search(_, source, *others):  # Each sentence's score is the size of its batch.
        size = tf.shape(source)[0]
        return (
            tf.fill([size, 1], ""),
            tf.fill([size, 1], tf.cast(size, tf.float32)),
            tf.fill([size], False),
        )

    monkeypatch.setattr("tfm_paper.layers.kernels.accelerator", lambda: accelerator)
    monkeypatch.setattr(TranslationGraph, "_search", search)
    graph = load_graph([run], batch_size)
    parts = tf.ragged.constant([[5] * 64] * 10 + [[5] * 9] * 290, tf.int32)
    _, scores = graph._search_in_batches(parts, 1, False, graph.budget)
    assert scores.numpy().ravel().tolist() == [size for size in sizes for _ in range(size)]


def test_it_outlives_a_new_seed(graph):
    before = graph(["a dog"])
    tf.random.set_seed(0)  # As a later `train` does. It empties TensorFlow's cache of kernels.
    assert graph(["a dog"]) == before
