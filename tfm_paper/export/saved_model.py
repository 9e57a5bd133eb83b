"""Exports a SavedModel that takes text and returns its translation, for TensorFlow Serving.

It uses only ops that TensorFlow Serving has built in.
"""

import os

import tensorflow as tf

from tfm_paper.export import warm_up
from tfm_paper.inference.engines import Budget
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.runs import model_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import ASSETS, SAVED_MODEL_PARTS, VOCABULARY, numbered_versions


def export_saved_model(run: TrainedRun, output: str = "") -> str:
    """Writes a SavedModel as the next numbered folder in `output`, and returns its path.

    Without `output`, it goes into the run's `export` folder.
    """
    graph = TranslationGraph([run.load_model()], run.tokenizer, run.config)
    run.free_weights()  # Saving takes the most memory.
    return export_graph(graph, run, output)


def export_graph(
    graph: TranslationGraph, run: TrainedRun, output: str = "", *, has_lock: bool = False
) -> str:
    """Saves a translation graph as a SavedModel, and returns the path of the new folder.

    The folder is a version number inside `output`, one higher than any that is there already.

    Args:
        has_lock: Whether the caller holds the lock that keeps other processes from writing to the
            run. If so, temporary files that an interrupted export left behind may be deleted.
    """
    text = tf.TensorSpec([None], tf.string, name="text")
    beam_size = graph.config.beam_size
    budget = Budget.of(None, beam_size, on_gpu=False)  # It may be served on any device.

    def search(text: tf.Tensor, n: int, stop_loops: bool) -> dict[str, tf.Tensor]:
        found = graph.translate(text, *tf.nest.map_structure(tf.constant, (n, stop_loops, budget)))
        translations, scores = (tf.ensure_shape(x, [None, n]) for x in found)
        return {"translation": translations, "score": scores}

    @tf.function(input_signature=[text], autograph=False)
    def best(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return {name: x[:, 0] for name, x in search(text, 1, graph.config.stop_loops).items()}

    @tf.function(input_signature=[text], autograph=False)
    def n_best(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return search(text, beam_size, graph.config.stop_loops)

    @tf.function(input_signature=[text], autograph=False)
    def plain_search(text: tf.Tensor) -> dict[str, tf.Tensor]:
        return search(text, beam_size, stop_loops=False)

    signatures = {"serving_default": best, "n_best": n_best, "plain_search": plain_search}

    # Plain variables, without their layers: the weights are then stored once, and Keras is not
    # needed to load them.
    module = tf.Module()
    module.weights = [weight.value for model in graph.models for weight in model.weights]
    module.tokenizer = graph.tokenizer

    folder = os.path.expanduser(output) or run.folder.export
    files.check_utf8_name(folder)
    # Servers load a version once its graph is there, so that file arrives last.
    with (
        files.atomic_writes(folder, last=SAVED_MODEL_PARTS[0], shared=not has_lock) as draft,
        files.tensorflow_errors_as_os_errors(),
    ):
        unnumbered = os.path.join(draft, "model")
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, unnumbered, signatures, options)
        assets = os.path.join(unnumbered, ASSETS)
        model_card.write_card(run, assets)
        files.write(os.path.join(assets, VOCABULARY), run.tokenizer.serialized)
        warm_up.write_requests(assets, signatures)
        # The number is chosen last, since another process may have exported meanwhile.
        version = str(max(numbered_versions(folder), default=0) + 1)
        files.rename(unnumbered, os.path.join(draft, version))
    return os.path.join(folder, version)
