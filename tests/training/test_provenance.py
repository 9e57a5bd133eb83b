"""Every metric belongs to the weights that it names, and a failed command saves nothing."""

import itertools
import json
import shutil

import pytest
import sacrebleu

from tests.training.conftest import RUN
from tfm_paper import Translator, UserError, train
from tfm_paper.runs.model_card import card_files
from tfm_paper.runs.setup import prepare_run
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.validation import Validation
from trainers.train import train as train_command

pytestmark = pytest.mark.usefixtures("shared_graphs", "no_export")


def card(folder, **search):
    return json.loads(card_files(TrainedRun.open(folder, **search))["model_card.json"])


@pytest.fixture
def pairs_file(tmp_path):
    def write(name, *lines):
        (tmp_path / name).write_text("".join(f"{line}\n" for line in lines))
        return str(tmp_path / name)

    return write


def test_a_new_test_set_drops_the_old_score_and_gets_its_own(copy, config, pairs_file):
    first = train(config(copy, test_file=pairs_file("first.tsv", "a b c\tc b a")))
    prepare_run(config(copy, test_file=pairs_file("second.tsv", "d e f g\tg f e d")))
    assert (card(copy)["test"], card(copy)["valid"]["chrf"]) == (None, first.valid.chrf)
    second = train(config(copy))
    found = Translator.load(copy).translate(["d e f g"])
    assert second.test.chrf == sacrebleu.corpus_chrf(found, [["g f e d"]]).score != first.test.chrf
    assert card(copy)["test"]["chrf"] == second.test.chrf


def test_scores_stay_on_the_card_where_the_data_has_gone(copy):
    before = card(copy)["valid"]
    shutil.rmtree(copy / "data")
    assert before and card(copy)["valid"] == before


def test_languages_can_be_named_late_but_not_changed(copy, config):
    prepare_run(config(copy, source_lang="en", target_lang="de"))
    prepare_run(config(copy, source_lang="English"))
    with pytest.raises(UserError, match="--source_lang=de contradicts"):
        prepare_run(config(copy, source_lang="de", target_lang="en"))


def test_only_losses_of_one_validation_set_are_compared(copy, config, pairs_file, record):
    harder = {"valid_source": pairs_file("s", "x y z"), "valid_target": pairs_file("t", "Ж Ю Я")}
    result = train(config(copy, **harder, train_steps=40, patience=2, learning_rate_scale=0))
    losses = {row["step"]: row["valid_loss"] for row in record(copy)[0] if "valid_loss" in row}
    assert losses[15] < losses[25]
    assert result.step == 30  # Step 20 is measured again, and two more are no better.
    state = json.loads((copy / "checkpoints/step-00000030/state.json").read_text())
    assert state["valid_losses"] == {str(step): losses[step] for step in (20, 25, 30)}


@pytest.mark.slow
def test_flags_that_trained_nothing_are_not_on_the_card(copy, config):
    before, loss = card(copy), train(config(copy)).valid_loss
    result = train(config(copy, label_smoothing=0.3, seed=9))
    assert card(copy) == before
    assert (before["label_smoothing"], before["seed"]) == (0.1, 1)
    assert result.valid_loss == loss
    shutil.rmtree(copy / "final")
    assert card(copy)["history"] == before["history"]


@pytest.mark.slow
def test_the_card_has_each_stage_that_made_the_weights(copy, config, tmp_path, monkeypatch):
    def stages(folder):
        history = card(folder)["history"]
        return [(stage["updates"], stage["recipe"]["learning_rate_scale"]) for stage in history]

    losses = itertools.count(0, -1)  # Whatever is measured last wins: here, the average.
    with monkeypatch.context() as patch:
        patch.setattr(Validation, "measure", lambda _: {"loss": next(losses)})
        train(config(copy, train_steps=25, learning_rate_scale=0.1))
    assert (stages(copy), card(copy)["learning_rate_scale"]) == ([(20, 0.2), (5, 0.1)], 0.1)
    markdown = card_files(TrainedRun.open(copy))["model_card.md"].decode()
    assert "Updates             20\n    learning_rate_scale 0.2" in markdown

    further = RUN | {"train_steps": 3, "preset": "tiny", "init_from": str(copy)}
    train(config(child := tmp_path / "child", **further))
    assert stages(child) == [(20, 0.2), (5, 0.1), (3, 0.2)]

    # An extension that only does harm has no part in the weights that are kept.
    assert "step 25" in train(config(copy, train_steps=30, learning_rate_scale=50)).weights
    assert (stages(copy), card(copy)["learning_rate_scale"]) == ([(20, 0.2), (5, 0.1)], 0.1)


def test_scores_do_not_pass_to_another_search_or_to_other_weights(copy, config):
    assert card(copy)["valid"]
    assert not card(copy, beam_size=2)["valid"]
    assert not card(copy, positions="none")["valid"]
    assert b"BLEU" not in card_files(TrainedRun.open(copy), scored=False)["model_card.md"]
    final = checkpoints.Checkpoint.final(RunDir(copy))
    final.save(final.state(dict), weights={name: 0 * w for name, w in final.arrays().items()})
    assert not card(copy)["valid"]
    assert "changed after training" in card(copy)["weights"]
    for flags in ({}, {"beam_size": 2}, {"train_steps": 25}):
        with pytest.raises(UserError, match="changed after training, which would replace them"):
            train(config(copy, **flags))
    assert not any(array.any() for array in final.arrays().values())


def test_scoring_again_keeps_final_weights_whose_checkpoints_have_gone(
    copy, config, pairs_file, monkeypatch
):
    losses = itertools.count(0, -1)  # Whatever is measured last wins.
    monkeypatch.setattr(Validation, "measure", lambda _: {"loss": next(losses)})
    shutil.rmtree(copy / "final")
    assert "average of 3" in train(config(copy)).weights
    for step in (10, 15):
        shutil.rmtree(copy / f"checkpoints/step-000000{step}")
    assert "average of 3" in train(config(copy, test_file=pairs_file("t.tsv", "a\tb"))).weights
    assert "average" not in train(config(copy, average_checkpoints=1)).weights


def test_the_command_claims_only_what_is_so(copy, small, capsys):
    def said(**flags):
        train_command({"model_dir": str(copy), **flags})
        return capsys.readouterr().out

    shutil.copytree(copy / "export/1", copy / "export/2")
    (copy / "export/2/variables/variables.index").unlink()
    assert f"to {copy}/export/1\n" in said()
    seen = {"test_source": small["valid_source"], "test_target": small["valid_target"]}
    assert "Test set, never trained on" in said(**seen)
    with open(small["train_source"]) as source:
        (copy / "seen.tsv").write_text(f"{source.readline().strip()}\ta\n")
    output = said(test_source="", test_target="", test_file=str(copy / "seen.tsv"))
    assert "Test set, with 1 of its source sentences in the training set" in output
    assert "Exported" not in output  # The fixture has made none with these scores.
    assert card(copy)["overlap"]["test"] == 1


def test_scores_that_had_no_time_are_made_by_the_next_command(copy, config):
    shutil.rmtree(copy / "final")
    assert train(config(copy, max_minutes=0)).valid is None
    assert train(config(copy)).valid


def test_a_refused_command_changes_no_file(copy, config, contents, pairs_file, tmp_path):
    before, other_data = contents(copy), {"test_file": pairs_file("test.tsv", "a\tb")}
    for folder, flags in ((copy, {}), (copy, other_data), (tmp_path / "new", {})):
        with pytest.raises(UserError, match="--batch_tokens=2"):
            train(config(folder, train_steps=40, batch_tokens=2, **flags))
    assert (contents(copy), [*contents(tmp_path / "new")]) == (before, [".lock"])


def test_a_run_that_cannot_continue_keeps_its_data(copy, config, contents, pairs_file):
    shutil.rmtree(copy / "checkpoints")
    before = contents(copy)
    with pytest.raises(UserError, match="no checkpoint to continue from"):
        train(config(copy, test_file=pairs_file("test.tsv", "a\tb")))
    assert contents(copy) == before


def test_settings_that_fail_in_training_are_taken_back(copy, config, tmp_path):
    before = (copy / "config.json").read_bytes()
    for folder in (copy, tmp_path / "new"):
        with pytest.raises(UserError, match="diverged"):
            train(config(folder, **RUN | {"train_steps": 40}, learning_rate_scale=1e30))
    assert (copy / "config.json").read_bytes() == before
    assert train(config(tmp_path / "new", **RUN)).step == 20


def test_another_runs_vocabulary_of_the_same_size_is_refused(copy, config, tmp_path):
    shutil.rmtree(copy / "data")
    vocabulary = copy / "vocab.model"
    vocabulary.write_bytes(vocabulary.read_bytes().replace("▁a".encode(), "▁z".encode()))
    for command in (
        lambda: Translator.load(copy),
        lambda: train(config(copy)),
        lambda: train(config(tmp_path / "child", init_from=str(copy))),
    ):
        with pytest.raises(UserError, match=r"moved/vocab.model is not the one"):
            command()


def test_a_huge_validation_pair_is_bounded_as_a_training_pair_is(unbroken, caplog):
    run = TrainedRun.open(unbroken)
    pairs = [("a b", "b a"), ("a " * 499_000, "b " * 499_000)]
    bounded = Validation(run.config, run.tokenizer, pairs).pairs
    assert bounded == [pairs[0], (" ".join("a" * 255), " ".join("b" * 255))]
    assert "cuts 1 of its pairs" in caplog.text


def test_a_large_validation_set_gives_its_whole_loss_and_a_samples_bleu(unbroken, monkeypatch):
    run = TrainedRun.open(unbroken)
    monkeypatch.setattr(Validation, "translate", lambda _, pairs, *__: [s for s, _ in pairs])
    pairs = [("a b c d e", "a b c d e"), ("b c d e a", "b"), ("c a d b e", "b")] * 2
    weights = checkpoints.Checkpoint.final(RunDir(unbroken)).arrays()
    whole = Validation(run.config, run.tokenizer, pairs).validate(weights, lambda: False)

    monkeypatch.setattr("tfm_paper.training.validation._CHARACTERS_SAMPLED", 20)
    sampled = Validation(run.config, run.tokenizer, pairs).validate(weights, lambda: False)
    assert sampled == whole | {"bleu": pytest.approx(100)}
    assert whole["bleu"] < 50
