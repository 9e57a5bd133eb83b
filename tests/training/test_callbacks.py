"""What a callback hears from the trainer, and what it can do."""

import numpy as np
import pytest

import tfm_paper
from tests.training.conftest import RUN
from tfm_paper.training.train import train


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
