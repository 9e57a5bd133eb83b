"""Sampling, against the probabilities that it should have, and under every way of batching."""

import collections
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf

from tests.decoding.test_search import CONTEXTS, VOCABULARY, WORDS, begin, random_models
from tests.ids import BOS, EOS
from tfm_paper import Translator, UserError
from tfm_paper.inference.sampling import top_k_sampler, uniforms_of
from tfm_paper.inference.search import beam_search


def chances(table, left, top_k, temperature, written=(), context=BOS):
    """Yields every translation with its chance of being drawn, and its log-probability."""
    log_probs = table[context % CONTEXTS]
    allowed = [EOS] if left == 1 else [*WORDS, EOS] if written else WORDS
    top = sorted(allowed, key=lambda piece: -log_probs[piece])[:top_k]
    weights = np.exp(log_probs[top] / temperature)
    for piece, chance in zip(top, weights / weights.sum(), strict=True):
        ids, later = (*written, piece), context * VOCABULARY + piece
        rest = chances(table, left - 1, top_k, temperature, ids, later)
        for whole, p, log_p in [(ids, 1, 0)] if piece == EOS else rest:
            yield whole, chance * p, log_probs[piece] + log_p


@pytest.mark.parametrize(("top_k", "temperature"), [(1, 1.0), (2, 0.5), (3, 1.0), (99, 2.0)])
def test_translations_come_as_often_as_they_should(top_k, temperature):
    count, (table, _) = 4_000, random_models(top_k, 1, 4)
    uniforms = uniforms_of(tf.range(1, count + 1)[:, None], tf.constant("key"), 4)
    step, state = begin(tf.tile(table, [count, 1, 1]), 1)
    limits = tf.fill([count], 4)
    sampler = top_k_sampler(limits, uniforms, top_k, temperature)
    ids, scores = beam_search(step, state, limits, 1, 0.0, processors=[sampler])
    drawn = [tuple(np.trim_zeros(row, "b")) for row in ids.numpy()[:, 0]]
    expected = {ids: rest for ids, *rest in chances(table[0], 4, top_k, temperature)}
    np.testing.assert_allclose(scores[:, 0], [expected[ids][1] for ids in drawn], atol=1e-4)
    counts = collections.Counter(drawn)
    for ids, (chance, _) in expected.items():
        assert abs(counts[ids] - count * chance) < 4 * np.sqrt(count * chance) + 1


@pytest.fixture(scope="module")
def run(make_run):
    return make_run().folder.path


def test_a_seed_gives_the_same_samples_however_the_lines_are_batched(run, sentences):
    unique = [*dict.fromkeys(sentences)][:12]
    lines = [*unique, "", *unique[:1] * 3, "a <b>dog</b> sees 25 men", "A dog. A cat. A dog."]
    batched = Translator.load(run, top_k=20, seed=5)
    together = batched.translate(lines)
    one_by_one = Translator.load(run, top_k=20, seed=5, batch_size=1)
    alone = [one_by_one.translate([line])[0] for line in [*unique[::-1], *lines[12:]]]
    assert together == [*alone[:12][::-1], *alone[12:]]
    assert len({together[0], *together[13:16]}) == 4  # A line that comes again is drawn again.
    assert together[12] == "" and "<b>" in together[16]

    (three,) = one_by_one.n_best(["the old man"], 3)
    assert len({text for text, _ in three}) == 3
    assert three[0].score > three[1].score > three[2].score
    new = [f"the {word} man" for word in ("big", "red", "young", "small", "tall", "sad")]
    with ThreadPoolExecutor(3) as threads:
        at_once = [*threads.map(lambda line: one_by_one.n_best([line], 3), new)]
    for (got,), expected in zip(at_once, batched.n_best(new, 3), strict=True):
        assert [text for text, _ in got] == [text for text, _ in expected]
    other_seed = Translator.load(run, top_k=20, seed=6).translate(unique)
    assert sum(map(str.__eq__, other_seed, together)) < 3


@pytest.mark.slow
def test_the_likeliest_piece_alone_is_greedy_search(run, sentences, cli):
    flags = f"--model_dir={run}", "--top_k=1", "--temperature=3", "--seed=0"
    sampled = cli("translate", *flags, stdin="\n".join(sentences).encode())
    assert sampled.stdout.splitlines() == Translator.load(run, beam_size=1).translate(sentences)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"temperature": 0.5}, "needs --top_k"),
        ({"seed": 2}, "needs --top_k"),
        ({"top_k": 0}, "at least 1"),
        ({"top_k": 2, "temperature": 0}, "at least 0.001"),
        ({"top_k": 2, "engine": "ctranslate2"}, "no --top_k.*Use --engine=tensorflow"),
    ],
    ids=str,
)
def test_what_cannot_be_sampled_is_refused(run, given, message):
    with pytest.raises(UserError, match=message):
        Translator.load(run, **given)


def test_the_beam_does_not_limit_the_samples(trained_run):
    (samples,) = Translator.load(trained_run, top_k=10, temperature=3).n_best(["我爱你。"], 8)
    assert len(samples) == 8 and len({text for text, _ in samples}) > 4
