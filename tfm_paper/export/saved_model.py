"""Exports a SavedModel that takes text and returns its translation, for TensorFlow Serving.

It uses only ops that TensorFlow Serving has built in.
"""

import os

import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfm_paper.export import signatures, warm_up
from tfm_paper.inference.engines.saved_model import LINES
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
    private = signatures.for_serve(graph, run)
    public = signatures.for_clients(private[LINES], graph.config.beam_size)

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
        tf.saved_model.save(module, unnumbered, public | private, options)
        _hide_signatures(os.path.join(unnumbered, SAVED_MODEL_PARTS[0]), set(private))
        assets = os.path.join(unnumbered, ASSETS)
        model_card.write_card(run, assets)
        files.write(os.path.join(assets, VOCABULARY), run.tokenizer.serialized)
        warm_up.write_requests(assets, public)
        # The number is chosen last, since another process may have exported meanwhile.
        version = str(max(numbered_versions(folder), default=0) + 1)
        files.rename(unnumbered, os.path.join(draft, version))
    return os.path.join(folder, version)


def _hide_signatures(graph_file: str, names: set[str]) -> None:
    """Takes some signatures off the list that `tf.saved_model.load` gives its callers.

    Every signature on that list takes a text and returns its translation, and programs rely on it.
    A session, which `serve` uses, can still run the hidden ones.
    """
    saved_model = SavedModel.FromString(files.read(graph_file))
    objects = saved_model.meta_graphs[0].object_graph_def.nodes
    (listed,) = (objects[c.node_id] for c in objects[0].children if c.local_name == "signatures")
    for child in [child for child in listed.children if child.local_name in names]:
        listed.children.remove(child)
    files.write(graph_file, saved_model.SerializeToString())
