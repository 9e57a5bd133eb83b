"""What both engines promise: the graph, and CTranslate2."""

from unittest import mock

import pytest
import tensorflow as tf

from tests.ids import BOS, EOS, PAD, UNK
from tfm_paper.errors import UserError
from tfm_paper.inference.engines.ctranslate2 import CTranslate2Engine
from tfm_paper.inference.engines.ctranslate2_loading import load_weights
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.length_limit import EXTRA_LENGTH

NEWLINE = 4 + ord("\n")  # The id of the byte.


@pytest.fixture(scope="module")
def run(make_run):
    return make_run(beam_size=3)


@pytest.fixture(scope="module")
def vocabulary(run):
    return run.tokenizer


@pytest.fixture(scope="module")
def engine(open_engine, run):
    return open_engine(run)


def assert_same(found, expected):
    assert [h.text for h in found] == [h.text for h in expected]
    assert [h.score for h in found] == pytest.approx([h.score for h in expected], rel=1e-4)


def test_blank_gives_blank_in_the_same_place(engine):
    found = engine(["", "the dog", " \t\u3000", "a cat", "\n"], 2)
    assert [[bool(h.text) for h in row] for row in found] == [[n % 2 == 1] * 2 for n in range(5)]
    assert engine([""]) == [[("", 0.0)]]
    assert engine([]) == []


def test_a_translation_does_not_depend_on_its_neighbours(engine, sentences):
    texts = [*sentences[:10], "the dog sees a cat " * 8]
    together = engine(texts)
    assert len({best.text for (best,) in together}) > 5
    for text, found in zip(texts, together, strict=True):
        assert_same(found, engine([text])[0])


def test_n_best_is_ranked_and_starts_with_the_best(engine, sentences):
    for three, one in zip(engine(sentences[:8], 3), engine(sentences[:8]), strict=True):
        assert_same(three[:1], one)
        assert 0 > three[0].score > three[1].score > three[2].score


@pytest.mark.parametrize("n_best", [0, 4])
def test_n_best_must_fit_in_the_beam(engine, n_best):
    with pytest.raises(UserError, match="--beam_size=3"):
        engine(["a dog"], n_best)


def test_a_long_text_is_translated_whole_in_parts(engine, vocabulary):
    parts = ["the dog " * 6, "a cat " * 6, "old man " * 3]
    assert [len(vocabulary.encode(part)[:-1]) for part in parts] == [12, 12, 6]
    (whole,), *apart = engine(["".join(parts), *parts])
    assert whole.text.split() == " ".join(h.text for (h,) in apart).split()
    assert whole.score == pytest.approx(sum(h.score for (h,) in apart), rel=1e-4)


def test_any_string_gives_one_line(engine):
    for (best,) in engine(["a\nb\r\nc", "\ud800", "🙂" * 9, "</s> <s> <pad>", "a\0b", "▁"]):
        assert len(best.text.splitlines()) == 1


def test_a_model_that_favours_ending_and_reserved_ids_still_writes_a_word(
    open_engine, make_run, dog
):
    logits = {PAD: 33, UNK: 32, BOS: 31, EOS: 30, dog: 20}
    engine = open_engine(make_run(logits, beam_size=2, alpha=0.0))
    assert engine(["a cat"])[0][0].text == "dog"


def test_a_model_that_never_ends_stops_at_each_sentences_own_limit(open_engine, make_run, dog):
    run = make_run({dog: 20, EOS: -20}, beam_size=1, positions="learned", stop_loops=False)
    lengths = [1, run.config.max_length - 1, 4]
    found = open_engine(run)(["a " * length for length in lengths])
    assert [len(best.text.split()) for (best,) in found] == [n + EXTRA_LENGTH for n in lengths]


def test_a_model_of_line_breaks_gives_one_line_that_is_not_empty(open_engine, make_run, dog):
    engine = open_engine(make_run({NEWLINE: 20, dog: 15, EOS: -20}, beam_size=2, stop_loops=False))
    only_breaks, with_a_word = engine(["a cat"], 2)[0]
    assert (only_breaks.text, with_a_word.text) == ("a cat", "dog")


def test_the_batch_shrinks_as_the_beam_grows(make_run, monkeypatch):
    def search(graph, sources, *options):
        """Scores each sentence with the size of its batch."""
        size = int(sources.nrows())
        return tf.fill([size, 1], "a"), tf.fill([size, 1], float(size)), tf.zeros(size, tf.bool)

    monkeypatch.setattr(TranslationGraph, "_search", search)
    monkeypatch.setattr(CTranslate2Engine, "_rescore", lambda _, sources, found: found)
    run = make_run(favourites={EOS: 50}, stop_loops=False)
    for beam_size, size in ((8, 128), (32, 32), (256, 4)):
        wide = TrainedRun.open(run.folder.path, beam_size=beam_size)
        graph = TranslationGraph([None], run.tokenizer, wide.config)
        _, scores = graph.run(tf.constant(["a"] * 256), 1, True, graph.budget)
        engine = load_weights(wide)
        engine.translator = mock.Mock(wraps=engine.translator)
        engine(["a"] * size * 2)
        sizes = [len(call.args[0]) for call in engine.translator.translate_batch.call_args_list]
        assert scores.numpy().max() == max(sizes) == size
