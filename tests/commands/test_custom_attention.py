"""A researcher's attention class, from training to a loaded run, with no edit of the package."""

import numpy as np
import pytest

import tfm_paper
from tfm_paper.runs.trained_run import TrainedRun


class LearnedTemperature(tfm_paper.layers.Attention):
    def build(self, query_shape, value_shape, key_shape=None):
        super().build(query_shape, value_shape, key_shape)
        self.gain = self.add_weight((self.num_heads, 1, 1), "ones", name="gain")

    def attention_weights(self, queries, keys, mask):
        return super().attention_weights(queries * self.gain, keys, mask)


def test_it_trains_and_loads_again(tmp_path):
    small = {"num_layers": 1, "d_model": 16, "train_steps": 3, "warmup_steps": 1, "max_minutes": 0}
    tfm_paper.train(tfm_paper.Config(model_dir=tmp_path, attention=LearnedTemperature, **small))
    attention = TrainedRun.open(tmp_path).load_model().decoder[0].cross_attention
    assert isinstance(attention, LearnedTemperature)
    assert not np.allclose(attention.gain, 1)
    assert tfm_paper.Translator.load(tmp_path).translate(["我爱你"])[0]


def test_weights_of_the_wrong_shape_are_refused_by_name():
    class Headless(tfm_paper.layers.Attention):
        def attention_weights(self, queries, keys, mask):
            return super().attention_weights(queries, keys, mask)[:, 0]

    x = np.ones((2, 3, 4), "float32")
    with pytest.raises(tfm_paper.UserError, match=r"Headless.attention_weights .* \(2, 3, 3\)"):
        Headless(num_heads=2, key_dim=2)(x, x)


def test_a_class_that_a_script_defined_gets_its_own_advice():
    with pytest.raises(tfm_paper.UserError, match="move it to a module"):
        tfm_paper.build_transformer(tfm_paper.Config(attention="__main__:Gone"))
