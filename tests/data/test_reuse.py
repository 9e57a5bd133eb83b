"""When prepared data is used again, when it is made anew, and when a change is refused."""

import os
import pathlib
import shutil

import pytest

from tfm_paper import storage
from tfm_paper.data import prepare
from tfm_paper.data.shards import read_shard
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir


@pytest.fixture
def builds(monkeypatch):
    """Gains an item each time that a corpus is built."""
    calls, build = [], prepare._build
    monkeypatch.setattr(prepare, "_build", lambda *args: calls.append(1) or build(*args))
    return calls


@pytest.fixture
def corpus(write, pairs):
    return write("a.tsv", pairs)


def contents(run):
    return {path: path.read_bytes() for path in pathlib.Path(run.path).rglob("*") if path.is_file()}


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
def test_a_cut_file_is_prepared_again(corpus, prepared, run, name, has_weights):
    prepared(train_file=corpus)
    whole = contents(run)
    os.truncate(os.path.join(run.data, name), 50)
    prepared(train_file=corpus, has_weights=has_weights)
    assert contents(run) == whole


def test_a_preparation_stopped_at_any_write_is_never_taken_for_whole(
    write, pairs, prepared, stored, monkeypatch
):
    old, new = write("old.tsv", pairs[:100]), write("new.tsv", pairs[100:])
    real = storage.write
    for allowed in range(100):
        for afterwards, expected in ((old, pairs[:100]), (new, pairs[100:])):
            prepared(train_file=old)
            writes = iter(range(allowed))

            def until_the_disk_is_full(*args, writes=writes):
                if next(writes, None) is None:
                    raise OSError("No space left on device")
                real(*args)

            with monkeypatch.context() as patch:
                patch.setattr(storage, "write", until_the_disk_is_full)
                try:
                    prepared(train_file=new)
                except OSError:
                    pass
                else:
                    assert allowed > 5
                    return
            data = prepared(train_file=afterwards)
            assert sorted(stored(data.shards) + data.valid) == sorted(expected)
    pytest.fail("The preparation never ended.")


def test_what_a_killed_process_left_is_not_mixed_in(corpus, prepared, write, run):
    write("run/.data-draft/0.source", b"\x05\x00\x03\x00")
    assert len(read_shard(prepared(train_file=corpus).shards[0]).source_lengths) == 190
    assert sorted(os.listdir(run.path)) == ["data", "vocab.model"]


def test_the_users_files_in_the_data_folder_stay(write, pairs, prepared):
    path = write("run/data/train-1.tsv", pairs)
    prepared(train_file=path)
    prepared(train_file=path, vocab_size=300)
    assert os.path.exists(path)


def test_a_damaged_shard_names_its_remedy(corpus, prepared):
    shard = pathlib.Path(prepared(train_file=corpus).shards[0])
    content = bytearray(shard.read_bytes())
    content[500] ^= 1
    shard.write_bytes(content)
    with pytest.raises(UserError, match="Delete the folder"):
        read_shard(str(shard))


def test_a_moved_run_does_without_its_files_but_not_with_a_mistyped_one(
    corpus, prepared, run, tmp_path
):
    first = prepared(train_file=corpus)
    os.remove(corpus)
    moved = shutil.move(run.path, tmp_path / "moved")
    data = prepared(model_dir=moved, train_file=corpus, has_weights=True)
    assert (data.fingerprint, data.valid) == (first.fingerprint, first.valid)
    assert all(map(os.path.exists, data.shards))
    for flags in ({"train_file": corpus + "x"}, {"train_file": corpus, "vocab_size": 300}):
        with pytest.raises(UserError, match="there is no file"):
            prepared(model_dir=moved, **flags)


def test_a_run_that_has_trained_refuses_a_change_by_name(corpus, prepared, write, pairs, run):
    prepared(train_file=corpus)
    before = contents(run)
    for change, message in [
        ({"train_file": write("b.tsv", pairs[1:])}, "--train_file are not those .*--init_from"),
        ({"columns": "2,1"}, "--columns"),
        ({"vocab_size": 500}, "--vocab_size=500 differs from the 400"),
        ({"max_length": 100}, "--max_length=100 differs from the 256"),
        ({"valid_file": write("v.tsv", pairs[:3])}, "Adding or removing --valid_file"),
    ]:
        with pytest.raises(UserError, match=message):
            prepared(**{"train_file": corpus} | change, has_weights=True)
        assert contents(run) == before


def test_a_run_that_has_trained_takes_a_new_test_set_and_its_pairs_saved_anew(
    corpus, prepared, write, pairs
):
    first = prepared(train_file=corpus)
    resaved = write("a.csv", "".join(f"{source},{target}\r\n" for source, target in pairs))
    data = prepared(train_file=resaved, test_file=write("t.tsv", "a\tx\n"), has_weights=True)
    assert (data.fingerprint, data.test) == (first.fingerprint, [("a", "x")])


def test_a_run_that_has_trained_refuses_another_vocabulary(corpus, prepared, run, tmp_path):
    prepared(train_file=corpus)
    prepared(model_dir=tmp_path / "other", train_file=corpus, vocab_size=300)
    shutil.copy(tmp_path / "other/vocab.model", run.vocabulary)
    with pytest.raises(UserError, match="not the one that this run trained with"):
        prepared(train_file=corpus, has_weights=True)


def test_fine_tuning_keeps_the_parents_vocabulary(corpus, prepared, write, run, stored, tmp_path):
    parent = RunDir(tmp_path / "parent")
    prepared(model_dir=parent.path, train_file=corpus)
    pairs = [(f"{i} 只猫", f"{i} cats") for i in range(20)]
    flags = {"train_file": write("cats.tsv", pairs)}
    prepared(**flags)
    data = prepared(**flags, init_from=parent.path)
    assert storage.read(run.vocabulary) == storage.read(parent.vocabulary)
    assert sorted(stored(data.shards) + data.valid) == sorted(pairs)
    prepared(**flags)
    assert storage.read(run.vocabulary) != storage.read(parent.vocabulary)


def test_a_remote_folder_holds_the_same_data(corpus, prepared, stored, builds):
    local, remote = prepared(train_file=corpus), RunDir("ram://prepared/run")
    prepared(model_dir=remote.path, train_file=corpus, vocab_size=300)
    data = prepared(model_dir=remote.path, train_file=corpus)
    assert data.shards[0].startswith("ram://")
    assert (stored(data.shards, remote), data.valid) == (stored(local.shards), local.valid)
    assert prepared(model_dir=remote.path, train_file=corpus, has_weights=True) == data
    assert len(builds) == 3
    storage.remove(remote.path)
