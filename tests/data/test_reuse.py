"""When prepared data is used again, when it is made anew, and when a change is refused."""

import os
import shutil
import unicodedata

import pytest

from tfm_paper import Config
from tfm_paper.data import build
from tfm_paper.data.shards import read_shard
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir


@pytest.fixture
def builds(monkeypatch):
    """Gains an item each time that a corpus is built."""
    calls, real = [], build.build
    monkeypatch.setattr(build, "build", lambda *args: calls.append(1) or real(*args))
    return calls


@pytest.fixture
def corpus(write, pairs):
    return write("a.tsv", pairs)


def test_prepared_data_is_reused_until_something_changes(corpus, prepared, write, pairs, builds):
    first = prepared(train_file=corpus)
    assert prepared(train_file=corpus, seed=7, d_model=64) == first
    assert prepared(train_file=write("moved.tsv", pairs)) == first
    assert len(builds) == 1
    flags = {"train_file": corpus}
    for change in (
        {"vocab_size": 300},
        {"max_length": 99},
        {"columns": "2,1"},
        {"test_file": corpus},
    ):
        builds.clear()
        flags |= change
        prepared(**flags)
        assert builds, change


def test_an_edit_that_keeps_the_size_and_the_time_is_noticed(corpus, prepared, write, pairs):
    first, stat = prepared(train_file=corpus), os.stat(corpus)
    write("a.tsv", [(source.replace("dog", "cat"), target) for source, target in pairs])
    os.utime(corpus, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert prepared(train_file=corpus).fingerprint != first.fingerprint


@pytest.mark.parametrize("has_weights", [False, True])
@pytest.mark.parametrize("name", ["manifest.json", "train-00000.npz", "valid.target.txt"])
def test_a_cut_file_is_prepared_again(
    corpus, prepared, begin_training, run, contents, name, has_weights
):
    prepared(train_file=corpus)
    if has_weights:
        begin_training()
    whole = contents(run.path)
    os.truncate(os.path.join(run.data, name), 50)
    prepared(train_file=corpus)
    assert contents(run.path) == whole


@pytest.mark.parametrize("name", ["train-00000", "test.target", "vocab.model", "manifest.json"])
def test_a_full_disk_leaves_the_earlier_data(
    write, pairs, prepared, run, contents, full_disk, name
):
    prepared(train_file=write("old.tsv", pairs[:100]))
    before = contents(run.path)
    full_disk(name)
    with pytest.raises(OSError, match=f"No space left.*{name}"):
        prepared(train_file=write("new.tsv", pairs[100:]))
    assert contents(run.path) == before


def test_a_preparation_stopped_at_any_rename_is_never_taken_for_whole(
    write, pairs, prepared, stored, monkeypatch
):
    old, new = write("old.tsv", pairs[:100]), write("new.tsv", pairs[100:])
    real = files.rename
    for allowed in range(100):
        for afterwards, expected in ((old, pairs[:100]), (new, pairs[100:])):
            prepared(train_file=old)
            renames = iter(range(allowed))

            def until_it_is_stopped(source, target, renames=renames):
                if files.DRAFT_SUFFIX not in target and next(renames, None) is None:
                    raise KeyboardInterrupt
                real(source, target)

            with monkeypatch.context() as patch:
                patch.setattr(files, "rename", until_it_is_stopped)
                try:
                    prepared(train_file=new)
                except KeyboardInterrupt:
                    pass
                else:
                    assert allowed > 5
                    return
            data = prepared(train_file=afterwards)
            assert sorted(stored(data.shards) + data.valid) == sorted(expected)
    pytest.fail("The preparation never ended.")


def test_what_a_killed_process_left_is_not_mixed_in(corpus, prepared, write, run):
    write(f"{files.draft_path(run.data, 'manifest.json')}/0.source", b"\x05\x00\x03\x00")
    assert len(read_shard(prepared(train_file=corpus).shards[0]).source_lengths) == 190
    assert not [name for name in os.listdir(run.data) if name.startswith(".")]


def test_the_users_files_in_the_data_folder_stay(write, pairs, prepared):
    path = write("run/data/train-1.tsv", pairs)
    prepared(train_file=path)
    theirs = [path, write("run/data/train-features.npz", "x"), write("run/vocab.model.tmp", "x")]
    prepared(train_file=path, vocab_size=300)
    assert all(map(os.path.exists, theirs))


def test_a_stored_set_that_is_named_as_a_corpus_is_not_overwritten(corpus, prepared, run):
    prepared(train_file=corpus)
    sides = {f"test_{side}": f"{run.data}/valid.{side}.txt" for side in ("source", "target")}
    held_out = prepared(train_file=corpus, **sides).test  # This leaves the files as they are.
    with pytest.raises(UserError, match=r"valid.source.txt is one of the corpus's files"):
        prepared(train_file=corpus, valid_file=corpus, **sides)
    assert prepared(train_file=corpus, **sides).test == held_out


@pytest.mark.parametrize(
    ("name", "byte"),
    [("train-00001.npz", b"!"), ("valid.source.txt", b"\xff"), ("valid.target.txt", b"!")],
)
def test_an_overwritten_byte_is_named_and_mended_while_the_corpus_is_there(
    corpus, prepared, begin_training, run, contents, monkeypatch, caplog, name, byte
):
    def damage():
        with open(os.path.join(run.data, name), "r+b") as file:
            file.seek(200)
            file.write(byte)

    monkeypatch.setattr("tfm_paper.data.shards.PAIRS_PER_SHARD", 70)
    prepared(train_file=corpus)
    begin_training()
    whole = contents(run.path)
    damage()
    prepared(train_file=corpus)
    assert f"{name} is damaged" in caplog.text
    assert contents(run.path) == whole
    damage()
    os.remove(corpus)
    with pytest.raises(UserError, match=f"{name} is damaged.*restore the corpus"):
        prepared(train_file=corpus)


def test_a_moved_run_does_without_its_files_but_not_with_a_mistyped_one(
    corpus, prepared, run, tmp_path
):
    first = prepared(train_file=corpus)
    os.remove(corpus)
    moved = shutil.move(run.path, tmp_path / "moved")
    data = prepared(model_dir=moved, train_file=corpus)
    assert (data.fingerprint, data.valid) == (first.fingerprint, first.valid)
    assert all(map(os.path.exists, data.shards))
    for flags in ({"train_file": corpus + "x"}, {"train_file": corpus, "vocab_size": 300}):
        with pytest.raises(UserError, match="there is no file"):
            prepared(model_dir=moved, **flags)


def test_data_that_other_settings_prepared_does_not_stand_in_for_a_missing_corpus(
    corpus, prepared, run, tmp_path
):
    prepared(train_file=corpus)
    moved = shutil.move(corpus, tmp_path / "moved.tsv")
    first = prepared(train_file=moved)
    Config(model_dir=run.path, train_file=moved, vocab_size=400).save()
    os.rename(moved, corpus)
    assert prepared(train_file=moved) == first
    prepared(train_file=corpus, columns="2,1")  # As a command that then fails leaves it.
    with pytest.raises(UserError, match="there is no file"):
        prepared(train_file=moved)


def test_a_run_that_has_trained_refuses_a_change_by_name(
    corpus, prepared, begin_training, write, pairs, run, contents
):
    prepared(train_file=corpus)
    begin_training()
    before = contents(run.path)
    for change, message in [
        ({"train_file": write("b.tsv", pairs[1:])}, "--train_file are not those .*--init_from"),
        ({"columns": "2,1"}, "--columns"),
        ({"vocab_size": 500}, "--vocab_size=500 contradicts.*--vocab_size=400"),
        ({"max_length": 100}, "--max_length=100 differs from the 256"),
        ({"valid_file": write("v.tsv", pairs[:3])}, "Adding or removing --valid_file"),
    ]:
        with pytest.raises(UserError, match=message):
            prepared(**{"train_file": corpus} | change)
        assert contents(run.path) == before


def test_a_run_that_has_trained_takes_a_new_test_set_and_its_pairs_saved_anew(
    corpus, prepared, begin_training, write, pairs
):
    first = prepared(train_file=corpus)
    begin_training()
    resaved = write("a.csv", "".join(f"{source},{target}\r\n" for source, target in pairs))
    data = prepared(train_file=resaved, test_file=write("t.tsv", "a\tx\n"))
    assert (data.fingerprint, data.test) == (first.fingerprint, [("a", "x")])


def test_fine_tuning_keeps_the_parents_vocabulary(
    corpus, prepared, begin_training, write, run, stored, tmp_path
):
    parent = RunDir(tmp_path / "parent")
    prepared(model_dir=parent.path, train_file=corpus)
    begin_training(parent)
    pairs = [(f"{i} 只猫", f"{i} cats") for i in range(20)]
    flags = {"train_file": write("cats.tsv", pairs)}
    prepared(**flags)
    data = prepared(**flags, init_from=parent.path)
    assert files.read(run.vocabulary) == files.read(parent.vocabulary)
    assert sorted(stored(data.shards) + data.valid) == sorted(pairs)
    prepared(**flags)
    assert files.read(run.vocabulary) != files.read(parent.vocabulary)


def test_a_remote_folder_holds_the_same_data(corpus, prepared, stored, builds):
    local, remote = prepared(train_file=corpus), RunDir("ram://prepared/run")
    prepared(model_dir=remote.path, train_file=corpus, vocab_size=300)
    data = prepared(model_dir=remote.path, train_file=corpus)
    assert data.shards[0].startswith("ram://")
    assert (stored(data.shards, remote), data.valid) == (stored(local.shards), local.valid)
    assert prepared(model_dir=remote.path, train_file=corpus) == data
    assert len(builds) == 3
    files.remove(remote.path)


def test_a_run_keeps_its_ids_where_its_files_are_now_read_otherwise(
    write, pairs, prepared, begin_training, monkeypatch
):
    odd = [(source.replace(" ", "\xa0", 1), unicodedata.normalize("NFD", t)) for source, t in pairs]
    corpus = write("a.tsv", [("en", "de"), *odd])
    with monkeypatch.context() as patch:  # As the first release read them.
        patch.setattr("tfm_paper.data.pairs._clean", str.strip)
        first = prepared(train_file=corpus)
    begin_training()
    assert prepared(train_file=corpus) == first
    with pytest.raises(UserError, match=r"are not those.*name all the files as they were"):
        prepared(train_file=corpus, test_file=write("t.tsv", [("A new one.", "Ein neuer.")]))


def test_text_is_spelt_as_the_parents_vocabulary_has_it(
    write, pairs, prepared, begin_training, stored, tmp_path, monkeypatch
):
    apart = [(source, unicodedata.normalize("NFD", target)) for source, target in pairs]
    with monkeypatch.context() as patch:
        patch.setattr("tfm_paper.data.pairs._clean", str.strip)
        prepared(model_dir=tmp_path / "parent", train_file=write("a.tsv", apart))
    begin_training(RunDir(tmp_path / "parent"))
    data = prepared(train_file=write("b.tsv", pairs), init_from=tmp_path / "parent")
    assert sorted(stored(data.shards) + data.valid) == sorted(apart)
