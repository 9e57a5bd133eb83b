"""Training with keras-nlp's stock layers, in one graph for batches of every shape."""

import keras
import keras_nlp
import tensorflow as tf

from benchmarks.peers import training
from tfm_paper.config import Config
from tfm_paper.text.tokenizer import Tokenizer


def build_model(config: Config, embedding: keras.Layer) -> keras.Model:
    """Returns a model from the source and the shifted target to the decoder's states."""

    def embed(ids: keras.KerasTensor) -> keras.KerasTensor:
        x = embedding(ids) * config.d_model**0.5
        return keras.layers.Dropout(config.dropout)(x + keras_nlp.layers.SinePositionEncoding()(x))

    def finish(x: keras.KerasTensor) -> keras.KerasTensor:
        return keras.layers.LayerNormalization()(x) if config.norm == "pre" else x

    sizes = {
        "intermediate_dim": config.d_ff,
        "num_heads": config.num_heads,
        "dropout": config.dropout,
        "normalize_first": config.norm == "pre",
    }
    source, shifted = (keras.Input([None], dtype="int32") for _ in range(2))
    real = keras.ops.not_equal(source, Tokenizer.PAD)
    memory, states = embed(source), embed(shifted)
    for _ in range(config.num_layers):
        memory = keras_nlp.layers.TransformerEncoder(**sizes)(memory, padding_mask=real)
    memory = finish(memory)
    for _ in range(config.num_layers):
        decoder = keras_nlp.layers.TransformerDecoder(**sizes)
        states = decoder(states, memory, encoder_padding_mask=real)
    model = keras.Model([source, shifted], finish(states))

    # The paper has no dropout inside attention, and these layers have no argument that says so.
    for layer in model._flatten_layers():
        if isinstance(layer, keras.layers.MultiHeadAttention):
            layer._dropout = 0.0
    return model


def build_step(config: Config) -> training.Step:
    embedding = keras_nlp.layers.ReversibleEmbedding(config.vocab_size, config.d_model)
    model = build_model(config, embedding)
    optimizer = keras.optimizers.Adam(
        training.LEARNING_RATE, training.BETA_1, training.BETA_2, training.EPSILON
    )
    optimizer.build(model.trainable_variables)
    spread = config.label_smoothing / config.vocab_size

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 3)
    def step(source: tf.Tensor, shifted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        real = tf.where(target != Tokenizer.PAD)
        labels = tf.one_hot(
            tf.gather_nd(target, real),
            config.vocab_size,
            on_value=1 - config.label_smoothing + spread,
            off_value=spread,
        )
        with tf.GradientTape() as tape:
            states = model([source, shifted], training=True)
            logits = embedding(tf.gather_nd(states, real), reverse=True)
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels, logits))
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    return lambda *batch: float(step(*batch))


if __name__ == "__main__":
    training.train(build_step)
