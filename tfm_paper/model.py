"""The Transformer: Figure 1 of the paper as a functional Keras model."""

import dataclasses
import functools
from collections.abc import Iterator
from typing import Any, Self

import keras
import tensorflow as tf
from keras import ops

from tfm_paper.config.settings import PARTS, ModelConfig
from tfm_paper.errors import UserError
from tfm_paper.layers import (
    Attention,
    DecoderLayer,
    EncoderLayer,
    FeedForward,
    KeyValueCache,
    PositionalEncoding,
    TiedEmbedding,
)
from tfm_paper.layers.embedding import without_rows
from tfm_paper.layers.masked_logits import MaskedLogits
from tfm_paper.layers.packing import UNPACKED, Packing
from tfm_paper.layers.relative_positions import RelativePositionBias
from tfm_paper.layers.stacks import DecoderCache
from tfm_paper.layers.sublayers import Dropout, new_norm
from tfm_paper.layers.token_model import TokenModel
from tfm_paper.storage.checkpoints import by_name
from tfm_paper.text.tokenizer import Tokenizer


@keras.saving.register_keras_serializable("tfm_paper")
class Transformer(TokenModel):
    """Maps `[source, target]` ids, each `[batch, length]`, to logits `[batch, length, vocabulary]`.

    `target` is the translation, shifted right so that it starts with BOS. Both are padded with 0 on
    the right. `encode` and `decode` build the functional graph, and beam search calls them too.
    """

    frozen_ids: tuple[int, ...] = ()  # The pieces whose embeddings must get no gradient.

    def __init__(self, config: ModelConfig, dtype: Any = None, **kwargs: Any) -> None:
        self.config = config
        pre_norm = config.norm == "pre"
        stack: dict[str, Any] = {
            "num_heads": config.num_heads,
            "d_ff": config.d_ff,
            "d_k": config.key_dim,
            "d_v": config.value_dim,
            "dropout": config.dropout,
            "attention_dropout": config.attention_dropout,
            "activation_dropout": config.activation_dropout,
            "pre_norm": pre_norm,
            "attention": config.attention or Attention,
            "feed_forward": config.feed_forward or FeedForward,
            "activation": config.activation,
            "epsilon": config.norm_epsilon,
            "norm_kind": config.norm_kind,
            "use_bias": config.biases,
            "dtype": dtype,
        }
        norm = functools.partial(
            new_norm, config.norm_kind, config.norm_epsilon, config.biases, dtype=dtype
        )
        encoder_layers, decoder_layers = map(range, config.depths)
        learned = config.max_positions if config.positions == "learned" else None

        self.embedding = TiedEmbedding(
            config.vocab_size, config.d_model, config.output_bias, dtype=dtype, name="embedding"
        )
        self.positions = PositionalEncoding(learned, dtype=dtype, name="positions")
        if not config.adds_positions:
            self.positions.build((config.d_model,))  # Keras warns of a layer that is not built.
        self.dropout = Dropout(config.dropout, dtype=dtype, name="dropout")
        self.encoder = [EncoderLayer(**stack, name=f"encoder{i}") for i in encoder_layers]
        self.decoder = [DecoderLayer(**stack, name=f"decoder{i}") for i in decoder_layers]
        # A pre-norm stack would otherwise end in a sum that nothing has normalised.
        self.encoder_norm = norm(name="encoder_norm") if pre_norm else None
        self.decoder_norm = norm(name="decoder_norm") if pre_norm else None
        self.encoder_positions = self.decoder_positions = None
        if config.positions == "relative":
            bias = functools.partial(RelativePositionBias, config.num_heads, dtype=dtype)
            self.encoder_positions = bias(causal=False, name="encoder_positions")
            self.decoder_positions = bias(causal=True, name="decoder_positions")

        source = keras.Input((None,), dtype="int32", name="source")
        target = keras.Input((None,), dtype="int32", name="target")
        memory, source_mask = self.encode(source)
        states = self.decode(target, memory, source_mask)
        logits = self.embedding(states, reverse=True)
        logits = MaskedLogits(name="logits")([logits, target])
        super().__init__(
            inputs=[source, target], outputs=logits, **{"name": "transformer", **kwargs}
        )
        self._states = lambda: states  # Held in a closure, where Keras does not try to track it.

    def embed(
        self, ids: tf.Tensor, start: int | tf.Tensor = 0, packing: Packing = UNPACKED
    ) -> tf.Tensor:
        """Embeds ids `[batch, length]` and adds their positions, which are counted from `start`."""
        x = self.embedding(ids)
        if self.config.adds_positions:
            x = self.positions(x, start=start, positions=packing.positions)
        return self.dropout(x)

    def encode(self, source: tf.Tensor, packing: Packing = UNPACKED) -> tuple[tf.Tensor, tf.Tensor]:
        """Runs the encoder. Returns its output `[batch, length, d_model]`, and the padding mask.

        The output is called the memory. The mask is `[batch, length]`, and false at padding.
        """
        x = self.embed(source, packing=packing)
        mask = ops.not_equal(source, Tokenizer.PAD)
        bias = self.encoder_positions(x) if self.encoder_positions else None
        for layer in self.encoder:
            x = layer(x, mask=mask, self_mask=packing.self_mask, position_bias=bias)
        return self.encoder_norm(x) if self.encoder_norm else x, mask

    def decode(
        self,
        target: tf.Tensor,
        memory: tf.Tensor | None,
        source_mask: tf.Tensor,
        caches: list[DecoderCache] | None = None,
        packing: Packing = UNPACKED,
    ) -> tf.Tensor:
        """Runs the decoder, and returns its output `[batch, length, d_model]`.

        With `caches`, `target` holds only the new positions, and `memory` is not needed.
        """
        positions_so_far = ops.shape(caches[0].target.keys)[2] if caches else 0
        x = self.embed(target, positions_so_far, packing)
        bias = self.decoder_positions(x, start=positions_so_far) if self.decoder_positions else None
        for i, layer in enumerate(self.decoder):
            x = layer(
                x,
                memory,
                memory_mask=source_mask,
                cache=caches[i] if caches else None,
                self_mask=packing.self_mask,
                cross_mask=packing.cross_mask,
                position_bias=bias,
            )
        return self.decoder_norm(x) if self.decoder_norm else x

    def cross_attention(self, source: tf.Tensor, target: tf.Tensor) -> Iterator[tf.Tensor]:
        """Yields where each decoder layer looks in the source, from the first layer up.

        Each tensor is `[batch, target length, source length]`, and is the mean over the heads.
        """
        memory, source_mask = self.encode(source)
        x = self.embed(target)
        bias = self.decoder_positions(x) if self.decoder_positions else None
        for layer, cache in zip(self.decoder, self.start_caches(memory), strict=True):
            x = layer(x, None, memory_mask=source_mask, cache=cache, position_bias=bias)
            weights = cache.memory.weights
            if weights is None:  # A custom attention that has none looks nowhere.
                yield ops.zeros((*ops.shape(target), ops.shape(source)[1]))
            else:
                yield ops.mean(weights, axis=1)

    def start_caches(self, memory: tf.Tensor) -> list[DecoderCache]:
        """Returns each decoder layer's key-value cache for a new search, filled from `memory`."""
        nothing = (ops.shape(memory)[0], self.config.num_heads, 0)
        keys = ops.zeros((*nothing, self.config.key_dim), memory.dtype)
        values = ops.zeros((*nothing, self.config.value_dim), memory.dtype)
        return [
            DecoderCache(
                target=KeyValueCache(keys, values),
                memory=KeyValueCache(*layer.cross_attention.keys_and_values(memory)),
            )
            for layer in self.decoder
        ]

    def without_projection(self, packed: bool = False) -> keras.Model:
        """Returns a model with the same weights that outputs decoder states, and not logits.

        Training uses it so that the loss can skip the padding before it computes the logits.

        Args:
            packed: Whether each row holds several sentences, each of which ends in EOS.
        """
        if not packed:
            return keras.Model(self.inputs, self._states(), name="states")
        source = keras.Input((None,), dtype="int32")
        shifted = keras.Input((None,), dtype="int32")
        # Each sentence starts from BOS, and not from the EOS of the one before it.
        target = ops.where(ops.equal(shifted, Tokenizer.EOS), Tokenizer.BOS, shifted)
        ends = ops.cast(ops.equal(source, Tokenizer.EOS), "int32")
        source_numbers = ops.cumsum(ends, axis=1) - ends
        starts = ops.cast(ops.equal(target, Tokenizer.BOS), "int32")
        target_numbers = ops.cumsum(starts, axis=1) - 1
        memory, source_mask = self.encode(source, Packing.of(source_numbers))
        packing = Packing.of(target_numbers, source_numbers)
        return keras.Model(
            [source, shifted], self.decode(target, memory, source_mask, None, packing)
        )

    def freeze(self, *parts: str) -> None:
        """Makes the weights of the "embedding" matrix, "encoder" or "decoder" not trainable."""
        for part in parts:
            if part not in PARTS:
                raise UserError(f"{part!r} is not one of: {', '.join(PARTS)}.")
        if "embedding" in parts:
            self.embedding.embeddings.trainable = False
        stacks = tuple(part for part in parts if part != "embedding")
        for layer in self.layers:
            if layer.name.startswith(stacks):  # A stack's layers, its last norm and its positions.
                layer.trainable = False

    def gradients(self, tape: tf.GradientTape, loss: tf.Tensor) -> list[tf.Tensor]:
        gradients = super().gradients(tape, loss)
        matrix = self.embedding.embeddings
        return [
            without_rows(gradient, self.frozen_ids) if weight is matrix else gradient
            for weight, gradient in zip(self.trainable_weights, gradients, strict=True)
        ]

    def get_config(self) -> dict[str, Any]:
        """Returns the settings, and all else that a saved model needs to train on as it did."""
        return {
            "name": self.name,
            "trainable": self.trainable,
            "settings": ModelConfig.of(self.config),
            "dtype": self.embedding.dtype_policy.name,
            "frozen_weights": [n for n, w in by_name(self.weights).items() if not w.trainable],
            "frozen_ids": list(self.frozen_ids),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        arguments = dict(config)
        frozen_weights = arguments.pop("frozen_weights", ())
        frozen_ids = arguments.pop("frozen_ids", ())
        model = cls(ModelConfig(**arguments.pop("settings")), **arguments)
        model.frozen_ids = tuple(frozen_ids)
        for name, weight in by_name(model.weights).items():
            if name in frozen_weights:
                weight.trainable = False
        for layer in model.layers:
            if layer.weights and not layer.trainable_weights:
                layer.trainable = False
        return model


def shifted_right(target: tf.Tensor) -> tf.Tensor:
    """Returns the decoder's input for `target` `[batch, length]`: BOS, then all but its last id."""
    return tf.pad(target[:, :-1], [[0, 0], [1, 0]], constant_values=Tokenizer.BOS)


def build_transformer(config: ModelConfig) -> Transformer:
    """Returns an untrained Transformer with the sizes in `config`, including its `vocab_size`.

    Example:
        >>> model = tfm_paper.build_transformer(tfm_paper.Config(num_layers=1, vocab_size=500))
        >>> source, shifted_target = np.array([[7, 8, 9, 3]]), np.array([[2, 5]])
        >>> model([source, shifted_target]).shape
        TensorShape([1, 2, 500])
    """
    return Transformer(config)


def new_model(config: ModelConfig, tokenizer: Tokenizer, precision: str = "float32") -> Transformer:
    """Returns a run's model with fresh weights, and with the tokenizer's vocabulary size.

    That size may be smaller than `config.vocab_size`, which is only an upper limit.
    """
    model = Transformer(dataclasses.replace(config, vocab_size=len(tokenizer)), dtype=precision)
    model.frozen_ids = tokenizer.frozen_ids
    return model
