"""Pairs from memory train as the same pairs in files do."""

import dataclasses
from pathlib import Path

import pytest

from tfm_paper import Config, UserError, train
from tfm_paper.data import given_pairs

FILES = ("train_source", "train_target", "valid_source", "valid_target")


@pytest.mark.slow
def test_they_train_as_files_do_and_resume_without_the_program(
    small, config, record, shared_graphs, no_export, tmp_path, contents
):
    sides = [Path(small[name]).read_text().splitlines() for name in FILES]
    sizes = {name: value for name, value in small.items() if name not in FILES}

    def from_memory(steps, start=0):
        settings = Config(model_dir=tmp_path / "memory", train_steps=steps, **sizes)
        pairs = zip(sides[0][start:], sides[1][start:], strict=True)
        return train(settings, pairs=pairs, valid_pairs=[*zip(*sides[2:], strict=True)])

    from_memory(5)
    from_memory(10)
    before = contents(tmp_path / "memory")
    with pytest.raises(UserError, match="not those that"):
        from_memory(15, start=1)
    assert contents(tmp_path / "memory") == before
    train(Config.for_run(tmp_path / "memory", train_steps=15))
    train(config(tmp_path / "files", train_steps=15))
    assert record(tmp_path / "memory") == record(tmp_path / "files")


def test_they_turn_off_the_demos_defaults_and_no_choice_of_the_user(tmp_path):
    chosen = {"model_dir": tmp_path, "batch_tokens": 1_024, "target_lang": "en"}  # As the demo's.
    replaced = dataclasses.replace(Config(**chosen), warmup_steps=7)
    with given_pairs.as_files(replaced, [("a", "b")], None) as found:
        files = {name: getattr(found, name) for name in FILES}
        assert found == Config(**chosen, **files, warmup_steps=7)
        assert (found.source_lang, found.train_steps) == ("", 8_000)


def test_no_text_shifts_a_side(tmp_path):
    pairs = [("a\nb\r", "\ufeffc\u2028d"), ["", "é\ud800"], ("e", "")]
    with given_pairs.as_files(Config(model_dir=tmp_path), pairs, None) as found:
        sides = [Path(getattr(found, name)).read_text("utf-8-sig") for name in FILES[:2]]
    assert sides == ["a b\n\ne\n", "c d\né\ufffd\n\n"]


@pytest.mark.parametrize(
    ("pairs", "settings", "message"),
    [
        ([], {}, "is empty"),
        (["ab"], {}, "Item 1 of pairs= is 'ab'"),
        ([{"en": "a", "de": "b"}], {}, "Item 1"),
        ([("a", "b"), ("c", float("nan"))], {}, "Item 2"),
        ([("a", "b", "c")], {}, "two strings"),
        ([("a", "b")], {"dataset": "multi30k"}, "not both"),
        ([("a", "b")], {"train_file": "pairs.tsv"}, "not both"),
    ],
    ids=str,
)
def test_what_is_not_pairs_is_refused_and_leaves_nothing(tmp_path, pairs, settings, message):
    with pytest.raises(UserError, match=message):
        train(Config(model_dir=tmp_path, **settings), pairs=pairs)
    assert not [*tmp_path.iterdir()]
