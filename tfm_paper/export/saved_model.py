"""The SavedModel: text in, text out, with nothing that stock TensorFlow Serving lacks."""

import os
import uuid

import tensorflow as tf

from tfm_paper.export import warm_up
from tfm_paper.inference.engines import Budget
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.runs import model_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import ASSETS, SAVED_MODEL_PARTS, VOCABULARY, numbered_versions


def export_saved_model(run: TrainedRun, output: str = "") -> str:
    """Writes the next version in `output`, or in the run's `export`. Returns its path."""
    graph = TranslationGraph([run.load_model()], run.tokenizer, run.config)
    run.let_go_of_weights()  # Saving takes the most memory.
    return export_graph(graph, run, output, writer=uuid.uuid4().hex)


def export_graph(graph: TranslationGraph, run: TrainedRun, output: str = "", *, writer: str) -> str:
    """`writer` keeps the drafts of several processes apart."""
    text, beam_size = tf.TensorSpec([None], tf.string, name="text"), graph.config.beam_size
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
    files.check_native(folder)
    draft = files.draft_of(os.path.join(folder, writer))  # Servers heed only numbers.
    with files.draft_folder(draft), files.tensorflow_writing():
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, draft, signatures, options)
        model_card.write_card(run, os.path.join(draft, ASSETS))
        files.write(os.path.join(draft, ASSETS, VOCABULARY), run.tokenizer.serialized)
        warm_up.write_requests(os.path.join(draft, ASSETS), signatures)
        path = os.path.join(folder, str(max(numbered_versions(folder), default=0) + 1))
        files.rename(draft, path, last=SAVED_MODEL_PARTS[0])  # Servers load once that is there.
    return path
