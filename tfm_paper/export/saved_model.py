"""The SavedModel: text in, text out, with nothing that stock TensorFlow Serving lacks."""

import os
import uuid

import tensorflow as tf

from tfm_paper import storage
from tfm_paper.config import Config
from tfm_paper.export import card
from tfm_paper.inference.graph import TranslationGraph
from tfm_paper.inference.loading import load_graph
from tfm_paper.run_dir import RunDir, numbered_versions


def export_saved_model(config: Config, output: str = "") -> str:
    """Writes the next version in `output`, or in the run's `export`. Returns its path."""
    return export_graph(load_graph([config]), config, output, writer=uuid.uuid4().hex)


def export_graph(graph: TranslationGraph, config: Config, output: str = "", *, writer: str) -> str:
    """`writer` keeps the drafts of several processes apart."""
    text = tf.TensorSpec([None], tf.string, name="text")

    @tf.function(input_signature=[text], autograph=False)
    def best(text: tf.Tensor) -> dict[str, tf.Tensor]:
        translations, scores = graph.translate(text, tf.constant(1))
        return {"translation": translations[:, 0], "score": scores[:, 0]}

    @tf.function(input_signature=[text], autograph=False)
    def n_best(text: tf.Tensor) -> dict[str, tf.Tensor]:
        translations, scores = graph.translate(text, tf.constant(config.beam_size))
        outputs = {"translation": translations, "score": scores}
        return {name: tf.ensure_shape(x, [None, config.beam_size]) for name, x in outputs.items()}

    # Plain variables, without their layers: the weights are then stored once, and Keras is not
    # needed to load them.
    module = tf.Module()
    module.weights = [weight.value for model in graph.models for weight in model.weights]
    module.tokenizer = graph.tokenizer

    folder = os.path.expanduser(output) or RunDir(config.model_dir).export
    draft = os.path.join(folder, f".draft-{writer}")  # Servers heed only numbers.
    try:
        storage.remove(draft)  # What a killed process left.
        storage.make_dirs(draft)
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, draft, {"serving_default": best, "n_best": n_best}, options)
        card.write_card(config, os.path.join(draft, card.ASSETS))
        path = os.path.join(folder, str(max(numbered_versions(folder), default=0) + 1))
        storage.rename(draft, path)
    except tf.errors.ResourceExhaustedError as error:
        raise OSError(f"Could not write an export in {folder}: {error.message}") from error
    finally:
        storage.remove(draft)
    return path
