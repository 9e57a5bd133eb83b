import os
import random
import re

import numpy as np
import pytest

from tfm_paper.config import Config
from tfm_paper.data import encode, sample, shards
from tfm_paper.errors import UserError
from tfm_paper.runs.checks import check_settings
from tfm_paper.storage import files
from tfm_paper.text.tokenizer import Tokenizer


def test_each_pair_is_either_trained_on_or_held_out(write, pairs, prepared, stored):
    data = prepared(train_file=write("a.tsv", pairs))
    assert sorted(stored(data.shards) + data.valid) == sorted(pairs)
    assert (data.report.kept, len(data.valid), data.test) == (190, 10, [])


def test_the_held_out_slice_shares_no_source_with_training(write, pairs, prepared, stored):
    twice = pairs + [(source, f"Oder {target}") for source, target in pairs]
    data = prepared(train_file=write("a.tsv", twice))
    assert not dict(data.valid).keys() & dict(stored(data.shards)).keys()
    assert (len(data.valid), data.report.held_out, data.report.kept) == (10, 20, 380)


def test_the_slice_and_the_vocabulary_do_not_depend_on_the_order(
    write, pairs, prepared, run, monkeypatch
):
    monkeypatch.setattr(sample, "SAMPLE_BYTES", 8_000)  # Less than half of the corpus.
    first = prepared(train_file=write("a.tsv", pairs)).valid, files.read(run.vocabulary)
    random.Random(0).shuffle(pairs)
    assert (prepared(train_file=write("a.tsv", pairs)).valid, files.read(run.vocabulary)) == first
    assert 0 < len(first[0]) < 5


@pytest.mark.parametrize("count", [1, 2, 3])
def test_a_few_lines_are_a_corpus(write, pairs, prepared, count):
    data = prepared(train_file=write("a.tsv", pairs[:count]), vocab_size=8_000)
    assert (data.report.kept, len(data.valid)) == (max(count - 1, 1), 1)


def test_a_pair_with_an_empty_side_goes_as_a_whole(write, prepared, stored):
    sides = {"train_source": write("a.en", "a\n\nc"), "train_target": write("a.de", "x\ny\nz")}
    data = prepared(**sides, valid_file=write("v.tsv", "b\ty\n"))
    assert stored(data.shards) == [("a", "x"), ("c", "z")]
    assert "an empty side, 1 (a.en:2)" in data.report.short()


def test_the_report_counts_what_is_there(write, pairs, prepared, run, caplog, monkeypatch):
    monkeypatch.setattr(encode, "_BATCH_CHARACTERS", 1_000)
    kept = pairs[:150] + pairs[:7]
    faulty = [("dog", ""), ("dog " * 70, "Hund " * 70), ("dog", "Hund " * 30), ("", "Hund")]
    data = prepared(
        train_file=write("a.tsv", kept + faulty),
        valid_file=write("v.tsv", [*pairs[150:160], ("dog", "")]),
        test_file=write("t.tsv", pairs[147:155]),
        max_length=64,
    )
    report = data.report
    assert (report.read, report.kept, report.duplicates) == (161, 157, 7)
    assert report.examples == {
        "an empty side": ["a.tsv:158", "a.tsv:161"],
        "too long": ["a.tsv:159"],
        "a wild length ratio": ["a.tsv:160"],
    }
    assert (data.valid, data.test) == (pairs[150:160], pairs[147:155])
    assert report.overlap == {"validation": 0, "test": 3}
    assert "test set overlaps the training set in 3 of its 8" in caplog.text
    assert "1 of the validation pairs have an empty side" in caplog.text

    targets = [target for _, target in kept]
    pieces = np.array([len(ids) - 1 for ids in Tokenizer.load(run.path).encode_batch(targets)])
    expected = np.percentile(pieces + 1, [50, 90, 99, 100], method="inverted_cdf")
    assert report.lengths["target"] == expected.tolist()
    assert data.report.longest >= expected[-1]
    words = len(" ".join(targets).split())
    assert report.pieces_per_word["target"] == pytest.approx(pieces.sum() / words)
    assert f"source: {pairs[0][0]}\n  target: {pairs[0][1]}" in report.full()


def test_the_report_cannot_steer_a_terminal(write, pairs, prepared):
    report = prepared(train_file=write("a.tsv", [("\x1b[2J \u202edog", "Hund"), *pairs])).report
    assert "\x1b" not in report.full() + report.short()
    assert r"[2J \u202edog" in report.full()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (("dog", ""), "an empty side, 201 .*--columns"),
        (("dog " * 300, "Hund " * 300), "too long, 201 .*--max_length"),
        (("dog", "Hund " * 40), "a wild length ratio, 201 .*aligned"),
    ],
)
def test_dropping_most_of_a_corpus_stops_and_says_why(write, pairs, prepared, run, bad, message):
    with pytest.raises(UserError, match=f"Most of the 401 pairs .*{message}"):
        prepared(train_file=write("a.tsv", pairs + [bad] * 201))
    assert os.listdir(run.path) == [".lock"]


@pytest.mark.parametrize("flag", ["train_file", "valid_file", "test_file"])
def test_an_empty_set_is_refused(write, pairs, prepared, flag):
    with pytest.raises(UserError, match=f"no sentence pairs in --{flag}"):
        prepared(**{"train_file": write("a.tsv", pairs), flag: write("empty.tsv", "")})


def test_a_set_can_be_several_files_or_a_glob(write, pairs, prepared, tmp_path):
    whole = prepared(train_file=write("all, [1].tsv", pairs)).fingerprint
    parts = [pairs[:80], pairs[80:]]
    tables = [write(f"part{i}.tsv", part) for i, part in enumerate(parts)]
    for i, part in enumerate(parts):
        for side, language in enumerate(["en", "de"]):
            write(f"part{i}.{language}", "\n".join(pair[side] for pair in part))
    for flags in (
        {"train_file": ",".join(tables)},
        {"train_file": tmp_path / "part*.tsv"},
        {"train_source": tmp_path / "part?.en", "train_target": tmp_path / "part?.de"},
    ):
        assert prepared(**flags).fingerprint == whole


def test_each_shard_is_a_fair_sample_of_a_sorted_corpus(write, prepared, stored, monkeypatch):
    monkeypatch.setattr(shards, "PAIRS_PER_SHARD", 1_000)
    monkeypatch.setattr(encode, "_BATCH_CHARACTERS", 20_000)
    pairs = [(f"{i} dogs", f"{i} Hunde") for i in range(4_000)]
    data = prepared(train_file=write("a.tsv", pairs))
    assert len(data.shards) == 4
    assert sorted(stored(data.shards) + data.valid) == sorted(pairs)
    for shard in data.shards:
        quarters = np.bincount([int(source.split()[0]) // 1_000 for source, _ in stored([shard])])
        assert all(190 < count < 290 for count in quarters)


def test_ids_beyond_16_bits_are_kept(tmp_path):
    ids, lengths = np.array([70_000, 3], np.int32), np.array([2], np.int32)
    writer = shards.ShardWriter(str(tmp_path), 1, 70_001)
    writer.add(shards.Shard(ids, lengths, ids, lengths))
    (name,) = writer.finish()
    assert shards.read_shard(str(tmp_path / name)).target_ids.tolist() == [70_000, 3]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"train_file": "missing.tsv"}, "--train_file: there is no file missing.tsv"),
        ({"train_file": "a.tsv", "test_file": "*.csv"}, "--test_file: there is no file"),
        ({"train_file": "."}, "is a folder"),
        ({"train_file": "-"}, "is a pipe"),
        ({"train_source": "a.tsv"}, "--train_source needs --train_target"),
        ({"train_source": "a.tsv,a.tsv", "train_target": "a.tsv"}, "name 2 and 1 files"),
        ({"train_file": "a", "test_source": "a", "test_target": "a", "test_file": "a"}, "not both"),
        ({"train_source": ["a", "b"], "train_target": "a"}, "--train_target as often as"),
        ({"train_file": "a.tsv,a.tsv", "corpus_weights": "3,1"}, "one weight for each corpus"),
        ({"train_file": ["a.tsv"] * 3, "columns": ["1,2", "2,1"]}, "--columns is given 2 times"),
        *(
            ({"train_file": ["a.tsv"] * 2, "corpus_weights": weights}, "must be numbers")
            for weights in ("3:1", "1,-1", "0,0", "1,nan", "1,inf", "1,")
        ),
        ({"train_file": "a.tsv", "dataset": "multi30k"}, "not both"),
        ({"valid_file": "a.tsv"}, "needs a training set"),
        ({"data_dir": "."}, "--data_dir needs --dataset"),
        ({"dataset": "wmt14", "target_lang": "fr"}, "Choose two of: en, de"),
        ({"source_lang": "de"}, "demo is Chinese to English"),
        ({"columns": "2,1"}, "--train_file, which is not given"),
        ({"train_file": "a.tsv", "columns": "1"}, "must name two columns"),
        ({"train_file": "a.tsv", "columns": "0,1"}, "numbered from 1"),
        ({"train_file": "a.tsv", "encoding": "utf-9"}, "--encoding=utf-9"),
        ({"vocab_size": 100}, "the least that works is 262"),
    ],
)
def test_wrong_flags_are_refused_before_any_work(write, run, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    write("a.tsv", "a\tx\n")
    with pytest.raises(UserError, match=message):
        check_settings(run, Config(model_dir=run.path, **flags))
    assert not os.path.exists(run.path)


def test_overlap_is_found_in_any_case_and_spacing(write, pairs, prepared):
    near = [(source.upper().replace(".", " ."), target) for source, target in pairs[:7]]
    sets = {"valid_file": write("v.tsv", pairs[190:]), "test_file": write("t.tsv", near)}
    report = prepared(train_file=write("a.tsv", pairs[:190]), **sets).report
    assert report.overlap == {"validation": 0, "test": 7}


@pytest.mark.parametrize(
    ("source", "target", "top", "warning"),
    [
        ("{0}", "{0}", "", "200 of the first 200 pairs, from a.en:1 on, the two sides are equal"),
        ("{i}\t{0}", "{1}", "", "the source starts with a number"),
        ("{0}", "{i}. {1}", "", "the target starts with a number"),
        ("{0}\t{1}", "{1}", "", "the source holds a tab"),
        ("{0}", "{1}", "<doc id=1>\n<talkid>7</talkid>\n", "2 of .* markup, such as <doc id=1>"),
        ("<b>{0}</b>", "<b>{1}</b>", "", "^$"),
    ],
)
def test_lines_that_are_hardly_meant_get_a_warning(
    write, pairs, prepared, source, target, top, warning
):
    sides = {
        flag: write(name, top + "".join(f"{form.format(*p, i=i)}\n" for i, p in enumerate(pairs)))
        for flag, name, form in [("train_source", "a.en", source), ("train_target", "a.de", target)]
    }
    assert re.search(warning, "".join(prepared(**sides).report.warnings))
