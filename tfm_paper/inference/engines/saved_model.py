"""Translates with an exported SavedModel, without running any of this package's model code."""

import glob
import logging
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfm_paper.inference.aligner import Aligner, in_padded_batches
from tfm_paper.inference.alignment import Align, align_by_position
from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.engines.threads import in_threads, tune_for_decoding
from tfm_paper.storage import migration
from tfm_paper.storage.run_dir import ASSETS
from tfm_paper.text import tensorflow_ops  # noqa: F401  (The graph needs those ops.)
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

# The entry points that a SavedModel has for this package alone, beside its signatures for clients.
LINES, SENTENCES, ATTENTION = "__lines", "__sentences", "__attention"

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
        self._path = path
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
        """Translates any texts, as a client of TensorFlow Serving would have them translated."""
        if LINES in self._signatures:
            return self._translate(LINES, texts, n_best)
        if self._plain_search:
            return self._translate("plain_search", texts, n_best)
        return self._translate("n_best" if n_best > 1 else "serving_default", texts, n_best)

    def translate_sentences(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        """Runs the search alone, which splits no text and hides no markup."""
        if SENTENCES not in self._signatures:  # Then no signature does any more than that.
            return self(texts, n_best)
        return self._translate(SENTENCES, texts, n_best)

    def aligner(self, max_length: int, recase: bool) -> Align:
        """Returns a function that aligns sentence pairs, given two of the run's settings."""
        if ATTENTION not in self._signatures:
            log.warning(
                "%s cannot align words, so tags are placed by position. Export its run again.",
                self._path,
            )
            return align_by_position

        def attend(source: np.ndarray, target: np.ndarray) -> np.ndarray:
            return self._run(ATTENTION, {"source": source, "target": target})["attention"]

        return Aligner(in_padded_batches(attend), self.tokenizer, max_length, recase)

    def _translate(
        self, signature: str, texts: Sequence[str], n_best: int
    ) -> list[list[Hypothesis]]:
        options = {"n_best": n_best, "plain_search": self._plain_search}

        def translate(text: np.ndarray) -> list[np.ndarray]:
            outputs = self._run(signature, {"text": text, **options})
            both = outputs["translation"], outputs["score"]
            return [x[:, :n_best] if x.ndim == 2 else x[:, None] for x in both]

        return in_threads(translate, texts)

    def _run(self, name: str, inputs: dict[str, Any]) -> dict[str, np.ndarray]:
        """Runs a signature on those of `inputs` that it takes."""
        signature = self._signatures[name]
        fetches = {output: tensor.name for output, tensor in signature.outputs.items()}
        feeds = {tensor.name: inputs[input_] for input_, tensor in signature.inputs.items()}
        return self._session.run(fetches, feeds)
