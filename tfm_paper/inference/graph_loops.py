"""Finds the loops of `loops.py` inside a graph, and bans them from a search."""

import tensorflow as tf

from tfm_paper.inference.loops import BANNED_RUN, FREE_TIMES, LONG_UNIT, LONGEST_UNIT, Loops
from tfm_paper.inference.search import NEVER, State, Step
from tfm_paper.text.tokenizer import Tokenizer


class GraphLoops:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._has_letters = tf.constant(Loops(tokenizer).has_letters)

    def allowed(self, source: tf.Tensor) -> tf.Tensor:
        """Maps ids `[sentences, length]` to `Loops.allowed` of each, `[sentences, 2]`."""
        times = tf.reduce_max(_times(source), axis=1)
        of_letters = tf.where(tf.gather(self._has_letters, source), times, 1)
        return tf.stack([tf.reduce_max(times, 1) + FREE_TIMES, tf.reduce_max(of_letters, 1)], 1)

    def found_in(self, target: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        """Tells which of the translations `[sentences, length]` have a loop."""
        allowed = self._for_each(target, allowed)[:, None]
        once_more = (allowed > 1) | (_units()[:, None] < LONG_UNIT)
        return tf.reduce_any(_times(target) > allowed + tf.cast(once_more, tf.int32), axis=[1, 2])

    def remembering(self, state: State, allowed: tf.Tensor, beam_size: int) -> State:
        """Returns the first state for `guarded`, which has written nothing."""
        nothing = tf.zeros([tf.shape(allowed)[0] * beam_size, 0], tf.int32)
        return State((state.per_beam, nothing), (state.per_sentence, allowed))

    def guarded(self, step: Step, beam_size: int, ban: tf.Tensor) -> Step:
        """Returns a step function that remembers what it has written, and if `ban`, never loops."""

        def guarded(ids: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
            (per_beam, written), (per_sentence, allowed) = state
            log_probs, inner = step(ids, State(per_beam, per_sentence))
            written = tf.concat([written, ids[:, None]], axis=1)
            log_probs = tf.cond(
                ban,
                lambda: self._ban(log_probs, written, tf.repeat(allowed, beam_size, axis=0)),
                lambda: log_probs,
            )
            return log_probs, State((inner.per_beam, written), (inner.per_sentence, allowed))

        return guarded

    def _ban(self, log_probs: tf.Tensor, written: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        """For each length of unit, bans the piece that would carry its repetition too far."""
        earlier = _earlier(tf.pad(written, [[0, 0], [0, 1]]))
        going_on, same = earlier[:, :, -1], earlier[:, :, :-1] == written[:, None]
        run = tf.reduce_sum(tf.math.cumprod(tf.cast(same, tf.int32), axis=2, reverse=True), axis=2)
        allowed = self._for_each(going_on, allowed)
        too_far = tf.where(allowed > 1, allowed * _units(), tf.minimum(_units(), BANNED_RUN))
        places = tf.cast(tf.where(run + 1 >= too_far), tf.int32)
        banned = tf.stack([places[:, 0], tf.gather_nd(going_on, places)], axis=1)
        return tf.tensor_scatter_nd_update(log_probs, banned, tf.fill([tf.shape(banned)[0]], NEVER))

    def _for_each(self, ids: tf.Tensor, allowed: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.gather(self._has_letters, ids), allowed[:, 1:], allowed[:, :1])


def _units() -> tf.Tensor:
    return tf.range(1, LONGEST_UNIT + 1)


def _earlier(ids: tf.Tensor) -> tf.Tensor:
    """Maps `[rows, length]` to `[rows, unit, length]`: the id so many places before, or PAD."""
    places = tf.range(tf.shape(ids)[1]) + LONGEST_UNIT - _units()[:, None]
    return tf.gather(tf.pad(ids, [[0, 0], [LONGEST_UNIT, 0]]), places, axis=1)


def _times(ids: tf.Tensor) -> tf.Tensor:
    """Returns `[rows, unit, length]`: how many times a unit that ends there stands in a row."""
    same = tf.cast((_earlier(ids) == ids[:, None]) & (ids[:, None] > Tokenizer.EOS), tf.int32)
    flat = tf.reshape(same, [-1])
    run = tf.cumsum(1 - flat)  # Each run of equal ids has a number.
    lengths = tf.reshape(tf.gather(tf.math.segment_sum(flat, run), run), tf.shape(same))
    return 1 + same * lengths // _units()[:, None]
