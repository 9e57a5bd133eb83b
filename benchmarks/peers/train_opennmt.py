"""Training with OpenNMT-tf's own model, loss and update."""

import tensorflow as tf

from benchmarks.peers import training
from benchmarks.peers.opennmt_model import build_model
from tfm_paper.config import Config


def build_step(config: Config) -> training.Step:
    model = build_model(
        config,
        label_smoothing=config.label_smoothing,
        average_loss_in_time=True,
        optimizer="Adam",
        learning_rate=training.LEARNING_RATE,
        optimizer_params={
            "beta_1": training.BETA_1,
            "beta_2": training.BETA_2,
            "epsilon": training.EPSILON,
        },
    )
    optimizer = model.get_optimizer()
    # A function that creates variables is traced twice.
    model.create_variables(optimizer)

    # Its trainer would also pass the gradients through accumulators, which one batch does not need.
    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)] * 3)
    def step(source: tf.Tensor, shifted: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        features = {"ids": source, "length": _lengths(source)}
        labels = {"ids": shifted, "ids_out": target, "length": _lengths(target)}
        return model.train(features, labels, optimizer)

    return lambda *batch: float(step(*batch))


def _lengths(ids: tf.Tensor) -> tf.Tensor:
    return tf.math.count_nonzero(ids, axis=1, dtype=tf.int32)


if __name__ == "__main__":
    training.train(build_step)
