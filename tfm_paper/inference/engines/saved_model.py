"""Translates with an exported SavedModel, without running any of this package's model code."""

import glob
import os
import tempfile
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.storage import migration
from tfm_paper.storage.run_dir import ASSETS
from tfm_paper.text import tensorflow_ops  # noqa: F401  (The graph needs those ops.)
from tfm_paper.text.tokenizer import Tokenizer

_IN_THE_CALLERS_THREAD = -1


class SavedModelEngine:
    """Translates with an exported SavedModel. Several threads may call it at the same time.

    It uses a TensorFlow 1 `Session`, as TensorFlow Serving does, so that each beam search runs in
    its caller's thread. With `tf.saved_model.load`, all searches would share one thread pool, and a
    long search would make the others wait.

    Args:
        plain_search: If True, a translation that repeats itself is returned as it is. Otherwise the
            SavedModel may search again with repetition banned.
    """

    def __init__(self, path: str, d_model: int, plain_search: bool = False) -> None:
        tune_for_decoding(d_model)
        assets = os.path.join(path, ASSETS)
        options = tf.compat.v1.ConfigProto(
            inter_op_parallelism_threads=_IN_THE_CALLERS_THREAD,
            intra_op_parallelism_threads=tf.config.threading.get_intra_op_parallelism_threads(),
            allow_soft_placement=True,
        )
        self._session = tf.compat.v1.Session(graph=tf.Graph(), config=options)
        with self._session.graph.as_default(), tempfile.TemporaryDirectory() as folder:
            if glob.escape(path) != path:  # TensorFlow would take `[v2]` for a pattern.
                link = os.path.join(folder, "model")
                os.symlink(os.path.abspath(path), link)
                path = link
            model = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], path)
        self._signatures = model.signature_def
        self._plain_search = plain_search
        self.tokenizer = Tokenizer(migration.saved_model_vocabulary(assets, model.graph_def))

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        if self._plain_search:
            signature = self._signatures["plain_search"]
        else:
            signature = self._signatures["n_best" if n_best > 1 else "serving_default"]
        outputs = [signature.outputs[name].name for name in ("translation", "score")]

        def translate(text: np.ndarray) -> list[np.ndarray]:
            both = self._session.run(outputs, {signature.inputs["text"].name: text})
            return [x[:, :n_best] if x.ndim == 2 else x[:, None] for x in both]

        return in_threads(translate, texts)
