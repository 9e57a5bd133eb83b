"""Runs the search that translates one step at a time, and notes what each step decides."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from tfm_paper.explain.trace import Beam, Candidate, Finished
from tfm_paper.inference import decoder_step, search
from tfm_paper.inference.graph_loops import GraphLoops
from tfm_paper.inference.loops import Loops
from tfm_paper.model import Transformer
from tfm_paper.settings import EXTRA_LENGTH, SearchConfig
from tfm_paper.text import one_line
from tfm_paper.tokenizer import Tokenizer

_LIKELIEST = 5  # Next pieces noted for each beam.

Scored = dict[tuple[int, ...], float]  # Hypotheses by their ids, best first.


def follow_search(
    model: Transformer, tokenizer: Tokenizer, source: Sequence[int], config: SearchConfig
) -> tuple[list[list[Beam]], list[Finished]]:
    """Returns the beams before each step, and the finished hypotheses, best first."""
    steps, finished = _follow(model, tokenizer, source, config, ban_loops=False)
    if config.stop_loops and Loops(tokenizer).first(source, tokenizer.to_ids(finished[0].pieces)):
        return _follow(model, tokenizer, source, config, ban_loops=True)
    return steps, finished


def _follow(
    model: Transformer,
    tokenizer: Tokenizer,
    source: Sequence[int],
    config: SearchConfig,
    ban_loops: bool,
) -> tuple[list[list[Beam]], list[Finished]]:
    step, state = decoder_step.begin([model], tf.constant([source]), config.beam_size)
    log_probs = np.empty((0, 0))  # The last step's: [beam, vocabulary].

    def watched(ids: tf.Tensor, state: search.State) -> tuple[tf.Tensor, search.State]:
        nonlocal log_probs
        result, state = step(ids, state)
        log_probs = result.numpy()
        return result, state

    loops = GraphLoops(tokenizer)
    allowed, ban = loops.allowed(tf.constant([source])), tf.constant(ban_loops)
    guarded, state = loops.banned_from(watched, state, allowed, config.beam_size, ban)
    limit = tf.constant([len(source) + EXTRA_LENGTH])
    now, steps = search.start(state, limit, config.beam_size), []
    while tf.size(now.rows):
        before, now = now.live, search.advance(now, guarded, limit, config.alpha, n_best=1)
        # The fates are read off the search's own state, so none of its rules is repeated here.
        taken, beams = _scored(now.live) | _scored(now.finished), []
        for row in np.flatnonzero(before.scores[0] > search.NEVER / 2):
            ids, score = before.ids[0, row].numpy().tolist(), float(before.scores[0, row])
            candidates = _candidates(tuple(ids[1:]), log_probs[row], taken, tokenizer)
            beams.append(Beam(tokenizer.to_pieces(ids), score, candidates))
        steps.append(beams)
    return steps, [
        Finished(tokenizer.to_pieces(ids), one_line(tokenizer.decode(ids)), score)
        for ids, score in _scored(now.finished).items()
    ]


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
