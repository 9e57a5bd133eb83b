"""Top-k sampling (Fan et al. 2018), which draws each token at random from the k likeliest.

It runs inside a beam search of width 1, by banning every token but the one that was drawn.
"""

import tensorflow as tf

from tfm_paper.inference import search
from tfm_paper.inference.search import NEVER, LogitsProcessor
from tfm_paper.text.tokenizer import Tokenizer

_LEVELS = 2**24  # Of a uniform random number: as many as float32 tells apart.


def top_k_sampler(
    max_lengths: tf.Tensor, uniforms: tf.Tensor, top_k: int, temperature: float
) -> LogitsProcessor:
    """Returns a function that makes each step of beam search sample its next token.

    The function takes the step's log-probabilities, draws one of the `top_k` likeliest tokens, and
    bans all the others. The drawn token keeps its log-probability, so a sample is scored as beam
    search would score it.

    Args:
        max_lengths: `[sentences]`, each translation's length limit in tokens, counting EOS.
        uniforms: `[sentences, length]`, a random number in [0, 1) for each token to be drawn. These
            are the only source of randomness.
    """

    def draw(log_probs: tf.Tensor, written: tf.Tensor, sentences: tf.Tensor) -> tf.Tensor:
        position = tf.shape(written)[1] - 1
        pieces = tf.range(log_probs.shape[1])
        banned = tf.reduce_any(pieces[:, None] == Tokenizer.NEVER_WRITTEN, axis=1)
        banned |= (pieces == Tokenizer.EOS) & (position == 0)  # No translation is empty.
        k = min(top_k, log_probs.shape[1])
        top, candidates = search.top_k(tf.where(banned, NEVER, log_probs), k)
        # Each candidate gets a part of [0, 1) in proportion to its probability.
        ends = tf.cumsum(tf.exp((top - top[:, :1]) / temperature), axis=1)
        uniform = tf.gather(uniforms[:, position], sentences)
        index = tf.math.count_nonzero(ends < uniform[:, None] * ends[:, -1:], axis=1)
        drawn = tf.gather(candidates, index, batch_dims=1)
        drawn = tf.where(position + 1 < tf.gather(max_lengths, sentences), drawn, Tokenizer.EOS)
        return tf.where(pieces == drawn[:, None], log_probs, NEVER)

    return draw


def uniforms_of(source: tf.Tensor, key: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Returns `length` pseudo-random numbers in [0, 1) for each source sentence in a batch.

    The numbers are hashes of the sentence's token ids and of `key`, which acts as the seed. With an
    ordinary random generator, a sentence's numbers would depend on its place in the batch.
    """
    ids = tf.as_string(tf.ragged.boolean_mask(source, source != Tokenizer.PAD))
    sentences = tf.strings.reduce_join(ids, axis=1, separator=",")[:, None]
    places = tf.as_string(tf.range(length)) + " " + key + " "
    levels = tf.strings.to_hash_bucket_fast(places + sentences, _LEVELS)
    return tf.cast(levels, tf.float32) / _LEVELS
