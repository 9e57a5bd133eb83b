"""Several corpora in one run, and their shares of the batches."""

import collections
import json
import random

import numpy as np
import pytest

from tfm_paper import Config
from tfm_paper.data import mixture, pipeline, shards
from tfm_paper.data.corpus import find_corpus
from tfm_paper.errors import UserError
from tfm_paper.runs.setup import prepare_run
from tfm_paper.storage import files
from trainers import command, train

# Each corpus has a letter, a number of pairs and lengths of its own, so that batches seldom mix.
SHAPES = {"x": (300, 2, 8), "y": (3_000, 6, 30), "z": (40, 20, 40)}


@pytest.fixture
def corpora(write):
    def pairs(letter, count, *lengths):
        rng = random.Random(0)
        return [
            (f"{letter} at {i}.", " ".join(letter * rng.randint(*lengths))) for i in range(count)
        ]

    return [write(f"{letter}.tsv", pairs(letter, *shape)) for letter, shape in SHAPES.items()]


@pytest.fixture
def mixed(corpora, prepared, write, monkeypatch):
    monkeypatch.setattr(shards, "PAIRS_PER_SHARD", 1_000)
    valid = write("valid.tsv", [("a", "b")])
    return lambda n, weights: prepared(
        train_file=corpora[:n], corpus_weights=weights, valid_file=valid
    )


def shares(data, batches):
    """Tells a sentence's corpus by its first piece, and counts all of its tokens."""
    tokens = collections.Counter()
    for batch in batches:
        ids = batch.target.numpy().ravel()
        for row in np.split(ids[ids > 0], np.flatnonzero(ids[ids > 0] == 3) + 1)[:-1]:
            tokens[data.tokenizer.decode(row[:1].tolist())] += len(row)
    return np.array([tokens[letter] for letter in SHAPES]) / tokens.total()


@pytest.mark.parametrize("weights", [(3, 1), (1, 3), (1, 2, 1), (1, 0)])
@pytest.mark.parametrize("layout", [{}, {"lengths": [64], "packed": True}], ids=["", "packed"])
def test_the_batches_hold_the_corpora_in_the_ratio_of_their_weights(mixed, weights, layout):
    data = mixed(len(weights), weights)
    batches = list(pipeline.training_batches(data.mixture, 512, 1, **layout).take(400))
    found = shares(data, batches)[: len(weights)]
    assert found / found[0] == pytest.approx(np.divide(weights, weights[0]), rel=0.02)
    if not layout:
        assert shares(data, batches[50:90])[0] == pytest.approx(found[0], abs=0.03)


def test_without_weights_an_epoch_holds_each_pair_once(mixed, monkeypatch):
    monkeypatch.setattr(mixture, "_FEWEST_TOKENS", 1)
    monkeypatch.setattr(mixture, "_MOST_TOKENS", 7_000)
    data, seen = mixed(3, ""), []
    for number in range(2 * data.mixture.tokens // 7_000):
        seen += [tuple(source) for source, _ in data.mixture.shard(number, 1)[0].rows()]
    counts = collections.Counter(seen)
    assert len(counts) == data.report.kept and max(counts.values()) == 2
    assert len(set(seen[:2_500])) == 2_500


def test_the_order_follows_from_the_seed_and_the_position(mixed):
    def targets(*arguments, count):
        batches = list(pipeline.training_batches(data.mixture, 2_048, *arguments).take(count))
        return [b.target.numpy().tolist() for b in batches], [b.position.numpy() for b in batches]

    data = mixed(2, "3,1")
    whole, positions = targets(1, count=100)
    assert positions[-1][0] > 1 and whole[:5] != targets(2, count=5)[0]
    for stop in (0, 33, 70):
        assert targets(1, positions[stop].tolist(), count=29)[0] == whole[stop + 1 : stop + 30]


def test_repeating_a_flag_gives_the_pairs_and_vocabulary_of_commas(corpora, prepared, stored, run):
    results = []
    for flag in corpora, ",".join(corpora):
        data = prepared(train_file=flag)
        results.append((sorted(stored(data.shards)), data.valid, files.read(run.vocabulary)))
    assert results[0] == results[1]


def test_the_report_shows_each_corpus_and_weights_need_no_new_data(mixed, run, contents):
    data = mixed(2, "")
    before, tokens = contents(run.data), [len(shards.read_shard(s).target_ids) for s in data.shards]
    assert f"x.tsv: 300 of 300 pairs, {tokens[0]:,} target tokens" in data.report.full()
    assert f"{tokens[0] / sum(tokens):.1%} of training" in data.report.short()
    assert mixed(2, "3,1").mixture.shares == [0.75, 0.25] and contents(run.data) == before
    assert "75.0% of training" in data.report.full([3, 1])
    assert "source: y at 0." in data.report.full()


@pytest.mark.parametrize(
    "columns", ["--columns=2,1 --columns=", "--columns=2,1 --columns= --columns="]
)
def test_each_corpus_has_its_place_format_and_columns(write, tmp_path, monkeypatch, columns):
    monkeypatch.chdir(tmp_path)
    for name, text in {"a.csv": "A,a", "b.en": "b", "b.de": "B", "c.json": '["c", "C"]'}.items():
        write(name, text)
    line = (
        f"--train_file=a.csv --train_source=b.en --train_target=b.de --train_file=c.json {columns}"
    )
    Config(model_dir="run", **command.parse(train.GROUPS, line.split())).save()
    corpus = find_corpus(Config.for_run("run"))
    assert [next(pairs.read())[:2] for pairs in corpus.train] == [(c, c.upper()) for c in "abc"]


def test_a_bad_corpus_is_named_though_it_is_small(corpora, prepared, write):
    for content, message in [("", "no sentence pairs.*bad"), ("a\tb\nc\t\nd\t\n", "Most.*bad.tsv")]:
        with pytest.raises(UserError, match=message):
            prepared(train_file=[corpora[0], write("bad.tsv", content)], valid_file=corpora[2])


def test_saved_weights_go_with_their_corpora(corpora, run):
    prepare_run(Config(model_dir=run.path, train_file=corpora[::2], corpus_weights="3,1"))
    assert Config.for_run(run.path, preset="tuned").weights == [3, 1]
    assert Config.for_run(run.path, train_file=corpora[:2]).weights == [3, 1]
    alone = Config.for_run(run.path, train_file=corpora[:1])
    assert (alone.train_file, alone.weights) == (corpora[0], [])
    assert json.loads(files.read(run.config))["train_file"] == corpora[::2]


def test_the_first_files_languages_choose_among_those_of_the_next(write, pairs, prepared):
    own = write("a.tsv", [("en", "de"), *pairs])
    wide = write("b.tsv", "fr\tde\ten\nOui.\tJa.\tYes.\n")
    report = prepared(train_file=[own, wide], valid_file=own).report
    assert report.corpora[1].first_pair == ["Yes.", "Ja."]
