"""Inspects a SavedModel without running it, and rejects one that could touch files or run code.

A SavedModel is a program, and TensorFlow has ops that write files, open connections and call
Python. Such ops are refused, with one exception: every SavedModel has two functions that save and
restore its variables. Their file ops are allowed only where `tf.saved_model.save` puts them:

    saver_filename ──> the save node ─────> the save function, with SaveV2
                   └─> the restore node ──> the restore function, with RestoreV2

Nothing else in the graph may use these two nodes or call these two functions. Loading then only
reads the SavedModel's own variables file, and the save node never runs.
"""

import os
from collections.abc import Iterable, Iterator

from tensorflow.core.framework.attr_value_pb2 import AttrValue
from tensorflow.core.framework.function_pb2 import FunctionDef
from tensorflow.core.framework.node_def_pb2 import NodeDef
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from tfm_paper.runs.trust import UntrustedCode
from tfm_paper.serving.safe_ops import SAFE_OPS
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import SAVED_MODEL_PARTS
from tfm_paper.text.characters import truncate

_SAVE_OPS = frozenset({"SaveV2", "MergeV2Checkpoints", "ShardedFilename"})
_RESTORE_OPS = frozenset({"RestoreV2"})


def check_saved_model(path: str) -> None:
    """Raises `UntrustedCode` if a SavedModel's graph could reach files, the network or Python."""
    saved_model = SavedModel.FromString(files.read(os.path.join(path, SAVED_MODEL_PARTS[0])))
    for meta_graph in saved_model.meta_graphs:
        if violation := next(_violations(meta_graph), None):
            raise UntrustedCode(
                f"{path} is refused, since {violation}. Such a graph could read or write your "
                "files. Export the run again or, if you trust whoever made it, pass --trust_code."
            )


def _violations(meta_graph: MetaGraphDef) -> Iterator[str]:
    """Yields a description of each thing that makes a SavedModel's graph unsafe to load."""
    graph = meta_graph.graph_def
    saver = meta_graph.saver_def
    save_node = _node_name(saver.save_tensor_name)
    restore_node = _node_name(saver.restore_op_name)
    if save_node == restore_node:
        yield "it lacks the usual nodes that save and restore its variables"
    if {save_node, restore_node} & set(map(_node_name, _references(meta_graph))):
        yield "a signature or an initialiser leads to the saving or restoring of its variables"

    # Each of the two nodes calls one function, and only that function may use the extra ops.
    saver_ops = {save_node: _SAVE_OPS, restore_node: _RESTORE_OPS}
    extra_ops: dict[str, frozenset[str]] = {}
    other_nodes = []
    for node in graph.node:
        if node.name in saver_ops and _is_called_on_the_filename(node, saver.filename_tensor_name):
            name = node.attr["f"].func.name
            if name in extra_ops:
                yield "one function both saves and restores its variables"
            extra_ops[name] = saver_ops[node.name]
        else:
            other_nodes.append(node)

    functions = {function.signature.name for function in graph.library.function}
    if not extra_ops.keys() <= functions:
        yield "it lacks the usual functions that save and restore its variables"
    callable_functions = functions - extra_ops.keys()
    yield from _node_violations(other_nodes, SAFE_OPS, callable_functions)
    for function in graph.library.function:
        allowed = SAFE_OPS | extra_ops.get(function.signature.name, frozenset())
        yield from _node_violations(function.node_def, allowed, callable_functions)
        yield from _function_violations(function)


def _node_violations(
    nodes: Iterable[NodeDef], allowed: frozenset[str], callable_functions: set[str]
) -> Iterator[str]:
    """Yields a description of each graph node that uses a forbidden op or function."""
    for node in nodes:
        if node.op not in allowed:
            yield f"it holds the op {truncate(node.op)}, which a translator does not need there"
        for name in _functions_in(node.attr.values()):
            if name not in callable_functions:
                yield f"its node {truncate(node.name)} calls {truncate(name)}"


def _function_violations(function: FunctionDef) -> Iterator[str]:
    """Yields the reasons, if any, why a function in a SavedModel's graph is unsafe to load.

    It is unsafe if it reads any file but the SavedModel's variables. It is also unsafe if it
    declares `api_implements`, since TensorFlow's optimizer may then call it in place of a function
    that we have checked.
    """
    name = truncate(function.signature.name)
    # TensorFlow's optimizer may replace a call to such a function by a call to any other one.
    if "api_implements" in function.attr:
        yield f"its function {name} can stand in for another"
    filename = [argument.name for argument in function.signature.input_arg[:1]]
    for node in function.node_def:
        if node.op in _RESTORE_OPS and node.input[:1] != filename:
            yield f"its function {name} restores from another file than its own variables"


def _is_called_on_the_filename(node: NodeDef, filename: str) -> bool:
    """Whether a graph node calls exactly one function, with the tensor `filename` as first input.

    TensorFlow's loader sets that tensor to the path of the SavedModel's variables file. A node that
    passes this check therefore cannot point its function at a different file.
    """
    return (
        node.op == "StatefulPartitionedCall"
        and [_tensor_name(name) for name in node.input[:1]] == [_tensor_name(filename)]
        and "f" in node.attr
        and len(list(_functions_in(node.attr.values()))) == 1
    )


def _references(meta_graph: MetaGraphDef) -> Iterator[str]:
    """Yields the name of every node or tensor that something else in a SavedModel refers to.

    These are the inputs of the graph's nodes, the outputs of its signatures, and the nodes in its
    collections, which include the initialisers that run when the model is loaded.
    """
    for node in meta_graph.graph_def.node:
        yield from node.input
    for signature in meta_graph.signature_def.values():
        yield from (tensor.name for tensor in signature.outputs.values())
    for collection in meta_graph.collection_def.values():
        yield from collection.node_list.value


def _functions_in(attributes: Iterable[AttrValue]) -> Iterator[str]:
    """Yields the names of the functions that a graph node refers to, such as a loop's body."""
    for attribute in attributes:
        functions = [attribute.func] if attribute.HasField("func") else attribute.list.func
        for function in functions:
            yield function.name
            yield from _functions_in(function.attr.values())


def _node_name(reference: str) -> str:
    """Returns the name of the graph node in a reference: `call` for both `call:1` and `^call`."""
    return reference.lstrip("^").partition(":")[0]


def _tensor_name(reference: str) -> str:
    """Drops `:0` from a tensor's name, since `call:0` and `call` mean the same output."""
    return reference.removesuffix(":0")
