"""A SavedModel is a program. `serve` runs only those that can do nothing but compute."""

import shutil
from pathlib import Path

import keras
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow.python.framework import op_def_registry

from tests.promises import freeze
from tfm_paper import Config, Tokenizer, UserError
from tfm_paper.export.saved_model import export_graph
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.model import new_model
from tfm_paper.runs import trust
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.serving.graph_check import check_saved_model
from tfm_paper.serving.safe_ops import SAFE_OPS
from tfm_paper.serving.versions import Watcher, find_exports

FROZEN = Path(__file__).parents[1] / "promises/format_1"
EXPORT = "finished/export/1"


@pytest.fixture(autouse=True)
def thawed(tmp_path, monkeypatch):
    freeze.thaw(FROZEN, tmp_path)
    monkeypatch.chdir(tmp_path)


def change_the_export(change):
    path = Path(EXPORT, "saved_model.pb")
    saved_model = SavedModel.FromString(path.read_bytes())
    change(saved_model.meta_graphs[0])
    path.write_bytes(saved_model.SerializeToString())


def node_of(meta_graph, name):
    return next(node for node in meta_graph.graph_def.node if node.name == name.partition(":")[0])


def function_of(meta_graph, part_of_its_name):
    functions = meta_graph.graph_def.library.function
    return next(function for function in functions if part_of_its_name in function.signature.name)


def initialiser(meta_graph):
    return node_of(meta_graph, "NoOp")


def save_node(meta_graph):
    return node_of(meta_graph, meta_graph.saver_def.save_tensor_name)


def write_a_file_on_loading(meta_graph):
    with tf.Graph().as_default() as graph, tf.name_scope("theirs"):
        write = tf.io.write_file("it_ran", "text")
    meta_graph.graph_def.node.extend(graph.as_graph_def().node)
    initialiser(meta_graph).input.append(f"^{write.name}")


def load():
    return Watcher(find_exports("finished", "tensorflow", 64))


def test_a_graph_that_writes_a_file_runs_only_when_it_is_trusted(monkeypatch):
    change_the_export(write_a_file_on_loading)
    with pytest.raises(UserError, match=r"WriteFile.*--trust_code"):
        load()
    assert not Path("it_ran").exists()

    monkeypatch.setattr(trust, "_trusted", True)
    load()
    assert Path("it_ran").exists()


def test_a_version_that_arrives_later_is_checked_too(caplog):
    watcher = load()
    change_the_export(write_a_file_on_loading)
    shutil.move(EXPORT, "finished/export/2")
    assert not watcher.refresh()
    assert "WriteFile" in caplog.text and not Path("it_ran").exists()


@pytest.mark.parametrize("function", ["signature_wrapper_best", "traced_save", "traced_restore"])
@pytest.mark.parametrize(
    "op",
    [
        *("WriteFile", "ReadFile", "MatchingFiles", "ImmutableConst", "PrintV2", "TextLineDataset"),
        *("DebugIdentityV2", "DataServiceDatasetV4", "RpcCall", "EagerPyFunc", "PyFuncStateless"),
    ],
)
def test_file_network_and_python_ops_are_refused_in_any_function(function, op):
    change_the_export(lambda graph: function_of(graph, function).node_def.add(name="x", op=op))
    with pytest.raises(trust.UntrustedCode, match=op):
        check_saved_model(EXPORT)


def save_in_the_initialiser(graph):
    initialiser(graph).input.append(f"^{save_node(graph).name}")


def save_as_a_signatures_output(graph):
    graph.signature_def["n_best"].outputs["score"].name = graph.saver_def.save_tensor_name


def save_as_the_main_op(graph):
    graph.collection_def["legacy_init_op"].node_list.value.append(save_node(graph).name)


def save_in_place_of_restoring(graph):
    graph.saver_def.restore_op_name = save_node(graph).name


def swap_saving_and_restoring(graph):
    saver = graph.saver_def
    saver.save_tensor_name, saver.restore_op_name = saver.restore_op_name, saver.save_tensor_name


def save_as_the_restore_function(graph):
    restore_node = node_of(graph, graph.saver_def.restore_op_name)
    restore_node.attr["f"].CopyFrom(save_node(graph).attr["f"])


def save_from_a_second_node(graph):
    graph.graph_def.node.add().CopyFrom(save_node(graph))
    graph.graph_def.node[-1].name = "second"


def save_in_a_branch(graph):
    case = function_of(graph, "signature_wrapper_best").node_def.add(name="x", op="Case")
    case.attr["branches"].list.func.add(name=function_of(graph, "traced_save").signature.name)


def save_by_the_functions_name_as_an_op(graph):
    graph.graph_def.node.add(name="x", op=function_of(graph, "traced_save").signature.name)


def save_as_another_functions_implementation(graph):
    for name in ("traced_save", "initializer"):
        function_of(graph, name).attr["api_implements"].s = b"same"


def save_inside_the_restore_function(graph):
    function_of(graph, "traced_restore").node_def.add(name="x", op="SaveV2")


def restore_in_a_signature(graph):
    function_of(graph, "signature_wrapper_best").node_def.add(name="x", op="RestoreV2")


def restore_from_a_constant_path(graph):
    restore = next(n for n in function_of(graph, "traced_restore").node_def if n.op == "RestoreV2")
    restore.input[0] = restore.input[1]


def restore_from_another_argument(graph):
    node_of(graph, graph.saver_def.restore_op_name).input[0] = "n_best_text"


@pytest.mark.parametrize(
    "change",
    [
        save_in_the_initialiser,
        save_as_a_signatures_output,
        save_as_the_main_op,
        save_in_place_of_restoring,
        swap_saving_and_restoring,
        save_as_the_restore_function,
        save_from_a_second_node,
        save_in_a_branch,
        save_by_the_functions_name_as_an_op,
        save_as_another_functions_implementation,
        save_inside_the_restore_function,
        restore_in_a_signature,
        restore_from_a_constant_path,
        restore_from_another_argument,
    ],
)
def test_saving_and_restoring_pass_only_in_their_usual_place(change):
    check_saved_model(EXPORT)
    change_the_export(change)
    with pytest.raises(trust.UntrustedCode):
        check_saved_model(EXPORT)


def test_a_new_export_with_every_setting_that_adds_ops_passes():
    settings = {"recase": True, "positions": "learned", "norm": "pre", "activation": "gelu"}
    settings |= {"output_bias": True, "d_k": 3, "d_v": 5, "num_layers": 1, "d_model": 8}
    config = Config.for_run("stopped", **settings)
    tokenizer = Tokenizer.load("stopped")
    graph = TranslationGraph([new_model(config, tokenizer)], tokenizer, config)
    check_saved_model(export_graph(graph, TrainedRun.open("stopped")))


def test_the_arithmetic_of_a_custom_layer_passes():
    names = ["gelu", "silu", "mish", "elu", "selu", "tanh", "softplus", "leaky_relu"]
    layers = [keras.layers.Activation(name) for name in names]
    layers += [keras.layers.LayerNormalization(), keras.layers.RMSNormalization()]
    layers += [keras.layers.Conv1D(4, 1), keras.layers.EinsumDense("abc,cd->abd", (None, 4))]
    model = keras.Sequential([keras.Input((None, 8)), *layers])
    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    call = tf.function(model, input_signature=[tf.TensorSpec([None, None, 8])], autograph=False)
    tf.saved_model.save(module, "custom", call)
    check_saved_model("custom")


def test_each_safe_op_exists_and_none_takes_a_files_name():
    for name in SAFE_OPS:
        op = op_def_registry.get(name)
        assert op, name
        arguments = " ".join(argument.name for argument in (*op.input_arg, *op.attr))
        assert not {"filename", "prefix", "path", "url"} & set(arguments.replace("_", " ").split())
