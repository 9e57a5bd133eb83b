"""TensorBoard's views of the model: attention, weights, embeddings and the table of runs."""

import hashlib
import logging
import os

import numpy as np
import tensorflow as tf
from sentencepiece import SentencePieceProcessor
from tensorboard.plugins.histogram import metadata as histogram_metadata
from tensorboard.plugins.hparams import api as hp
from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams import metadata as hparams_metadata
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

from tfm_paper import checkpoints, storage
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.explain.recording import record
from tfm_paper.explain.words import label
from tfm_paper.model import Transformer
from tfm_paper.tokens import BOS, EOS

log = logging.getLogger(__name__)

_HPARAMS_SHOWN = ("num_layers", "d_model", "num_heads", "dropout", "warmup_steps")
_HPARAMS_TO_TICK = (
    *("d_ff", "key_dim", "value_dim", "norm", "positions", "attention", "vocab_size", "preset"),
    *("label_smoothing", "batch_tokens", "learning_rate_scale", "train_steps", "precision", "seed"),
    *("optimizer", "schedule", "weight_decay"),
)
_METRICS = ("valid/bleu", "valid/loss", "train/loss")
_MOST_PIECES = 50  # Of each side of the pictured sentence.
_BUCKETS = 30
_FRAME, _NONE, _FULL = np.array([(200, 200, 200), (255, 255, 255), (8, 48, 107)], np.uint8)


class Insights:
    """Writes to the default summary writer what `model` is like at the moment."""

    def __init__(
        self,
        config: Config,
        model: Transformer,
        vocabulary: SentencePieceProcessor,
        sentence_pair: tuple[str, str],
        log_dir: str | os.PathLike[str],
    ) -> None:
        self.model, self.vocabulary, self.log_dir = model, vocabulary, os.fspath(log_dir)
        most = min(_MOST_PIECES, config.max_length) - 1
        source, target = (vocabulary.encode(text)[:most] for text in sentence_pair[:2])
        self.source, self.decoder_input = [*source, EOS], [BOS, *target]

    def write(self, step: int) -> None:
        """Writes a picture of each kind of attention, and a histogram of each weight."""
        try:
            self._write_attention(step)
        except UserError as error:  # A missing picture is no reason to stop training.
            log.warning("%s", error)
        metadata = histogram_metadata.create_summary_metadata(None, None)
        for name, weight in checkpoints.by_name(self.model.weights).items():
            tf.summary.write(f"weights/{name}", _histogram(weight.numpy()), step, metadata)

    def finish(self, step: int) -> None:
        """Writes the embedding projector's files, in place of those of an earlier step."""
        # The projector would skip a blank label, and give each later point the wrong one.
        labels = [label(self.vocabulary.id_to_piece(i)) for i in range(len(self.vocabulary))]
        name = f"embedding at step {step}"
        storage.make_dirs(self.log_dir)
        tf.raw_ops.SaveV2(
            prefix=os.path.join(self.log_dir, "embedding"),
            tensor_names=[name],
            shape_and_slices=[""],
            tensors=[self.model.embedding.embeddings.numpy()],
        )
        # The folder can move: TensorBoard resolves these paths against it. It would resolve a
        # checkpoint named in the projector's config against its own working directory.
        files = {
            "pieces.tsv": "\n".join(labels),
            "checkpoint": 'model_checkpoint_path: "embedding"',
            "projector_config.pbtxt": (
                f'embeddings {{ tensor_name: "{name}" metadata_path: "pieces.tsv" }}'
            ),
        }
        for file, text in files.items():
            storage.write(os.path.join(self.log_dir, file), f"{text}\n".encode())

    def _write_attention(self, step: int) -> None:
        trace = record(self.model, self.source, self.decoder_input)
        source, target = (
            " ".join(map(label, self.vocabulary.id_to_piece(ids)))
            for ids in (self.source, self.decoder_input)
        )
        for kind, attention in trace.attention.items():
            # Indented, the pieces are text and not Markdown.
            description = (
                "A row of maps for each layer, and a column for each head. In a map, the rows\n\n"
                f"    {source if kind == 'encoder' else target}\n\nattend to the columns\n\n"
                f"    {target if kind == 'decoder' else source}"
            )
            picture = _picture(attention.weights)[None]
            tf.summary.image(f"attention/{kind}", picture, step, description=description)


def write_hparams(config: Config) -> None:
    """Gives a run its row in the HParams table. Call it once, inside the run's summary writer."""
    values = {name: getattr(config, name) for name in (*_HPARAMS_SHOWN, *_HPARAMS_TO_TICK)}
    # `hp.hparams_config` cannot give a column a type without fixing its values for all runs.
    columns = [
        api_pb2.HParamInfo(
            name=name,
            type="DATA_TYPE_STRING" if isinstance(value, str) else "DATA_TYPE_FLOAT64",
            differs=name in _HPARAMS_SHOWN,  # TensorBoard opens with five, and prefers these.
        )
        for name, value in values.items()
    ]
    scores = [hp.Metric(tag).as_proto() for tag in _METRICS]
    table = HParamsPluginData(experiment={"hparam_infos": columns, "metric_infos": scores})
    metadata = hparams_metadata.create_summary_metadata(table).SerializeToString()
    tf.summary.write(hparams_metadata.EXPERIMENT_TAG, 0.0, 0, metadata)
    # Rows of one id are averaged, and two runs in different places can have the same name.
    digest = hashlib.sha256(repr(config).encode(errors="replace")).hexdigest()[:4]
    hp.hparams(values, trial_id=f"{os.path.basename(os.path.abspath(config.model_dir))}-{digest}")


def _histogram(weight: np.ndarray) -> np.ndarray:
    """Returns rows of left edge, right edge and count. `tf.summary` takes many times as long."""
    counts, edges = np.histogram(weight[np.isfinite(weight)].astype(np.float64), _BUCKETS)
    return np.stack([edges[:-1], edges[1:], counts], axis=1)


def _picture(weights: np.ndarray) -> np.ndarray:
    """Draws `[layers, heads, queries, keys]` as one RGB image: a grid of framed heat maps."""
    zoom = max(2, 128 // max(weights.shape[2:]))
    ink = np.sqrt(np.nan_to_num(weights).clip(0, 1))[..., None]  # The root shows small weights.
    maps = (_NONE * (1 - ink) + _FULL * ink).astype(np.uint8).repeat(zoom, 2).repeat(zoom, 3)
    layers, heads, height, width, _ = maps.shape
    grid = np.full((layers, height + 4, heads, width + 4, 3), _FRAME)
    grid[:, 2:-2, :, 2:-2] = maps.transpose(0, 2, 1, 3, 4)
    return grid.reshape(layers * (height + 4), -1, 3)
