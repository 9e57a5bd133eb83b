"""Writes what TensorBoard shows: curves, sample translations, attention, weights and embeddings."""

import contextlib
import logging
import math
import os
import re
from collections.abc import Iterable

import numpy as np
import tensorflow as tf
from PIL import Image, ImageDraw, ImageFont
from tensorboard.plugins.histogram import metadata as histogram_metadata

from tfm_paper.errors import UserError
from tfm_paper.explain.recording import record
from tfm_paper.model import Transformer
from tfm_paper.runs.trainer_state import Metrics
from tfm_paper.storage import checkpoints, files
from tfm_paper.text.characters import escaped
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training.callbacks import Callback
from tfm_paper.training.validation import Validation

log = logging.getLogger(__name__)

# Our event files, by the step at which each was begun.
EVENT_FILE = re.compile(r"events\.out\.tfevents\..*\.from-([0-9]+)\.v2")

# Every metric of `TrainerState.take_metrics` and of `Validation` gets a curve, but for these.
_COUNTS = ("target_tokens", "tokens", "sentences")
_SAMPLES = 5
_STEPS_BETWEEN_PICTURES = 250  # At the least. Pictures and histograms cost a few steps' time.
_MOST_PIECES = 50  # Of each side of the pictured sentence.
_BUCKETS = 30
_NEVER = 2**21  # Events, or milliseconds: the trainer says when to flush. More would overflow.
_MARGIN = 22  # Pixels, for the labels of a picture's layers and heads.
# TensorBoard sorts by name, and this puts the pictures after the curves of `train` and `valid`.
_PICTURE_NAMES = {
    "encoder": "valid_attention/encoder self-attention",
    "decoder": "valid_attention/decoder self-attention",
    "cross": "valid_attention/decoder to encoder",
}
_FRAME, _NONE, _FULL = np.array([(200, 200, 200), (255, 255, 255), (8, 48, 107)], np.uint8)


class TensorBoard(Callback):
    """A callback that writes the training and validation metrics for TensorBoard to plot.

    At each validation it also writes sample translations, and at some validations pictures of
    attention and histograms of the weights.

    Args:
        first_step: The step at which training starts or resumes. It goes into the log file's name.
        last_validated: The step of the run's latest validation so far, if any.
    """

    def __init__(
        self, log_dir: str, validation: Validation, first_step: int, last_validated: int | None
    ) -> None:
        self._validation = validation
        self._last_validated = (
            -_STEPS_BETWEEN_PICTURES if last_validated is None else last_validated
        )
        with files.tensorflow_errors_as_os_errors():
            suffix = f".from-{first_step}.v2"
            self._writer = tf.summary.create_file_writer(
                log_dir, max_queue=_NEVER, flush_millis=_NEVER, filename_suffix=suffix
            )
        self._open = contextlib.ExitStack()
        self._open.callback(self._writer.close)
        self._open.enter_context(self._writer.as_default())  # Only once, since leaving it flushes.

    def on_log(self, step: int, metrics: Metrics, model: Transformer) -> None:
        with files.tensorflow_errors_as_os_errors():
            _write_scalars("train", metrics, step)

    def on_validation(self, step: int, metrics: Metrics, model: Transformer) -> None:
        validation, pairs = self._validation, self._validation.sample
        sampled = range(0, len(pairs), math.ceil(len(pairs) / _SAMPLES))
        with files.tensorflow_errors_as_os_errors():
            _write_scalars("valid", metrics, step)
            write_samples([(*pairs[i], validation.translations[i]) for i in sampled], step)
            if step // _STEPS_BETWEEN_PICTURES > self._last_validated // _STEPS_BETWEEN_PICTURES:
                write_histograms(validation.model, step)
                try:
                    write_attention(validation.model, validation.tokenizer, pairs[0], step)
                except UserError as error:  # A missing picture is no reason to stop training.
                    log.warning("%s", error)
        self._last_validated = step

    def flush(self) -> None:
        with files.tensorflow_errors_as_os_errors():
            self._writer.flush()

    def close(self) -> None:
        with contextlib.suppress(tf.errors.OpError):  # A failed write has been reported.
            self._open.close()


def _write_scalars(group: str, metrics: Metrics, step: int) -> None:
    for name, value in metrics.items():
        if value is not None and name not in _COUNTS:
            tf.summary.scalar(f"{group}/{name}", value, step)


def write_samples(samples: Iterable[tuple[str, str, str]], step: int) -> None:
    """Writes each (source, reference, translation) for TensorBoard's text tab."""
    labels = ("source:     ", "reference:  ", "translation:")
    # TensorBoard reads Markdown. In an indented block, markup in a sentence stays text.
    blocks = (
        "\n".join(f"    {a} {' '.join(b.split())}" for a, b in zip(labels, sample, strict=True))
        for sample in samples
    )
    tf.summary.text("valid/samples", "\n\n".join(blocks), step)


def write_attention(
    model: Transformer, tokenizer: Tokenizer, pair: tuple[str, str], step: int
) -> None:
    """Writes a picture of each kind of attention over a sentence pair."""
    most = min(_MOST_PIECES, model.config.max_length)
    sides = (
        Tokenizer.truncate(tokenizer.encode(pair[0]), most),
        Tokenizer.decoder_input(tokenizer.encode(pair[1], target=True))[:most],
    )
    source = escaped(" ".join(tokenizer.source_labels(sides[0])))
    target = escaped(" ".join(tokenizer.to_pieces(sides[1])))
    for kind, attention in record(model, *sides).attention.items():
        # Indented, the pieces are text and not Markdown.
        description = (
            "A row of maps for each layer, and a column for each head. In a map, the rows\n\n"
            f"    {source if kind == 'encoder' else target}\n\nattend to the columns\n\n"
            f"    {target if kind == 'decoder' else source}"
        )
        picture = _labelled(_picture(attention.weights), *attention.weights.shape[:2])
        tf.summary.image(_PICTURE_NAMES[kind], picture[None], step, description=description)


def write_histograms(model: Transformer, step: int) -> None:
    metadata = histogram_metadata.create_summary_metadata(None, None)
    for name, weight in checkpoints.by_name(model.weights).items():
        tf.summary.write(f"weights/{name}", _histogram(weight.numpy()), step, metadata)


@files.tensorflow_errors_as_os_errors()
def write_projector(model: Transformer, tokenizer: Tokenizer, log_dir: str, step: int) -> None:
    """Writes the embedding projector's files, in place of those of an earlier step."""
    name = f"embedding at step {step}"
    files.make_dirs(log_dir)
    tf.raw_ops.SaveV2(
        prefix=os.path.join(log_dir, "embedding"),
        tensor_names=[name],
        shape_and_slices=[""],
        tensors=[model.embedding.embeddings.numpy()],
    )
    # The folder can move: TensorBoard resolves these paths against it. It would resolve a
    # checkpoint named in the projector's config against its own working directory.
    contents = {
        # The projector would skip a blank label, and give each later point the wrong one.
        "pieces.tsv": "\n".join(map(escaped, tokenizer.pieces)),
        "checkpoint": 'model_checkpoint_path: "embedding"',
        "projector_config.pbtxt": (
            f'embeddings {{ tensor_name: "{name}" metadata_path: "pieces.tsv" }}'
        ),
    }
    for file, text in contents.items():
        files.write(os.path.join(log_dir, file), f"{text}\n".encode())


def _histogram(weight: np.ndarray) -> np.ndarray:
    """Returns a histogram as rows of (left edge, right edge, count), faster than `tf.summary`."""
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


def _labelled(grid: np.ndarray, layers: int, heads: int) -> np.ndarray:
    """Writes "Head 1" and so on above a grid of heat maps, and "L1" and so on to its left."""
    height, width, _ = grid.shape
    image = Image.new("RGB", (_MARGIN + width, _MARGIN + height), "white")
    image.paste(Image.fromarray(grid), (_MARGIN, _MARGIN))
    pen = ImageDraw.Draw(image)
    font = ImageFont.load_default(size=14)
    for head in range(heads):
        centre = _MARGIN + (head + 0.5) * width / heads, _MARGIN / 2
        pen.text(centre, f"Head {head + 1}", "black", font, anchor="mm")
    for layer in range(layers):
        centre = _MARGIN / 2, _MARGIN + (layer + 0.5) * height / layers
        pen.text(centre, f"L{layer + 1}", "black", font, anchor="mm")
    return np.array(image)
