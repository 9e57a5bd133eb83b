"""The recorded numbers, against the paper's formulas in NumPy on the model's weights."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from tfm_paper.config.settings import ModelConfig
from tfm_paper.errors import UserError
from tfm_paper.explain.recording import record
from tfm_paper.layers import Attention
from tfm_paper.model import Transformer

SOURCE, TARGET = [5, 6, 7, 8, 3], [2, 9, 10]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=2e-4)


def softmax(scores):
    powers = np.exp(scores - scores.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def dense(layer, x, equation="li,io->lo"):
    return np.einsum(equation, x, layer.kernel.numpy()) + layer.bias.numpy()


def attend(layer, x, memory, causal=False):
    """Returns the weights, queries, keys and values, and the layer's output."""
    inputs = {layer.query_dense: x, layer.key_dense: memory, layer.value_dense: memory}
    q, k, v = (dense(own, y, "li,ihd->lhd").swapaxes(0, 1) for own, y in inputs.items())
    scores = q @ k.swapaxes(1, 2) / np.sqrt(k.shape[-1])
    weights = softmax(np.where(np.tri(len(x)), scores, -np.inf) if causal else scores)
    return (weights, q, k, v), dense(layer.output_dense, weights @ v, "hld,hdo->lo")


def add_norm(layer, x, update):
    y = x + update
    y = (y - y.mean(-1, keepdims=True)) / np.sqrt(y.var(-1, keepdims=True) + 1e-6)
    return y * layer.norm.gamma.numpy() + layer.norm.beta.numpy()


def small(**settings):
    sizes = {"vocab_size": 12, "num_layers": 1, "d_model": 8, "d_ff": 8, "num_heads": 2}
    return Transformer(ModelConfig(**sizes, **settings))


def test_every_array_equals_figure_1_computed_apart(explanation, trained_model):
    matrix = trained_model.embedding.embeddings.numpy().astype(np.float64)
    width, memory = matrix.shape[1], None
    for name, ids in (("encoder", explanation.source_ids), ("decoder", explanation.decoder_ids)):
        stack = getattr(explanation, name)
        angles = np.arange(len(ids))[:, None] / 10000 ** (np.arange(0, width, 2) / width)
        positions = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, width)
        close(stack.embeddings, matrix[ids] * np.sqrt(width))
        close(stack.positions, positions)

        x = matrix[ids] * np.sqrt(width) + positions
        for i, layer in enumerate(getattr(trained_model, name)):
            kinds = {name: "self_attention"} | (
                {} if memory is None else {"cross": "cross_attention"}
            )
            for j, (kind, part) in enumerate(kinds.items()):
                keys = memory if kind == "cross" else x
                arrays, update = attend(getattr(layer, part), x, keys, kind == "decoder")
                for field, array in zip(
                    ("weights", "queries", "keys", "values"), arrays, strict=True
                ):
                    close(getattr(explanation.attention[kind], field)[i], array)
                x = add_norm(getattr(layer, f"{part}_norm"), x, update)
                close(stack.updates[i, j], update)
                close(stack.states[i, j], x)
            update = dense(layer.feed_forward.outer, dense(layer.feed_forward.inner, x).clip(min=0))
            x = add_norm(layer.feed_forward_norm, x, update)
            close(stack.updates[i, -1], update)
            close(stack.states[i, -1], x)
        memory = x


def test_no_weight_falls_on_a_later_position(explanation):
    decoder = explanation.attention["decoder"]
    assert len(decoder.mask) > 5
    assert not np.triu(decoder.weights, k=1).any()
    assert (decoder.mask == np.tri(len(decoder.mask))).all()
    assert explanation.attention["encoder"].mask.all() and explanation.attention["cross"].mask.all()


class Backwards(Attention):
    def attention_weights(self, queries, keys, mask):
        return super().attention_weights(-queries, keys, mask)


def test_a_custom_attention_shows_as_it_is():
    trace = record(small(attention=Backwards, d_k=3, d_v=5, norm="pre"), SOURCE, TARGET)
    cross = trace.attention["cross"]
    close(cross.weights, softmax(-cross.queries @ cross.keys.swapaxes(2, 3) / np.sqrt(3)))
    assert cross.values.shape == (1, 2, len(SOURCE), 5)
    close(trace.encoder.states[0, 0], trace.encoder.inputs + trace.encoder.updates[0, 0])


def test_with_pre_norm_what_each_sub_layer_reads_is_recorded():
    model = small(norm="pre")
    stack = record(model, SOURCE, TARGET).decoder
    for index, x in enumerate([stack.inputs, *stack.states[0, :-1]]):
        close(stack.normalised[0, index], add_norm(model.decoder[0].feed_forward_norm, x, 0))
    assert record(small(), SOURCE, TARGET).decoder.normalised is None


def test_an_attention_that_has_no_weights_is_refused():
    class Silent(Attention):
        def call(self, query, value, **kwargs):
            return query

    with pytest.raises(UserError, match="Silent does not call `attention_weights`"):
        record(small(attention=Silent), SOURCE, TARGET)


def test_the_hooks_are_gone_afterwards_even_from_a_failed_run():
    model = small(positions="none")
    assert not record(model, SOURCE, TARGET).encoder.positions.any()
    with pytest.raises(tf.errors.InvalidArgumentError):
        record(model, [99], TARGET)
    parts = [part for layer in model.layers for part in (layer, *vars(layer).values())]
    layers = [part for part in parts if isinstance(part, keras.Layer)]
    assert sum(isinstance(layer, Attention) for layer in layers) == 3
    for layer in layers:
        assert not {"call", "attention_weights", "keys_and_values"} & vars(layer).keys()
