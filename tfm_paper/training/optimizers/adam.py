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
        learning_rate: tf.Tensor,
        t: tf.Tensor,
        counts: tf.Tensor,
    ) -> None:
        """Makes the `t`-th update. Unless it `counts`, the moments stay as they are."""
        shared = {"beta1": tf.where(counts, BETA_1, 1.0), "beta2": tf.where(counts, BETA_2, 1.0)}
        shared |= {"lr": learning_rate, "beta1_power": BETA_1**t, "beta2_power": BETA_2**t}
        # The op adds its epsilon before it corrects v's bias, and Adam as published does so after.
        shared["epsilon"] = EPSILON * tf.sqrt(1 - BETA_2**t)
        for name, weight in self._weights.items():
            m, v = self.variables[f"m/{name}"], self.variables[f"v/{name}"]
            tf.raw_ops.ResourceApplyAdam(
                var=weight.handle, m=m.handle, v=v.handle, grad=gradients[name], **shared
            )
