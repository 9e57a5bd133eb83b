"""The Transformer's layers. Each can be used and saved in any Keras model on TensorFlow."""

# First, because keras-nlp loads these ops too, and does not explain a failure.
from tfm_paper.text import tensorflow_ops  # noqa: F401

# isort: split
from tfm_paper.layers.attention import Attention, KeyValueCache
from tfm_paper.layers.embedding import TiedEmbedding
from tfm_paper.layers.positions import PositionalEncoding
from tfm_paper.layers.stacks import DecoderLayer, EncoderLayer
from tfm_paper.layers.sublayers import AddNorm, FeedForward

__all__ = [
    "AddNorm",
    "Attention",
    "DecoderLayer",
    "EncoderLayer",
    "FeedForward",
    "KeyValueCache",
    "PositionalEncoding",
    "TiedEmbedding",
]
