"""Top-k sampling (Fan et al. 2018): a beam of one, whose step function leaves it no choice."""

import tensorflow as tf

from tfm_paper.inference import search
from tfm_paper.inference.search import NEVER, Hypotheses, State, Step
from tfm_paper.text.tokenizer import Tokenizer

_LEVELS = 2**24  # Of a uniform number: as many as float32 tells apart.


def sample(
    step: Step,
    state: State,
    max_lengths: tf.Tensor,
    uniforms: tf.Tensor,
    top_k: int,
    temperature: float,
    alpha: float,
) -> Hypotheses:
    """Draws each piece from the `top_k` likeliest. Scores are those that `beam_search` gives.

    Args:
        max_lengths: `[sentences]`, the most ids of each translation, with EOS.
        uniforms: `[sentences, length]` in [0, 1), one for each piece. Nothing else is random.
    """

    def drawing(ids: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        (per_beam, written), (per_sentence, limits, own) = state
        log_probs, inner = step(ids, State(per_beam, per_sentence))
        pieces = tf.range(log_probs.shape[1])
        banned = tf.reduce_any(pieces[:, None] == Tokenizer.NEVER_WRITTEN, axis=1)
        banned |= (pieces == Tokenizer.EOS) & (written[0] == 0)  # No translation is empty.
        top, candidates = search.top_k(
            tf.where(banned, NEVER, log_probs), min(top_k, log_probs.shape[1])
        )
        # The candidates share out [0, 1) by their probabilities, and the number falls to one.
        ends = tf.cumsum(tf.exp((top - top[:, :1]) / temperature), axis=1)
        passed = ends < tf.gather(own, written[0], axis=1)[:, None] * ends[:, -1:]
        drawn = tf.gather(candidates, tf.math.count_nonzero(passed, axis=1), batch_dims=1)
        drawn = tf.where(written + 1 < limits, drawn, Tokenizer.EOS)
        state = State((inner.per_beam, written + 1), (inner.per_sentence, limits, own))
        return tf.where(pieces == drawn[:, None], log_probs, NEVER), state

    per_beam = state.per_beam, tf.zeros_like(max_lengths)
    state = State(per_beam, (state.per_sentence, max_lengths, uniforms))
    return search.beam_search(drawing, state, max_lengths, 1, alpha)


def uniforms_of(source: tf.Tensor, key: tf.Tensor, length: tf.Tensor) -> tf.Tensor:
    """Returns `[sentences, length]`. A row is a hash of its own ids and the string `key`.

    A generator's stream would make each sentence depend on those before it in the batch.
    """
    ids = tf.as_string(tf.ragged.boolean_mask(source, source != Tokenizer.PAD))
    sentences = tf.strings.reduce_join(ids, axis=1, separator=",")[:, None]
    places = tf.as_string(tf.range(length)) + " " + key + " "
    return (
        tf.cast(tf.strings.to_hash_bucket_fast(places + sentences, _LEVELS), tf.float32) / _LEVELS
    )
