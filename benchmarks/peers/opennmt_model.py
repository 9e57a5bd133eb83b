"""OpenNMT-tf's Transformer, set up as the paper's."""

import tempfile
from pathlib import Path
from typing import Any

import opennmt
import tensorflow as tf

from benchmarks.peers import machine
from tfm_paper.config import Config


def build_model(config: Config, **params: Any) -> opennmt.models.Transformer:
    """Returns a model with random weights. `params` are OpenNMT-tf's own."""
    if machine.device() == "cuda" and not tf.config.list_physical_devices("GPU"):
        raise SystemExit("TensorFlow 2.13 cannot use this GPU, and would fall back on the CPU.")
    model = opennmt.models.Transformer(
        num_layers=config.num_layers,
        num_units=config.d_model,
        num_heads=config.num_heads,
        ffn_inner_dim=config.d_ff,
        dropout=config.dropout,
        attention_dropout=0.0,
        ffn_dropout=0.0,
        share_embeddings=opennmt.models.EmbeddingsSharingLevel.ALL,
        pre_norm=config.norm == "pre",
        output_layer_bias=False,
    )
    with tempfile.TemporaryDirectory() as folder:
        # It is fed ids, so each token is just its number. It adds the last one itself, as <unk>.
        vocabulary = Path(folder, "vocabulary.txt")
        vocabulary.write_text("".join(f"{id_}\n" for id_ in range(config.vocab_size - 1)))
        files = {f"{side}_vocabulary": str(vocabulary) for side in ("source", "target")}
        model.initialize(files, params=params)
    return model
