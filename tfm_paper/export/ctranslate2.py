"""Writes a run's model for CTranslate2, an inference engine that needs no TensorFlow."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from tfm_paper import storage
from tfm_paper.config import ModelConfig
from tfm_paper.errors import UserError, require_extra
from tfm_paper.export.model_card import write_card
from tfm_paper.inference.engines.ctranslate2 import FINGERPRINT_FILE, weights_fingerprint
from tfm_paper.run_dir import RunDir
from tfm_paper.tokenizer import Tokenizer
from tfm_paper.trained_run import TrainedRun

if TYPE_CHECKING:
    from tfm_paper.model import Transformer

# The model settings that `_spec` handles. Any other must have its default, so a new one is refused
# until it is handled here.
_HANDLED = (
    *("vocab_size", "max_length", "num_layers", "d_model", "d_ff", "num_heads", "d_k", "d_v"),
    *("dropout", "norm", "positions"),
)


def export_ctranslate2(run: TrainedRun, output: str = "", quantization: str = "float32") -> str:
    """Writes the model, its vocabulary and its card to a folder, and returns the folder.

    An earlier export in that folder is replaced once the new one is whole.
    """
    folder = os.path.expanduser(output).rstrip("/") or run.folder.ctranslate2
    require_extra("ctranslate2", "ctranslate2")
    _check_expressible(run.config)
    names = storage.list_dir(folder)
    if os.path.isfile(folder) or (names and FINGERPRINT_FILE not in names):
        raise UserError(f"{folder} exists, and is not an export. Give --output a new folder.")

    fingerprint = weights_fingerprint(run.folder)
    spec = _spec(run.load_model(), run.tokenizer.pieces)
    if quantization == "int8":
        _quantize(spec)
    spec.validate()
    spec.optimize()  # Stores the tied matrix once.
    with _replacing(folder) as draft:
        spec.save(draft)
        storage.write(RunDir(draft).vocabulary, run.tokenizer.serialized)
        storage.write(os.path.join(draft, FINGERPRINT_FILE), fingerprint.encode())
        write_card(run, draft, rounded=quantization == "int8")
    return folder


def _check_expressible(config: ModelConfig) -> None:
    reasons = [
        f"it has no --{name}={getattr(config, name)}"
        for name, default in ModelConfig.defaults().items()
        if name not in _HANDLED and getattr(config, name) != default
    ]
    if not config.key_dim == config.value_dim == config.d_model / config.num_heads:
        reasons.append(
            "its heads need d_k = d_v = d_model / h, and this run has "
            f"d_k = {config.key_dim}, d_v = {config.value_dim}, "
            f"d_model = {config.d_model} and h = {config.num_heads}"
        )
    if reasons:
        raise UserError(
            f"CTranslate2 cannot express the model: {'; '.join(reasons)}. Use --format=saved_model."
        )


@contextlib.contextmanager
def _replacing(folder: str) -> Iterator[str]:
    """Yields an empty local folder, whose files then take the place of an earlier export's."""
    if storage.is_remote(folder):  # An object store cannot rename a folder at one stroke.
        with tempfile.TemporaryDirectory() as draft:
            yield draft
            names = sorted(storage.list_dir(draft), key=lambda name: name == "model.bin")
            storage.write_together((f"{folder}/{n}", storage.read(f"{draft}/{n}")) for n in names)
        return
    parent, name = os.path.split(folder := os.path.realpath(folder))
    storage.make_dirs(parent)
    with tempfile.TemporaryDirectory(dir=parent, prefix=f".{name}-") as scratch:
        draft, old = os.path.join(scratch, "new"), os.path.join(scratch, "old")
        os.mkdir(draft)
        yield draft
        if others := set(storage.list_dir(folder)) - set(storage.list_dir(draft)):
            raise UserError(
                f"{folder} also holds {', '.join(sorted(others))}, which a new export would "
                "delete. Move that away, or give --output a new folder."
            )
        if os.path.exists(folder):
            os.rename(folder, old)
        os.rename(draft, folder)


def _spec(model: "Transformer", pieces: list[str]) -> Any:
    """Returns CTranslate2's description of `model`, with its weights."""
    from ctranslate2.specs import TransformerSpec

    config = model.config
    spec = TransformerSpec.from_config(
        config.num_layers, config.num_heads, pre_norm=config.norm == "pre"
    )
    spec.register_source_vocabulary(pieces)
    spec.register_target_vocabulary(pieces)
    spec.config.unk_token, spec.config.eos_token = pieces[Tokenizer.UNK], pieces[Tokenizer.EOS]
    spec.config.bos_token = spec.config.decoder_start_token = pieces[Tokenizer.BOS]
    spec.config.add_source_eos = True
    spec.config.layer_norm_epsilon = model.encoder[0].feed_forward_norm.norm.epsilon

    for tied in (*spec.encoder.embeddings, spec.decoder.embeddings):
        tied.weight = model.embedding.embeddings.numpy()
    (spec.decoder.projection.weight,) = (part.numpy() for part in model.embedding.output_layer())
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
