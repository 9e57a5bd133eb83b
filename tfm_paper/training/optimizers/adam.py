"""Adam with the paper's constants (section 5.3), as one fused op for each weight."""

from collections.abc import Mapping

import keras
import tensorflow as tf

BETA_1, BETA_2, EPSILON = 0.9, 0.98, 1e-9


class Adam:
    def __init__(self, weights: Mapping[str, keras.Variable]) -> None:
        self._weights = weights
        self.variables = {
            f"{moment}/{name}": tf.Variable(tf.zeros(weight.shape), trainable=False)
            for moment in ("m", "v")
            for name, weight in weights.items()
        }

    def update(
        self,
        gradients: Mapping[str, tf.Tensor],
        rates: Mapping[str, tf.Tensor],
        t: tf.Tensor,
        is_applied: tf.Tensor,
    ) -> None:
        """Applies Adam's update number `t`, counted from 1, to the weights.

        To skip an update, pass learning rates of 0 and a false `is_applied`. The latter keeps
        Adam's moving averages of the gradient and its square unchanged.
        """
        shared = {
            "beta1": tf.where(is_applied, BETA_1, 1.0),
            "beta2": tf.where(is_applied, BETA_2, 1.0),
            "beta1_power": BETA_1**t,
            "beta2_power": BETA_2**t,
            # The op adds ε before it corrects v's bias, and Adam as published adds it after.
            "epsilon": EPSILON * tf.sqrt(1 - BETA_2**t),
        }
        for name, weight in self._weights.items():
            if not weight.trainable:
                continue
            m, v = self.variables[f"m/{name}"], self.variables[f"v/{name}"]
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle,
                m=m.handle,
                v=v.handle,
                grad=gradients[name],
                lr=rates[name],
                **shared,
            )
