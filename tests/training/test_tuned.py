"""The tuned preset: minutes become steps once, and its options resume exactly."""

import json
import types
from unittest import mock

import pytest

from tests.training.conftest import StopAt
from tfm_paper import Config, train
from tfm_paper.config import presets
from tfm_paper.data.shards import read_shard
from tfm_paper.training import run_length, time_limit, validation
from tfm_paper.training.callbacks.console import Console
from tfm_paper.training.distributed_step import DistributedStep
from tfm_paper.training.time_limit import TimeLimit
from tfm_paper.training.validation import Validation

pytestmark = pytest.mark.usefixtures("no_export", "shared_graphs")

TUNED = {"preset": "tuned", "beam_size": 1}


@pytest.fixture
def time_for(monkeypatch):
    """Makes an update seem to take a second, with time left for so many more."""

    def set_clock(updates):
        monkeypatch.setattr(run_length.statistics, "mean", lambda _: 1.0)
        monkeypatch.setattr(run_length, "_SHARE_PLANNED", 1)
        monkeypatch.setattr(Validation, "time_one", lambda *_: 0)
        monkeypatch.setattr(TimeLimit, "time_to_train", lambda _: updates)

    return set_clock


def saved_steps(folder):
    return json.loads((folder / "config.json").read_text())["train_steps"]


def test_the_preset_fills_20_minutes_unless_it_is_given_steps():
    assert Config(preset="tuned").max_minutes == 20
    assert Config(preset="tuned", train_steps=5).max_minutes is None


def test_minutes_are_saved_only_while_they_stand_for_the_length(tmp_path):
    def after(**given):
        Config.for_run(tmp_path, **given).save()
        return Config.for_run(tmp_path).max_minutes

    assert after(preset="tuned", max_minutes=7) == 7
    assert after(max_minutes=0) == 7
    assert Config.for_run(tmp_path, train_steps=5).max_minutes is None
    assert after(train_steps=5, max_minutes=3) is None


@pytest.mark.slow
def test_a_timed_and_interrupted_run_is_the_one_that_its_steps_give(
    small, config, record, time_for, tmp_path
):
    timed, counted = tmp_path / "timed", tmp_path / "counted"
    settings = Config(model_dir=timed, **small | TUNED)
    time_for(14)
    assert train(settings, callbacks=[StopAt(14)]).step == 14
    assert saved_steps(timed) == 12 + 14  # The warm-up, and what there was time for.

    time_for(1_000)
    assert train(settings).step == 26
    train(config(counted, **TUNED, train_steps=26))
    assert record(timed) == record(counted)

    train(config(timed, **TUNED, train_steps=27))  # This sends the rate up again.
    history = json.loads((timed / "checkpoints/step-00000027/state.json").read_text())["history"]
    assert [(s["updates"], s["recipe"]["train_steps"]) for s in history] == [(26, 26), (1, 27)]


def test_a_run_with_no_time_for_its_warm_up_turns_back_halfway(config, record, time_for, tmp_path):
    time_for(3)
    assert train(config(tmp_path, **TUNED, log_every=1)).step == saved_steps(tmp_path) == 6
    rates = [row["learning_rate"] for row in record(tmp_path)[0] if "loss" in row]
    assert [rate / rates[0] for rate in rates] == pytest.approx([1, 2, 3, 3, 2, 1])


@pytest.fixture
def fake_clock(monkeypatch):
    """Returns a function that sets what an update and a search of the validation set cost."""

    def set_costs(update, search):
        now, step, translate = [0.0], DistributedStep.__call__, Validation.translate

        def timed_step(self, *arguments):
            now[0] += update
            return step(self, *arguments)

        def timed_search(self, pairs, *arguments):
            now[0] += search * len(pairs) / len(self.pairs)
            return translate(self, pairs, *arguments)

        monkeypatch.setattr(DistributedStep, "__call__", timed_step)
        monkeypatch.setattr(Validation, "translate", timed_search)
        for module in (time_limit, validation):
            monkeypatch.setattr(module, "time", types.SimpleNamespace(monotonic=lambda: now[0]))
        monkeypatch.setitem(presets.PRESETS["tuned"], "checkpoint_every", 20)
        return now

    return set_costs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("update", "given", "spread"),
    [(5_000, 20, False), (100, 20, True), (100, 19, False)],
    ids=["slow updates", "50 times faster", "and validated at the user's own interval"],
)
def test_the_minutes_are_filled_whatever_validation_costs(
    config, fake_clock, tmp_path, update, given, spread
):
    search = 2_000
    budget, now = 200 * update + 15 * search, fake_clock(update, search)
    result = train(config(tmp_path, **TUNED, checkpoint_every=given, max_minutes=budget / 60))
    assert result.step == saved_steps(tmp_path) and result.valid
    assert 0.85 * budget < now[0] < budget
    assert (Config.for_run(tmp_path).checkpoint_every > given) == spread


@pytest.mark.slow
def test_a_fast_device_stops_at_the_ceiling(config, fake_clock, record, tmp_path):
    fake_clock(update=0.01, search=1)
    assert train(config(tmp_path, **TUNED, vary_pairs=False, max_epochs=5)).step == saved_steps(
        tmp_path
    )
    epoch = len(read_shard(str(tmp_path / "data/train-00000.npz")).target_ids)
    tokens = max(row.get("target_tokens", 0) for row in record(tmp_path)[0])
    assert tokens / epoch == pytest.approx(5, abs=0.3)


def in_calls_of_25(monkeypatch, train_steps):
    """Yields a limit of 1,200 seconds after each call, until it stops. An update takes a second."""
    state = types.SimpleNamespace(step=0, target_tokens=0)
    monkeypatch.setattr(time_limit, "time", types.SimpleNamespace(monotonic=lambda: state.step))
    limit = TimeLimit(20)
    limit.expect_to_score([("", "word" * 500)], [])  # That takes 200 seconds.
    while state.step < train_steps and not limit.must_stop_training(train_steps - state.step):
        limit.begin_steps(state)
        state.step, state.target_tokens = state.step + 25, state.target_tokens + 250
        limit.end_steps(state)
        yield state.step, limit


def test_the_time_kept_for_the_end_has_settled_by_the_plan(monkeypatch):
    ends = {step: step + limit.time_to_train() for step, limit in in_calls_of_25(monkeypatch, 900)}
    assert ends[200] == pytest.approx(ends[900], abs=0.1) == 1_200 - 5 - 200 - 2 * 25


@pytest.mark.parametrize(("train_steps", "last"), [(1_050, 1_050), (1_100, 950)])
def test_a_run_that_has_nearly_finished_may_finish(monkeypatch, train_steps, last):
    assert max(step for step, _ in in_calls_of_25(monkeypatch, train_steps)) == last


@pytest.mark.parametrize(("train_steps", "total"), [(1_050, 1_050), (1_100, 945)])
def test_the_progress_bar_ends_where_the_run_will(monkeypatch, train_steps, total):
    limit = next(limit for step, limit in in_calls_of_25(monkeypatch, train_steps) if step == 900)
    console = Console(limit, step=0)
    console._bar = bar = mock.Mock(initial=0, n=875, format_dict={"elapsed": 900})
    console.advance(900, train_steps)
    assert bar.total == pytest.approx(total, abs=1)
