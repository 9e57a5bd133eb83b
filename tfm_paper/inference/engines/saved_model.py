"""An exported SavedModel as an engine. It runs none of this package's model code."""

import glob
import os
import tempfile
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import ASSETS, VOCABULARY
from tfm_paper.text import tensorflow_ops  # noqa: F401  (The graph needs those ops.)
from tfm_paper.text.tokenizer import Tokenizer

_IN_THE_CALLERS_THREAD = -1


class SavedModelEngine:
    """Several threads may call it at once, and the operating system shares the cores among them.

    That takes a session, as in TensorFlow Serving. Functions all run in one pool of threads, where
    a long search keeps its thread to its end, and others wait.
    """

    def __init__(self, path: str, d_model: int, stop_loops: bool = True) -> None:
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
                os.symlink(os.path.abspath(path), path := os.path.join(folder, "model"))
            model = tf.compat.v1.saved_model.load(self._session, [tf.saved_model.SERVING], path)
        self._signatures = model.signature_def
        # An older export has no other search than the plain one.
        self._plain = not stop_loops and "plain_search" in self._signatures
        if files.exists(os.path.join(assets, VOCABULARY)):
            self.tokenizer = Tokenizer.load(assets)
        else:  # Format 1 has it only in the graph.
            (op,) = (node for node in model.graph_def.node if node.op == "SentencepieceOp")
            self.tokenizer = Tokenizer(op.attr["model"].s)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        name = "plain_search" if self._plain else "n_best" if n_best > 1 else "serving_default"
        signature = self._signatures[name]
        outputs = [signature.outputs[name].name for name in ("translation", "score")]

        def translate(text: np.ndarray) -> list[np.ndarray]:
            both = self._session.run(outputs, {signature.inputs["text"].name: text})
            return [x[:, :n_best] if x.ndim == 2 else x[:, None] for x in both]

        return in_threads(translate, texts)
