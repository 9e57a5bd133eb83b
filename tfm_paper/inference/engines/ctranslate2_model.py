"""Converts a run's weights to CTranslate2's model format, with NumPy and without TensorFlow."""

import functools
import importlib
import math
import sys
from typing import Any

import numpy as np

from tfm_paper import cpu
from tfm_paper.config.settings import MAX_DISTANCE, RELATIVE_BUCKETS, ModelConfig
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints
from tfm_paper.storage.arrays import Arrays
from tfm_paper.storage.checkpoints import EMBEDDINGS, OUTPUT_BIAS
from tfm_paper.text.tokenizer import Tokenizer

DIGEST_FILE = "weights.fingerprint"  # In an export: a hash of the weights that it was made from.
RULE_FILE = "alignment.json"  # In an export: the `AlignmentRule` that it was made with.
MODEL_FILE = "model.bin"

_SUPPORTED = (
    "activation",
    "biases",
    "norm",
    "norm_epsilon",
    "norm_kind",
    "output_bias",
    "positions",
)


def obstacles(config: ModelConfig) -> list[str]:
    """Lists the reasons why CTranslate2 cannot run this architecture. Usually the list is empty."""
    return config.unsupported_by(_SUPPORTED)


def write_model(run: TrainedRun, folder: str, int8: bool = False) -> None:
    """Writes the files that `ctranslate2.Translator` loads into a local folder."""
    config, weights, pieces = run.config, run.weights, run.tokenizer.pieces
    specs = _import_specs()
    spec = specs.TransformerSpec.from_config(
        config.depths,
        config.num_heads,
        pre_norm=config.norm == "pre",
        activation=specs.Activation[config.activation.upper()],
        relative_attention_bias=config.positions == "relative",
        rms_norm=config.norm_kind == "rms",
        alignment_layer=run.alignment_rule.layer,
        alignment_heads=config.num_heads,
    )
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token = pieces[Tokenizer.UNK]
    spec.config.eos_token = pieces[Tokenizer.EOS]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[Tokenizer.BOS]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = config.norm_epsilon

    _WeightCopier(config, weights).fill(spec, len(pieces))
    if int8:
        specs.model_spec.visit_spec(spec, _quantize)
    spec.validate()
    spec.optimize()  # Stores the tied matrix once.
    spec.save(folder)


def _import_specs() -> Any:
    """Imports `ctranslate2.specs`, the module that writes CTranslate2's model files.

    That module also imports PyTorch if it is installed, which takes seconds and hundreds of
    megabytes. We do not need PyTorch, so our command-line tools block the import.
    """
    if not cpu.is_claimed() or "torch" in sys.modules:
        return importlib.import_module("ctranslate2.specs")
    sys.modules["torch"] = None  # type: ignore[assignment]  # Makes `import torch` fail.
    try:
        return importlib.import_module("ctranslate2.specs")
    finally:
        del sys.modules["torch"]


class _WeightCopier:
    """Copies our weights into CTranslate2's description of a model, checking each one's shape."""

    def __init__(self, config: ModelConfig, weights: Arrays) -> None:
        self._config = config
        self._weights = weights
        self._expected: dict[str, tuple[int, ...]] = {}

    def fill(self, spec: Any, vocabulary_size: int) -> None:
        config = self._config
        embeddings = self._take(EMBEDDINGS, vocabulary_size, config.d_model)
        for tied in (*spec.encoder.embeddings, spec.decoder.embeddings, spec.decoder.projection):
            tied.weight = embeddings
        if config.output_bias:
            spec.decoder.projection.bias = self._take(OUTPUT_BIAS, vocabulary_size)

        for name, stack in (("encoder", spec.encoder), ("decoder", spec.decoder)):
            self._positions(stack, name)
            for i, layer in enumerate(stack.layer):
                self._self_attention(layer.self_attention, f"{name}{i}/self_attention")
                if name == "decoder":
                    self._cross_attention(layer.attention, f"{name}{i}/cross_attention")
                self._feed_forward(layer.ffn, f"{name}{i}/feed_forward")
            if config.norm == "pre":
                self._norm(stack.layer_norm, f"{name}_norm")
        checkpoints.check_shapes(self._expected, self._weights)  # No weight may be left over.

    def _positions(self, stack: Any, name: str) -> None:
        if self._config.positions != "relative":
            stack.position_encodings.encodings = self._position_table
            return
        table = self._take(f"{name}_positions/table", RELATIVE_BUCKETS, self._config.num_heads)
        for layer in stack.layer:
            layer.self_attention.relative_attention_bias = table
            layer.self_attention.relative_attention_max_distance = np.int32(MAX_DISTANCE)

    @functools.cached_property
    def _position_table(self) -> np.ndarray:
        """The table of positional encodings, `[positions, d_model]`, for CTranslate2.

        The table has to be supplied, because CTranslate2's built-in one differs from the paper's.
        """
        config = self._config
        if config.positions == "learned":
            return self._take("positions/table/embeddings", config.max_positions, config.d_model)
        positions = np.arange(config.max_positions + 1)  # One more, for a language tag.
        if config.positions == "none":
            return np.zeros((len(positions), config.d_model), np.float32)
        columns = np.arange(config.d_model)
        angles = positions[:, None] / 10_000 ** (columns // 2 * 2 / config.d_model)
        return np.where(columns % 2 == 0, np.sin(angles), np.cos(angles)).astype(np.float32)

    def _self_attention(self, spec: Any, name: str) -> None:
        self._projections(spec.linear[0], name, "query", "key", "value")
        self._attention_output(spec.linear[1], name)
        self._norm(spec.layer_norm, f"{name}_norm/norm")

    def _cross_attention(self, spec: Any, name: str) -> None:
        self._projections(spec.linear[0], name, "query")
        self._projections(spec.linear[1], name, "key", "value")
        self._attention_output(spec.linear[2], name)
        self._norm(spec.layer_norm, f"{name}_norm/norm")

    def _feed_forward(self, spec: Any, name: str) -> None:
        width, inner = (self._config.d_model,), (self._config.d_ff,)
        self._linear(spec.linear_0, [f"{name}/inner"], width, inner)
        self._linear(spec.linear_1, [f"{name}/outer"], inner, width)
        self._norm(spec.layer_norm, f"{name}_norm/norm")

    def _projections(self, spec: Any, name: str, *parts: str) -> None:
        heads = self._config.num_heads, self._config.key_dim
        self._linear(spec, [f"{name}/{part}" for part in parts], (self._config.d_model,), heads)

    def _attention_output(self, spec: Any, name: str) -> None:
        heads = self._config.num_heads, self._config.value_dim
        self._linear(spec, [f"{name}/attention_output"], heads, (self._config.d_model,))

    def _linear(
        self, spec: Any, layers: list[str], inputs: tuple[int, ...], outputs: tuple[int, ...]
    ) -> None:
        """Copies the weights of one or more dense layers into one CTranslate2 layer, `spec`.

        Layers with the same input, such as attention's query, key and value projections, are
        stacked into a single matrix of the shape `[outputs, inputs]`.
        """
        kernels = [self._take(f"{layer}/kernel", *inputs, *outputs) for layer in layers]
        spec.weight = np.vstack([kernel.reshape(math.prod(inputs), -1).T for kernel in kernels])
        if self._config.biases:
            biases = [self._take(f"{layer}/bias", *outputs) for layer in layers]
            spec.bias = np.concatenate([bias.ravel() for bias in biases])

    def _norm(self, spec: Any, name: str) -> None:
        config = self._config
        spec.gamma = self._take(f"{name}/gamma", config.d_model)
        if config.norm_kind == "rms":
            return
        if config.biases:
            spec.beta = self._take(f"{name}/beta", config.d_model)
        else:  # CTranslate2 takes a norm without a bias for RMSNorm.
            spec.beta = np.zeros_like(spec.gamma)

    def _take(self, name: str, *shape: int) -> np.ndarray:
        self._expected[name] = shape
        saved = {name: self._weights[name]} if name in self._weights else {}
        checkpoints.check_shapes({name: shape}, saved)
        return saved[name].astype(np.float32, copy=False)


def _quantize(layer: Any, path: str, value: Any) -> None:
    """Quantises a layer's weight matrix to int8, scaling each row to the range from -63 to 63.

    Each row's scale is stored in the layer too. CTranslate2's own converter uses the range up to
    127, which can overflow: a processor without the VNNI instructions sums pairs of products in
    only 16 bits.
    """
    if path.endswith("/weight"):
        layer.weight_scale = 63 / np.abs(value).max(axis=1).clip(min=1e-30)
        layer.weight = np.rint(value * layer.weight_scale[:, None]).astype(np.int8)
