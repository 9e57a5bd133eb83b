"""Finds translations that repeat themselves, and bans repeated n-grams in a second search.

A translation is repetitive if a token or a phrase occurs several times in a row, as in "the dog dog
dog", and its source has no such repetition. Beam search runs again only for those sentences, so no
other translation changes.

This is implemented twice: in Python for CTranslate2, and as TensorFlow ops for the SavedModel.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tfm_paper.text import lazy_tensorflow as tf
from tfm_paper.text.tokenizer import Tokenizer

_LONGEST_PERIOD = 32  # The most pieces that count as one repeated unit.
_LONG_PERIOD = 4  # A shorter unit may stand twice in a row, as in "that that" and "die die".
_EXTRA_TIMES = 7  # For digits and punctuation, as where "a billion" becomes "1000000000".
_SHORTEST_BANNED_NGRAM = 3

_ANY_UNIT_TWICE = re.compile(rf"(.{{1,{_LONGEST_PERIOD}}})\1", re.DOTALL)


class Allowance(NamedTuple):
    """The limits on repetition in a translation, which depend on how much its source repeats.

    The fields are integers in Python, and tensors of the shape `[sentences]` in a graph.
    """

    times_with_letters: Any  # How often a unit that has letters may stand in a row.
    times_without_letters: Any
    banned_ngram: Any  # In the second search, no n-gram of this size may occur twice.


class _Run(NamedTuple):
    """A repetition in a list of token ids: `length` ids that each equal the id `period` before.

    For example, `a b a b a b` has the period 2 and the length 4, as the first `a b` is not counted.
    """

    period: int
    length: int
    has_letters: bool

    @property
    def times(self) -> int:
        return 1 + self.length // self.period


class Repetition:
    """Detects repetition in lists of token ids."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.has_letters = [any(map(str.isalpha, piece)) for piece in tokenizer.pieces]

    def allowance(self, source: Sequence[int]) -> Allowance:
        """Returns the limits on repetition for the translation of a source, given as token ids.

        The more the source repeats itself, the more its translation may.
        """
        runs = [_Run(period=1, length=0, has_letters=True), *self._runs(source)]
        return Allowance(
            times_with_letters=max(run.times for run in runs if run.has_letters),
            times_without_letters=max(run.times for run in runs) + _EXTRA_TIMES,
            banned_ngram=max(max(run.length for run in runs) + 1, _SHORTEST_BANNED_NGRAM),
        )

    def is_repetitive(self, source: Sequence[int], target: Sequence[int]) -> bool:
        """Whether a translation repeats a token or a phrase too many times in a row.

        The limit is higher if the source has repetition too. Both are given as token ids.
        """
        if not _ANY_UNIT_TWICE.search("".join(map(chr, target))):  # A quick way out, for most.
            return False
        allowance = self.allowance(source)
        for run in self._runs(target):
            with_letters, without_letters, _ = allowance
            allowed = with_letters if run.has_letters else without_letters
            if allowed > 1 or run.period < _LONG_PERIOD:
                allowed += 1
            if run.times > allowed:
                return True
        return False

    def banned_sequences(self, allowance: Allowance) -> list[list[int]]:
        """Lists the token sequences to forbid when a repetitive translation is made again.

        There is one sequence for each token that contains a letter: usually that token twice, such
        as `[dog, dog]`. If the source itself has a word three times in a row, the translation may
        too, and so each forbidden sequence is a token four times.
        """
        too_many = allowance.times_with_letters + 1
        words = range(Tokenizer.EOS + 1, len(self.has_letters))
        return [[id_] * too_many for id_ in words if self.has_letters[id_]]

    def _runs(self, ids: Sequence[int]) -> Iterator[_Run]:
        for period in range(1, min(_LONGEST_PERIOD + 1, len(ids))):
            start = 0
            for is_equal, group in itertools.groupby(map(int.__eq__, ids, ids[period:])):
                length = len(list(group))
                if is_equal:
                    has_letters = any(self.has_letters[i] for i in ids[start : start + length])
                    yield _Run(period, length, has_letters)
                start += length


class GraphRepetition:
    """Detects and bans repetition in padded tensors of token ids, inside a TensorFlow graph."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._has_letters = tf.constant(Repetition(tokenizer).has_letters)

    def allowance(self, source: tf.Tensor) -> Allowance:
        """Returns the limits on repetition for each translation, from how much its source repeats.

        `source` holds token ids, `[sentences, length]`.
        """
        lengths = _run_lengths(source)
        times = tf.reduce_max(1 + lengths // _periods()[:, None], axis=1)
        times_of_letters = tf.where(tf.gather(self._has_letters, source), times, 1)
        longest_run = tf.reduce_max(lengths, axis=[1, 2])
        return Allowance(
            times_with_letters=tf.reduce_max(times_of_letters, axis=1),
            times_without_letters=tf.reduce_max(times, axis=1) + _EXTRA_TIMES,
            banned_ngram=tf.maximum(longest_run + 1, _SHORTEST_BANNED_NGRAM),
        )

    def is_repetitive(self, allowance: Allowance, target: tf.Tensor) -> tf.Tensor:
        """Returns a boolean for each translation: whether it repeats itself more than is allowed.

        Args:
            allowance: The limits on repetition for each sentence, worked out from its source.
            target: The translations' token ids, `[sentences, length]`.
        """
        periods = _periods()[:, None]
        allowed = tf.where(
            tf.gather(self._has_letters, target),
            allowance.times_with_letters[:, None],
            allowance.times_without_letters[:, None],
        )[:, None]
        allowed += tf.cast((allowed > 1) | (periods < _LONG_PERIOD), tf.int32)
        return tf.reduce_any(1 + _run_lengths(target) // periods > allowed, axis=[1, 2])

    def ban(self, allowance: Allowance, log_probs: tf.Tensor, written: tf.Tensor) -> tf.Tensor:
        """Returns next-token log-probabilities in which tokens that would repeat are ruled out.

        A token is ruled out if it would complete an n-gram that the hypothesis already has, or if
        it contains a letter and would occur too many times in a row.

        Args:
            allowance: The limits for each hypothesis, such as the n-gram's size, each `[rows]`.
            log_probs: `[rows, vocabulary]`, with one row for each hypothesis.
            written: `[rows, length]`, each hypothesis's token ids so far, starting with BOS.
        """
        # For each period: how far back the row repeats itself, and the id that would continue that.
        periods = tf.range(1, tf.shape(written)[1] + 1)
        earlier = _earlier_ids(tf.pad(written, [[0, 0], [0, 1]]), periods)
        continuation = earlier[:, :, -1]
        is_equal = tf.cast(earlier[:, :, :-1] == written[:, None], tf.int32)
        matched = tf.reduce_sum(tf.math.cumprod(is_equal, axis=2, reverse=True), axis=2)

        repeats_ngram = matched + 1 >= allowance.banned_ngram[:, None]
        repeats_word = (periods == 1) & tf.gather(self._has_letters, continuation)
        repeats_word &= matched + 1 >= allowance.times_with_letters[:, None]
        places = tf.cast(tf.where(repeats_ngram | repeats_word), tf.int32)
        banned = tf.stack([places[:, 0], tf.gather_nd(continuation, places)], axis=1)
        return tf.tensor_scatter_nd_update(log_probs, banned, tf.fill([tf.shape(banned)[0]], -1e30))


def _periods() -> tf.Tensor:
    return tf.range(1, _LONGEST_PERIOD + 1)


def _earlier_ids(ids: tf.Tensor, periods: tf.Tensor) -> tf.Tensor:
    """Returns copies of token sequences, shifted to the right by each distance in `periods`.

    Shifting `[5, 6, 7]` by 1 gives `[PAD, 5, 6]`. `ids` has the shape `[rows, length]`, and the
    result `[rows, periods, length]`.
    """
    longest = tf.size(periods)
    places = tf.range(tf.shape(ids)[1]) + longest - periods[:, None]
    return tf.gather(tf.pad(ids, [[0, 0], [longest, 0]]), places, axis=1)


def _run_lengths(ids: tf.Tensor) -> tf.Tensor:
    """Returns, for each token and each distance from 1 to 32, how long a repetition it is in.

    A repetition is a stretch of tokens that each equal the token that distance earlier. For
    `a b a b a` and the distance 2, the result is `0 0 3 3 3`. `ids` has the shape `[rows, length]`,
    and the result `[rows, distances, length]`.
    """
    is_equal = (_earlier_ids(ids, _periods()) == ids[:, None]) & (ids[:, None] > Tokenizer.EOS)
    in_run = tf.cast(is_equal, tf.int32)
    flat = tf.reshape(in_run, [-1])
    run_numbers = tf.cumsum(1 - flat)
    lengths = tf.gather(tf.math.segment_sum(flat, run_numbers), run_numbers)
    return in_run * tf.reshape(lengths, tf.shape(in_run))
