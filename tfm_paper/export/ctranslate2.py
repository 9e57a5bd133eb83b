"""Writes a run's model for CTranslate2, an inference engine that needs no TensorFlow."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from tfm_paper.errors import require_extra
from tfm_paper.export import other_programs
from tfm_paper.inference.engines.ctranslate2 import FINGERPRINT_FILE, weights_fingerprint
from tfm_paper.runs.model_card import write_card
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.model import Transformer

_HANDLED = (*other_programs.SIZES, "activation", "norm", "norm_epsilon", "output_bias", "positions")


def export_ctranslate2(run: TrainedRun, output: str = "", quantization: str = "float32") -> str:
    """Writes the model, its vocabulary and its card to a folder, and returns the folder.

    An earlier export in that folder is replaced once the new one is whole.
    """
    require_extra("ctranslate2", "ctranslate2")
    other_programs.check_expressible(run.config, "CTranslate2", _HANDLED)
    folder = other_programs.output_folder(output, run.folder.ctranslate2, FINGERPRINT_FILE)

    fingerprint = weights_fingerprint(run.folder)
    spec = _spec(run.load_model(), run.tokenizer.pieces)
    if quantization == "int8":
        _quantize(spec)
    spec.validate()
    spec.optimize()  # Stores the tied matrix once.
    with other_programs.replacing(folder, "model.bin") as draft:
        spec.save(draft)
        files.write(RunDir(draft).vocabulary, run.tokenizer.serialized)
        files.write(os.path.join(draft, FINGERPRINT_FILE), fingerprint.encode())
        write_card(run, draft, scored=quantization != "int8")
    return folder


def _spec(model: "Transformer", pieces: list[str]) -> Any:
    """Returns CTranslate2's description of `model`, with its weights."""
    from ctranslate2.specs import Activation, TransformerSpec

    config = model.config
    spec = TransformerSpec.from_config(
        config.depths,
        config.num_heads,
        pre_norm=config.norm == "pre",
        activation=Activation[config.activation.upper()],
    )
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[Tokenizer.UNK], pieces[Tokenizer.EOS]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[Tokenizer.BOS]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = config.norm_epsilon

    for tied in (*spec.encoder.embeddings, spec.decoder.embeddings):
        tied.weight = model.embedding.embeddings.numpy()
    output = model.embedding.output_layer()
    spec.decoder.projection.weight = output.matrix.numpy()
    if output.bias is not None:
        spec.decoder.projection.bias = output.bias.numpy()
    # Its own table has all the sines before all the cosines, and other frequencies.
    zeros = np.zeros((1, config.max_positions, config.d_model), np.float32)
    positions = np.array(zeros if config.positions == "none" else model.positions(zeros))[0]

    for stack, layers, last_norm in (
        (spec.encoder, model.encoder, model.encoder_norm),
        (spec.decoder, model.decoder, model.decoder_norm),
    ):
        stack.position_encodings.encodings = positions
        for theirs, ours in zip(stack.layer, layers, strict=True):
            _set_layer(theirs, ours)
        if last_norm:
            _set_norm(stack.layer_norm, last_norm)
    return spec


def _set_layer(spec: Any, layer: Any) -> None:
    """Fills in an encoder or decoder layer. Projections of the same input are stored as one."""
    own = layer.self_attention
    _set_linear(spec.self_attention.linear[0], own.query_dense, own.key_dense, own.value_dense)
    _set_linear(spec.self_attention.linear[1], own.output_dense)
    _set_norm(spec.self_attention.layer_norm, layer.self_attention_norm.norm)
    if cross := getattr(layer, "cross_attention", None):
        _set_linear(spec.attention.linear[0], cross.query_dense)
        _set_linear(spec.attention.linear[1], cross.key_dense, cross.value_dense)
        _set_linear(spec.attention.linear[2], cross.output_dense)
        _set_norm(spec.attention.layer_norm, layer.cross_attention_norm.norm)
    _set_linear(spec.ffn.linear_0, layer.feed_forward.inner)
    _set_linear(spec.ffn.linear_1, layer.feed_forward.outer)
    _set_norm(spec.ffn.layer_norm, layer.feed_forward_norm.norm)


def _set_linear(spec: Any, *denses: Any) -> None:
    """Stacks dense layers as one matrix `[outputs, inputs]`."""
    biases = [dense.bias.numpy().ravel() for dense in denses]
    kernels = [d.kernel.numpy().reshape(-1, b.size) for d, b in zip(denses, biases, strict=True)]
    spec.weight = np.ascontiguousarray(np.hstack(kernels).T)
    spec.bias = np.concatenate(biases)


def _set_norm(spec: Any, norm: Any) -> None:
    spec.gamma, spec.beta = norm.gamma.numpy(), norm.beta.numpy()


def _quantize(spec: Any) -> None:
    """Rounds each row of each matrix to whole numbers from -63 to 63.

    CTranslate2's own converter goes to 127. A processor without the VNNI instructions adds two
    products of such a weight and a byte in 16 bits, where they do not always fit.
    """
    from ctranslate2.specs.model_spec import visit_spec

    def round_rows(layer: Any, path: str, value: Any) -> None:
        if path.endswith("/weight"):
            layer.weight_scale = 63 / np.abs(value).max(axis=1).clip(min=1e-30)
            layer.weight = np.rint(value * layer.weight_scale[:, None]).astype(np.int8)

    visit_spec(spec, round_rows)
