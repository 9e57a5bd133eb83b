"""What a callback hears from the trainer, and what it can do."""

import numpy as np
import pytest

import tfm_paper
from tests.training.conftest import RUN
from tfm_paper.training import devices
from tfm_paper.training.callbacks import TrainerCallback
from tfm_paper.training.setup import prepare_run
from tfm_paper.training.train import train
from tfm_paper.training.trainer import Trainer


class Listener(TrainerCallback):
    def __init__(self):
        self.heard = []

    def on_train_begin(self, trainer):
        self.heard.append("start")
        trainer.exits.callback(self.heard.append, "closed")

    def on_step_begin(self, trainer):
        self.heard.append(f"({trainer.state.step}")

    def on_log(self, trainer, metrics):
        self.heard.append("log" if metrics["loss"] > 0 else "no loss")

    def on_step_end(self, trainer):
        self.heard.append(f"{trainer.state.step})")

    def on_train_end(self, trainer):
        self.heard.append("end")


class StopAtThree(TrainerCallback):
    def should_stop(self, trainer):
        return trainer.state.step == 3


@pytest.mark.usefixtures("shared_graphs")
def test_callbacks_hear_each_step_and_one_can_stop_the_run(config, tmp_path):
    settings, listener = config(tmp_path, train_steps=4), Listener()
    with devices.workers(settings, is_chief=True) as workers:
        trainer = Trainer(settings, prepare_run(settings), workers)
        trainer.fit([listener, StopAtThree()])
        trainer.fit([listener])
    assert " ".join(listener.heard) == (
        "start (0 1) (1 log 2) (2 3) end closed start (3 log 4) end closed"
    )


@pytest.mark.usefixtures("shared_graphs", "no_export")
def test_a_profile_is_written_on_request(config, tmp_path):
    train(config(tmp_path, train_steps=8, profile_step=2))
    assert len([*tmp_path.glob("logs/plugins/profile/*/*.xplane.pb")]) == 1


@pytest.mark.usefixtures("shared_graphs", "no_export")
def test_a_users_callback_sees_the_run_and_stops_it(config, record, unbroken, tmp_path):
    class Watcher(tfm_paper.Callback):
        def on_log(self, step, metrics, model):
            seen.append((step, metrics.pop("loss")))
            return step == 14

        def on_validation(self, step, metrics, model):
            seen.append((step, metrics["loss"]))
            embeddings.append(model.embedding.embeddings.numpy())
            return step == 5

    seen, embeddings, settings = [], [], config(tmp_path, **RUN)
    assert train(settings, callbacks=[Watcher()]).step == 5
    np.testing.assert_array_equal(embeddings[0], tfm_paper.load_model(tmp_path).get_weights()[0])
    rows, _ = record(tmp_path)
    assert seen == [(row["step"], row.get("loss") or row["valid_loss"]) for row in rows]
    assert train(settings, callbacks=[Watcher()]).step == 14
    train(settings)
    assert record(tmp_path) == record(unbroken)


def test_a_callback_of_another_kind_is_refused(config, tmp_path):
    with pytest.raises(tfm_paper.UserError, match=r"subclass of tfm_paper\.Callback"):
        train(config(tmp_path), callbacks=[tfm_paper.Callback])
