"""Runs the search that translates one step at a time, and notes what each step decides."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfm_paper.config.settings import EXTRA_LENGTH, SearchConfig
from tfm_paper.explain.trace import Beam, Candidate, Finished
from tfm_paper.inference import decoder_step, search
from tfm_paper.inference.graph_loops import GraphLoops
from tfm_paper.inference.loops import Loops
from tfm_paper.model import Transformer
from tfm_paper.text.characters import one_line
from tfm_paper.text.tokenizer import Tokenizer

_LIKELIEST = 5  # Next pieces noted for each beam.

Scored = dict[tuple[int, ...], float]  # Hypotheses by their ids, best first.


class Followed(NamedTuple):
    steps: list[list[Beam]]  # The beams before each step.
    finished: list[Finished]  # Best first.
    loops_banned: bool  # Whether this is a second search, because the first one looped.


class Follower:
    """Traces one step of the search, once. Several threads may then `follow` at the same time."""

    def __init__(self, model: Transformer, tokenizer: Tokenizer, config: SearchConfig) -> None:
        self._model, self._tokenizer, self._config = model, tokenizer, config
        self._loops, self._graph_loops = Loops(tokenizer), GraphLoops(tokenizer)
        self._step, _ = decoder_step.begin([model], tf.constant([[Tokenizer.EOS]]))
        # Sources of two lengths show which of the state's axes vary with it.
        state, other = (self.encode([Tokenizer.EOS] * n) for n in (1, 2))
        limit, ban = tf.constant([1]), tf.constant(False)
        specs = tf.nest.map_structure(
            lambda x, one, two: tf.TensorSpec(one.most_specific_compatible_shape(two), x.dtype),
            search.start(state, 1, config.beam_size, 1),
            *(search.shapes(own, config.beam_size) for own in (state, other)),
        )
        advance = tf.function(self._watched_advance, autograph=False)
        self._advance = advance.get_concrete_function(specs, limit, ban)

    def encode(self, source: Sequence[int]) -> search.State:
        """Runs the encoder's layers eagerly, and returns what `follow` starts from."""
        ids, beam_size = tf.constant([source]), self._config.beam_size
        state = decoder_step.first_state([self._model], ids)
        return self._graph_loops.remembering(state, self._graph_loops.allowed(ids), beam_size)

    def follow(self, source: Sequence[int], state: search.State) -> Followed:
        plain = self._follow(source, state, ban_loops=False)
        best = self._tokenizer.to_ids(plain.finished[0].pieces)
        if self._config.stop_loops and self._loops.first(source, best):
            return self._follow(source, state, ban_loops=True)
        return plain

    def _watched_advance(
        self, now: search.Search, limit: tf.Tensor, ban: tf.Tensor
    ) -> tuple[search.Search, tf.Tensor]:
        """Also returns the model's log-probabilities `[beam, vocabulary]`, before any ban."""
        seen = []

        def watched(ids: tf.Tensor, state: search.State) -> tuple[tf.Tensor, search.State]:
            log_probs, state = self._step(ids, state)
            seen.append(log_probs)
            return log_probs, state

        guarded = self._graph_loops.guarded(watched, self._config.beam_size, ban)
        return search.advance(now, guarded, limit, self._config.alpha, n_best=1), seen[0]

    def _follow(self, source: Sequence[int], state: search.State, ban_loops: bool) -> Followed:
        tokenizer = self._tokenizer
        limit, ban = tf.constant([len(source) + EXTRA_LENGTH]), tf.constant(ban_loops)
        now = search.start(state, 1, self._config.beam_size, limit[0])
        steps: list[list[Beam]] = []
        while now.rows.shape[0]:
            ids = now.live.ids.numpy()[0, :, : len(steps) + 1].tolist()
            scores = now.live.scores.numpy()[0].tolist()
            now, log_probs = self._advance(now, limit, ban)
            # The fates are read off the search's own state, so none of its rules is repeated here.
            taken, beams = _scored(now.live) | _scored(now.finished), []
            for own, score, row in zip(ids, scores, log_probs.numpy(), strict=True):
                if score > search.NEVER / 2:
                    candidates = _candidates(tuple(own[1:]), row, taken, tokenizer)
                    beams.append(Beam(tokenizer.to_pieces(own), score, candidates))
            steps.append(beams)
        finished = [
            Finished(tokenizer.to_pieces(ids), one_line(tokenizer.decode(ids)), score)
            for ids, score in _scored(now.finished).items()
        ]
        return Followed(steps, finished, ban_loops)


def _candidates(
    written: tuple[int, ...], log_probs: np.ndarray, hypotheses: Scored, tokenizer: Tokenizer
) -> list[Candidate]:
    taken = {ids[-1] for ids in hypotheses if ids[:-1] == written}
    shown = taken | set(np.argpartition(-log_probs, _LIKELIEST)[:_LIKELIEST].tolist())
    return [
        Candidate(
            tokenizer.pieces[i],
            float(np.exp(log_probs[i])),
            "dropped" if i not in taken else "finished" if i == Tokenizer.EOS else "kept",
        )
        for i in sorted(shown, key=lambda i: (-log_probs[i], i))
    ]


def _scored(beams: search.Hypotheses) -> Scored:
    """Returns the beams that hold a hypothesis. A search that has ended has no live ones."""
    ids, scores = beams.ids.numpy(), beams.scores.numpy()
    filled = scores > search.NEVER / 2
    written = (tuple(i for i in row if i >= Tokenizer.EOS) for row in ids[filled].tolist())
    return dict(zip(written, scores[filled].tolist(), strict=True))
