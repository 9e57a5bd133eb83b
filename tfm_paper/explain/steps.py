"""Runs the search that translates one step at a time, and notes what each step decides."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from sentencepiece import SentencePieceProcessor

from tfm_paper.config import SearchConfig
from tfm_paper.explain.trace import Beam, Candidate, Finished
from tfm_paper.inference import decoding, search
from tfm_paper.inference.engine import one_line
from tfm_paper.model import Transformer
from tfm_paper.tokens import EOS, EXTRA_LENGTH

_LIKELIEST = 5  # Next pieces noted for each beam.

Scored = dict[tuple[int, ...], float]  # Hypotheses by their ids, best first.


def follow_search(
    model: Transformer,
    vocabulary: SentencePieceProcessor,
    source: Sequence[int],
    config: SearchConfig,
) -> tuple[list[list[Beam]], list[Finished]]:
    """Returns the beams before each step, and the finished hypotheses, best first."""
    step, state = decoding.begin([model], tf.constant([source]), config.beam_size)
    log_probs = np.empty((0, 0))  # The last step's: [beam, vocabulary].

    def watched(ids: tf.Tensor, state: search.State) -> tuple[tf.Tensor, search.State]:
        nonlocal log_probs
        result, state = step(ids, state)
        log_probs = result.numpy()
        return result, state

    limit = tf.constant([len(source) + EXTRA_LENGTH])
    now, steps = search.start(state, limit, config.beam_size), []
    while tf.size(now.rows):
        before, now = now.live, search.advance(now, watched, limit, config.alpha, n_best=1)
        # The fates are read off the search's own state, so none of its rules is repeated here.
        kept, finished = _live(now.live), _finished(now.finished)
        beams = zip(
            before.ids[0].numpy().tolist(), before.scores[0].numpy(), log_probs, strict=True
        )
        steps.append(
            [
                Beam(
                    vocabulary.id_to_piece(ids),
                    float(score),
                    _candidates(tuple(ids[1:]), own, kept, finished, vocabulary),
                )
                for ids, score, own in beams
                if score > search.NEVER / 2
            ]
        )
    return steps, [
        Finished(vocabulary.id_to_piece(list(ids)), one_line(vocabulary.decode(list(ids))), score)
        for ids, score in _finished(now.finished).items()
    ]


def _candidates(
    written: tuple[int, ...],
    log_probs: np.ndarray,
    kept: Scored,
    finished: Scored,
    vocabulary: SentencePieceProcessor,
) -> list[Candidate]:
    taken = {ids[-1] for ids in kept | finished if ids[:-1] == written}
    shown = taken | set(np.argpartition(-log_probs, _LIKELIEST)[:_LIKELIEST].tolist())
    return [
        Candidate(
            vocabulary.id_to_piece(i),
            float(np.exp(log_probs[i])),
            "dropped" if i not in taken else "finished" if i == EOS else "kept",
        )
        for i in sorted(shown, key=lambda i: (-log_probs[i], i))
    ]


def _live(beams: search.Hypotheses) -> Scored:
    return {tuple(ids[1:]): score for ids, score in _filled(beams)}


def _finished(beams: search.Hypotheses) -> Scored:
    return {tuple(ids[: ids.index(EOS) + 1]): score for ids, score in _filled(beams)}


def _filled(beams: search.Hypotheses) -> list[tuple[list[int], float]]:
    """Returns the beams that hold a hypothesis. A search that has ended has no live ones."""
    ids, scores = beams.ids.numpy(), beams.scores.numpy()
    filled = scores > search.NEVER / 2
    return list(zip(ids[filled].tolist(), scores[filled].tolist(), strict=True))
