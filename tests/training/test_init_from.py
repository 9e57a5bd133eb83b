"""Whatever its parent, a fine-tuning keeps what it knew and its direction."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.promises import freeze
from tfm_paper import Config, Translator, UserError
from tfm_paper.config.presets import FINETUNE_REPLAY, FINETUNE_THOROUGHLY, PRESETS
from tfm_paper.data import splits
from tfm_paper.data.shards import read_shard
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from trainers import train as command

FROZEN = Path(__file__).parents[1] / "promises/format_1_fbee9af"
PAIRS = [(f"the dog sees {n}", f"der Hund sieht {n}") for n in range(30)]


@pytest.fixture(autouse=True)
def parents(tmp_path, monkeypatch):
    """`mixed` is en-de with the preset `tiny`, and `tuned` is the same with that preset."""
    freeze.thaw(FROZEN, tmp_path)
    monkeypatch.chdir(tmp_path)
    shutil.copytree("mixed", "tuned")
    change_settings("tuned", **PRESETS["tuned"] | {"vocab_size": 300})
    Path("de-en.csv").write_text("de,en\n" + "".join(f"{de},{en}\n" for en, de in PAIRS))
    units = "".join(
        f'<tu><tuv xml:lang="de"><seg>{de}</seg></tuv><tuv xml:lang="en"><seg>{en}</seg></tuv></tu>'
        for en, de in PAIRS
    )
    Path("de-en.tmx").write_text(f'<tmx><header srclang="de"/><body>{units}</body></tmx>')


def change_settings(run, **settings):
    path = Path(run, "config.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | settings))


def first_pair(config):
    return tuple(prepare_run(config).report.first_pairs[0])


GENTLE = PRESETS["finetune"] | {"optimizer": "adam", "vary_pairs": False, "replay": 0}
THOROUGH = GENTLE | FINETUNE_THOROUGHLY | {"replay": FINETUNE_REPLAY}


def recipe(config):
    return {name: getattr(config, name) for name in GENTLE}


@pytest.mark.parametrize(
    ("parent", "expected"),
    [
        ("mixed", THOROUGH),
        ("tuned", THOROUGH | {"optimizer": "muon", "vary_pairs": True}),
        ("converted", GENTLE),
        ("fine_tuned", GENTLE | {"replay": FINETUNE_REPLAY}),
    ],
)
@pytest.mark.parametrize("make", [Config, Config.for_run])
def test_a_parent_gives_its_model_and_search_and_decides_the_recipe(parent, expected, make):
    config = make(model_dir="child", init_from=parent, train_file="de-en.csv")
    assert recipe(config) == expected
    for name in ("d_model", "vocab_size", "beam_size", "recase", "source_lang", "target_lang"):
        assert getattr(config, name) == getattr(Config.for_run(parent), name)


@pytest.mark.parametrize("flags", [{"replay": 0}, {"target_lang": "fr"}, {"source_lang": "de"}, {}])
def test_the_recipe_is_gentle_wherever_nothing_is_replayed(flags):
    if not flags:
        shutil.rmtree("tuned/data")
    assert recipe(Config.for_run("child", init_from="tuned", train_file="a.csv", **flags)) == GENTLE


def test_another_parent_brings_its_own_recipe_and_data():
    data = prepare_run(Config.for_run("child", init_from="tuned", train_file="de-en.csv"))
    assert data.parent_valid == splits.read_stored("tuned/data", "validation")
    config = Config.for_run("child", init_from="converted")
    assert recipe(config) == GENTLE
    data = prepare_run(config)
    assert (data.mixture, data.parent_valid) == (None, [])


def test_the_parents_pairs_get_their_share_even_after_it_has_gone():
    config = Config.for_run("child", init_from="mixed", train_file="de-en.csv")
    data = prepare_run(config)
    old = {
        tuple(t)
        for path in Path("mixed/data").glob("*.npz")
        for _, t in read_shard(str(path)).rows()
    }
    shutil.rmtree("mixed")
    shard, owners = data.mixture.shard(0, seed=1)
    replayed = shard.take(np.flatnonzero(owners == 1))
    assert len(replayed.target_ids) / len(shard.target_ids) == pytest.approx(
        config.replay, abs=0.01
    )
    assert {tuple(target) for _, target in replayed.rows()} <= old


def test_a_replay_without_pairs_is_refused():
    with pytest.raises(UserError, match="--replay is for fine-tuning"):
        prepare_run(Config.for_run("child", train_file="de-en.csv", replay=0.5))
    next(Path("mixed/data").glob("*.npz")).write_text("Damaged.")
    for parent in ("converted", "mixed"):
        with pytest.raises(UserError, match="Restore them, or give --replay=0"):
            prepare_run(
                Config.for_run("child", init_from=parent, train_file="de-en.csv", replay=0.5)
            )


def test_another_preset_gives_its_recipe_and_not_its_sizes():
    config = Config.for_run("child", init_from="mixed", train_file="de-en.csv", preset="base")
    assert (config.warmup_steps, config.d_model) == (4_000, 8)
    assert first_pair(config) == PAIRS[0]


@pytest.mark.parametrize("file", ["de-en.csv", "de-en.tmx"])
@pytest.mark.parametrize("prepared_before", [False, True])
def test_the_parents_direction_outranks_the_files_labels(file, prepared_before):
    if prepared_before:
        assert first_pair(Config.for_run("child", train_file=file)) == PAIRS[0][::-1]
    config = Config.for_run("child", init_from="mixed", train_file=file)
    assert (first_pair(config), config.preset) == (PAIRS[0], "finetune")


@pytest.mark.parametrize(
    "flags", [{"source_lang": "de", "target_lang": "en"}, {"source_lang": "German"}]
)
def test_the_flags_can_turn_it_round(flags):
    config = Config.for_run("child", init_from="mixed", train_file="de-en.csv", **flags)
    assert first_pair(config) == PAIRS[0][::-1]


def test_the_direction_holds_for_a_dataset_and_for_names_that_are_no_language():
    change_settings("mixed", source_lang="de", target_lang="en")
    config = Config.for_run("child", init_from="mixed", dataset="multi30k")
    assert (config.source_lang, config.target_lang) == ("de", "en")

    change_settings("mixed", source_lang="noisy", target_lang="clean")
    Path("typos.csv").write_text("clean,noisy\nthe dog,teh dog\na dog,a dgo\n")
    config = Config.for_run("child", init_from="mixed", train_file="typos.csv")
    assert first_pair(config) in [("teh dog", "the dog"), ("a dgo", "a dog")]


def test_a_prepared_fine_tuning_keeps_its_parent_when_its_corpus_or_preset_changes():
    prepare_run(Config.for_run("child", init_from="mixed", train_file="de-en.csv"))
    config = Config.for_run("child", train_source="a.txt", train_target="b.txt")
    assert (config.source_lang, config.target_lang) == ("en", "de")
    config = Config.for_run("child", preset="tuned")
    assert (config.init_from, config.d_model, config.optimizer) == ("mixed", 8, "muon")


def test_a_run_that_has_weights_takes_no_parent():
    with pytest.raises(UserError, match="comes too late"):
        prepare_run(Config.for_run("mixed", init_from="tuned"))


@pytest.mark.usefixtures("no_export")
@pytest.mark.slow
def test_the_default_recipe_learns_new_text_and_keeps_the_old(capsys):
    sides = (Path(f"mixed/data/valid.{side}.txt").read_text() for side in ("source", "target"))
    old = list(zip(*map(str.splitlines, sides), strict=True))
    new = [(f"error {n}: no such file", f"Fehler {n}: keine solche Datei") for n in range(200)]
    Path("new.tsv").write_text("en\tde\n" + "".join(f"{en}\t{de}\n" for en, de in new))
    flags = {"model_dir": "child", "init_from": "mixed", "train_file": "new.tsv"}
    command.train(flags | {"cpu_replicas": 1, "beam_size": 1})
    final = TrainedRun.open("child").provenance
    before, after = final.parent.parent_valid.chrf, final.parent_valid.chrf
    assert f"Parent's validation chrF  {before:.2f} → {after:.2f}" in capsys.readouterr().out
    parent, child = Translator.load("mixed"), Translator.load("child")

    def loss(translator, pairs):
        return -np.mean(translator.score(*zip(*pairs, strict=True)))

    assert loss(child, new) < 0.8 * loss(parent, new)
    assert loss(child, old) < 1.1 * loss(parent, old)


@pytest.mark.slow
@pytest.mark.usefixtures("no_export")
def test_a_recipe_that_ruins_the_model_ends_on_the_parents_weights(capsys):
    ruinous = {"preset": "tiny", "learning_rate_scale": 1e3, "warmup_steps": 1, "train_steps": 3}
    flags = {"model_dir": "child", "init_from": "mixed", "train_file": "de-en.csv"}
    command.train(flags | ruinous | {"cpu_replicas": 1, "beam_size": 1})
    assert "Before and after fine-tuning, which brought no gain" in capsys.readouterr().out
    child, parent = TrainedRun.open("child"), TrainedRun.open("mixed")
    assert all((child.weights[name] == array).all() for name, array in parent.weights.items())
    first_row = json.loads(Path("child/metrics.jsonl").read_text().splitlines()[0])
    assert first_row["step"] == 0
    assert first_row["valid_loss"] == pytest.approx(child.provenance.parent.valid_loss)
