"""`--freeze`."""

import numpy as np
import pytest
import tensorflow as tf

from tests.training.conftest import gradients_of_a_step
from tfm_paper import Callback, Config, UserError, build_transformer, train
from tfm_paper.storage.checkpoints import Checkpoint, by_name

T5_LIKE = {"positions": "relative", "norm": "pre", "output_bias": True}


@pytest.mark.parametrize("parts", ["embedding", "embedding,encoder", "decoder"])
def test_the_other_gradients_stay_the_same(parts):
    config = Config(num_layers=1, d_model=8, d_ff=8, vocab_size=20, dropout=0, **T5_LIKE)
    model, ids = build_transformer(config), tf.constant([[5, 6, 7, 3], [8, 3, 0, 0]])
    gradients, _ = gradients_of_a_step(model, config, ids, ids)
    of_all = dict(zip(by_name(model.weights), gradients, strict=True))
    for part in parts.split(","):
        model.freeze(part)
    found, _ = gradients_of_a_step(model, config, ids, ids)
    frozen = tuple(parts.replace("embedding", "embedding/embeddings").split(","))
    expected = [gradient for name, gradient in of_all.items() if not name.startswith(frozen)]
    for gradient, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(gradient, wanted, atol=1e-6)


@pytest.mark.usefixtures("shared_graphs", "no_export")
def test_a_run_resumes_with_parts_frozen(config, copy):
    before = Checkpoint(str(copy), 20).arrays()
    train(config(copy, train_steps=25, freeze=["embedding", "encoder"], weight_decay=0.5))
    after = Checkpoint(str(copy), 25).arrays()
    moved = {name for name in before if not np.array_equal(before[name], after[name])}
    assert moved == {name for name in before if name.startswith("decoder")}


@pytest.mark.usefixtures("shared_graphs")
def test_a_callback_comes_too_late_to_freeze(config, copy):
    class Freeze(Callback):
        def on_log(self, step, metrics, model):
            self.layer = model.encoder[0]
            self.layer.trainable = False

    with pytest.raises(UserError, match=r"encoder0/.* too late"):
        train(config(copy, train_steps=25), callbacks=[freeze := Freeze()])
    freeze.layer.trainable = True  # Other tests share the model.


@pytest.mark.parametrize("parts", ["encoders", "embedding,encoder,decoder"])
def test_a_wrong_list_is_refused(parts):
    with pytest.raises(UserError, match=f"--freeze={parts} "):
        Config(freeze=parts)
