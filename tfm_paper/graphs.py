"""Functions that one command traces, and that later ones only load.

A graph is stored without weights. It names its variables, and gets them when it is loaded.
"""

import gc
import json
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from tfm_paper import cache
from tfm_paper.config import Config

Variables = Mapping[str, Any]  # TensorFlow's or Keras's.
# Returns a concrete function, and the variables that it reads. It may capture nothing else.
Trace = Callable[[], tuple[Any, Variables]]

_SHAPE_NO_GRAPH = ("model_dir", "train_steps", "max_minutes")  # And change from call to call.


class Loaded(NamedTuple):
    function: Callable[..., list[tf.Tensor]]  # Its inputs and its outputs are flattened.
    tracing_seconds: float  # In the command that traced it.


def can_keep(config: Config) -> bool:
    """Not with a user's class, whose code we cannot watch, nor where this has never been run."""
    accelerators = any(map(tf.config.list_physical_devices, ("GPU", "TPU")))
    plain = not config.has_own_layers and config.strategy in ("auto", "mirrored")
    return cache.is_on() and plain and not accelerators


def load(key: object, config: Config, trace: Trace, variables: Variables) -> Loaded:
    """Returns the function of `trace`, over `variables`. `key` holds all else that shapes it.

    A first command runs the stored form too, so that it computes exactly what later ones do.
    """
    settings = Config.of(config) | dict.fromkeys(_SHAPE_NO_GRAPH)
    shapes = sorted((name, tuple(variable.shape)) for name, variable in variables.items())
    whole_key = key, settings, shapes, tf.__version__, tf.__git_version__

    def make() -> bytes:
        content = _stored(trace)
        gc.collect()  # A model that was built to be traced holds its weights in cycles.
        return content

    content = cache.kept(whole_key, make)
    header, _, serialized = content.partition(b"\n")
    about, graph = json.loads(header), tf.compat.v1.GraphDef.FromString(serialized)
    _rename_functions(graph, suffix=f"_{uuid.uuid4().hex}")
    nodes = {f"{node.name}:0": node for node in graph.node}

    def call(*inputs: tf.Tensor) -> list[tf.Tensor]:
        given = dict(zip(about["inputs"], inputs, strict=True))
        for handle, name in about["variables"].items():
            given[handle] = tf.compat.v1.get_default_graph().capture(variables[name].handle)
        return tf.import_graph_def(graph, given, about["outputs"])

    attributes = (nodes[name].attr for name in about["inputs"])
    specs = [tf.TensorSpec(own["shape"].shape, own["dtype"].type) for own in attributes]
    return Loaded(tf.compat.v1.wrap_function(call, specs), about["seconds"])


def quick_to_start(function: Any) -> Callable[..., list[tf.Tensor]]:
    """Returns a concrete function, flattened, whose first call on a CPU has less to optimise.

    The graph optimiser's second round changes next to nothing here, and its passes for layout and
    memory are meant for GPUs.
    """
    options = tf.compat.v1.ConfigProto(allow_soft_placement=True)
    passes = options.graph_options.rewrite_options
    passes.meta_optimizer_iterations = passes.ONE
    passes.layout_optimizer, passes.memory_optimization = passes.OFF, passes.NO_MEM_OPT
    serialized, dtypes = options.SerializeToString(), [x.dtype for x in function.outputs]
    return lambda *inputs: tf.raw_ops.StatefulPartitionedCall(
        args=[*inputs, *function.captured_inputs], Tout=dtypes, f=function, config_proto=serialized
    )


def _stored(trace: Trace) -> bytes:
    """Returns a line of JSON, and a graph with a single call. Loading has Python visit no more."""
    started = time.monotonic()
    function, variables = trace()
    seconds, (specs, _) = time.monotonic() - started, function.structured_input_signature
    call = tf.function(lambda *inputs: function(*inputs), autograph=False)
    graph = call.get_concrete_function(*specs).graph
    names = {id(variable.handle): name for name, variable in variables.items()}
    about = {
        "inputs": [tensor.name for tensor in graph.inputs[: len(tf.nest.flatten(specs))]],
        "variables": {inside.name: names[id(outside)] for outside, inside in graph.captures},
        "outputs": [tensor.name for tensor in graph.outputs],
        "seconds": seconds,
    }
    serialized = graph.as_graph_def(add_shapes=True).SerializeToString()
    return json.dumps(about).encode() + b"\n" + serialized


def _rename_functions(graph: tf.compat.v1.GraphDef, suffix: str) -> None:
    """Names such as `while_body_123` are unique only in the process that gave them."""
    functions = graph.library.function
    for function in functions:
        function.signature.name += suffix
    for nodes in (graph.node, *(function.node_def for function in functions)):
        for node in nodes:
            if node.op.endswith(("PartitionedCall", "While", "If", "Case")):
                for value in node.attr.values():
                    for called in [value.func] if value.HasField("func") else value.list.func:
                        called.name += suffix
