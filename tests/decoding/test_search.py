"""Beam search over made-up language models, against searches written in plain Python."""

import functools
import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests.ids import BOS, EOS
from tfm_paper.inference import search

VOCABULARY, WORDS = 7, (4, 5, 6)
CONTEXTS = 211  # A history is hashed to one of these, so every id of it matters.


def random_models(seed, sentences, longest):
    """Returns log-probabilities [sentences, contexts, vocabulary], and each sentence's limit."""
    rng = np.random.default_rng(seed)
    logits = rng.normal(size=(sentences, CONTEXTS, VOCABULARY)) * rng.uniform(0.5, 3)
    logits[..., EOS] += rng.uniform(-2, 2, (sentences, 1))
    tables = logits - np.log(np.exp(logits).sum(-1, keepdims=True))
    return tables.astype("f"), rng.integers(2, longest + 1, sentences).astype("i")


def begin(tables, beam_size):
    """Returns a step that is right only while both kinds of state follow their hypotheses."""

    def step(ids, state):
        context = (state.per_beam * VOCABULARY + ids) % CONTEXTS
        by_sentence = tf.reshape(context, [tf.shape(state.per_sentence)[0], -1])
        log_probs = tf.gather(state.per_sentence, by_sentence, batch_dims=1)
        return tf.reshape(log_probs, [-1, VOCABULARY]), state._replace(per_beam=context)

    return step, search.State(tf.zeros([tf.shape(tables)[0] * beam_size], tf.int32), tables)


@functools.cache
def traced(beam_size, alpha):
    tables = tf.TensorSpec([None, CONTEXTS, VOCABULARY])
    limits, n_best = tf.TensorSpec([None], tf.int32), tf.TensorSpec([], tf.int32)

    @tf.function(input_signature=[tables, limits, n_best], autograph=False)
    def run(tables, limits, n_best):
        return search.beam_search(*begin(tables, beam_size), limits, beam_size, alpha, n_best)

    return run


def found_by_beam(tables, limits, beam_size, alpha, n_best):
    ids, scores = (x.numpy()[:, :n_best] for x in traced(beam_size, alpha)(tables, limits, n_best))
    return [
        [(tuple(np.trim_zeros(i, "b")), s) for i, s in zip(*row, strict=True)]
        for row in zip(ids, scores, strict=True)
    ]


def next_log_probs(table, ids):
    return table[functools.reduce(lambda c, i: (c * VOCABULARY + i) % CONTEXTS, ids, BOS)]


def log_prob(table, ids):
    return sum(float(next_log_probs(table, ids[:n])[id_]) for n, id_ in enumerate(ids))


def ranked(table, translations, alpha):
    scored = [(t, log_prob(table, t) / ((5 + len(t)) ** alpha / 6**alpha)) for t in translations]
    return sorted(scored, key=lambda pair: -pair[1])


def assert_same(found, expected):
    assert [ids for ids, _ in found] == [ids for ids, _ in expected]
    assert [s for _, s in found] == pytest.approx([s for _, s in expected], abs=1e-4)


@pytest.mark.parametrize("alpha", [0.0, 0.6, 2.0])
def test_a_beam_wide_enough_finds_what_exhaustive_search_finds(alpha):
    for seed in range(12):
        tables, limits = random_models(seed, sentences=5, longest=5)
        n_best = 1 + seed % 3
        found = found_by_beam(tables, limits, 4 * 3**3, alpha, n_best)
        for table, limit, best in zip(tables, limits, found, strict=True):
            every = [
                (*words, EOS)
                for length in range(1, limit)
                for words in itertools.product(WORDS, repeat=length)
            ]
            assert_same(best, ranked(table, every, alpha)[:n_best])


@pytest.mark.parametrize(("beam_size", "alpha"), [(2, 0.6), (3, 1.5)])
def test_stopping_early_and_batching_change_nothing(beam_size, alpha):
    """The plain search takes one sentence, and goes on to its limit whatever it has found."""
    for seed in range(15):
        tables, limits = random_models(seed, sentences=6, longest=12)
        n_best = 1 + seed % beam_size
        found = found_by_beam(tables, limits, beam_size, alpha, n_best)
        for table, limit, best in zip(tables, limits, found, strict=True):
            live, finished = [()], []
            for length in range(1, limit + 1):
                allowed = WORDS if length == 1 else (EOS,) if length == limit else (EOS, *WORDS)
                longer = [(*ids, id_) for ids in live for id_ in allowed]
                beam = [ids for ids, _ in ranked(table, longer, 0)[:beam_size]]
                finished += [ids for ids in beam if ids[-1] == EOS]
                live = [ids for ids in beam if ids[-1] != EOS]
            assert_same(best, ranked(table, finished, alpha)[:n_best])


def test_a_beam_of_one_is_greedy():
    tables, limits = random_models(0, sentences=60, longest=12)
    found = found_by_beam(tables, limits, beam_size=1, alpha=0.6, n_best=1)
    for table, limit, best in zip(tables, limits, found, strict=True):
        ids = (max(WORDS, key=next_log_probs(table, ()).__getitem__),)
        while ids[-1] != EOS:
            allowed = (EOS, *WORDS) if len(ids) + 1 < limit else (EOS,)
            ids += (max(allowed, key=next_log_probs(table, ids).__getitem__),)
        assert_same(best, ranked(table, [ids], 0.6))


def test_steps_can_be_taken_by_hand_and_decided_sentences_drop_out():
    tables, _ = random_models(1, sentences=3, longest=2)
    tables[1:, :, EOS] = -50
    limits = tf.constant([2, 6, 4])
    step, state = begin(tf.constant(tables), 2)
    now, rows = search.start(state, sentences=3, beam_size=2, longest=6), []
    while len(now.rows):
        rows.append(now.rows.numpy().tolist())
        now = search.advance(now, step, limits, 0.6, 1)
    assert rows == [[0, 1, 2]] * 2 + [[1, 2]] * 2 + [[1]] * 2
    np.testing.assert_array_equal(now.finished.ids, traced(2, 0.6)(tables, limits, 1).ids)


@pytest.mark.parametrize(("size", "k"), [(9, 8), (512, 8), (1_001, 5), (8_000, 8), (2_049, 20)])
def test_top_k_by_blocks_equals_a_sort(size, k):
    x = np.random.default_rng(size).normal(size=(20, size)).astype("f") - 10
    x[0].sort()  # The greatest all in the last blocks, beside the padding.
    x[1] = np.sort(x[1])[::-1]
    values, ids = search.top_k(tf.constant(x), k)
    np.testing.assert_array_equal(ids, np.argsort(-x)[:, :k])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :k])
