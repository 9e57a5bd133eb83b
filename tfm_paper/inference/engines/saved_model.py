"""An exported SavedModel as an engine. It runs none of this package's model code."""

from collections.abc import Sequence

import tensorflow as tf
import tensorflow_text  # noqa: F401  (It registers the tokenizer's ops.)

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding


class SavedModelEngine:
    def __init__(self, path: str, d_model: int) -> None:
        tune_for_decoding(d_model)
        self._model = tf.saved_model.load(path)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        signature = self._model.signatures["n_best" if n_best > 1 else "serving_default"]

        def translate(text: tf.Tensor) -> list[tf.Tensor]:
            outputs = signature(text=text)
            both = outputs["translation"], outputs["score"]
            return [tf.reshape(x, [len(text), -1])[:, :n_best] for x in both]

        return in_threads(translate, texts)
