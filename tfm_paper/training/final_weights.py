"""Ends a run: chooses its final weights by their validation loss, scores them and saves them."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfm_paper import metrics
from tfm_paper.errors import CorruptFileError
from tfm_paper.runs import provenance
from tfm_paper.runs.alignment_choice import choose_alignment_rule
from tfm_paper.runs.provenance import Evaluation, Provenance, Stage
from tfm_paper.runs.trainer_state import TrainingResult
from tfm_paper.storage import checkpoints
from tfm_paper.storage.arrays import Arrays, weights_digest
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.training.trainer import Trainer
from tfm_paper.training.validation import Pairs, Validation

log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    """Weights that the run might end with."""

    name: str
    read: Callable[[], Arrays]  # Reads them on demand, so that only one set is in memory.
    history: list[Stage]
    loss: float | None = None


def save_final_weights(trainer: Trainer) -> TrainingResult:
    """Saves to `final/` the weights with the lowest validation loss, and returns their scores.

    It chooses among the last step's weights, the best checkpoint, the average of the latest
    checkpoints and, in fine-tuning, the weights that the run began with. The chosen weights stay
    loaded in `trainer.validation.model`, ready for export.
    """
    state, validation = trainer.state, trainer.validation
    last = _last_weights(trainer)
    candidates: list[_Candidate | None] = [last]

    # Step 0 has the parent's weights. However short the time is, no run may end on worse ones.
    parent = None
    if Checkpoint.at(trainer.run, 0).is_finished():
        parent = _with_loss(_parent_weights(trainer), validation)
        candidates = [last if last.loss else _with_loss(last, validation), parent]
    candidates += [_with_loss(other, validation) for other in _other_weights(trainer)]
    best = min(filter(None, candidates), key=lambda c: math.inf if c.loss is None else c.loss)
    log.info("Scoring and exporting %s.", best.name)

    evaluations = _evaluate(trainer, [best, parent] if parent and parent is not best else [best])
    after = evaluations[0]
    before = evaluations[-1] if parent else None
    weights = best.read()  # Only now, so that no spare copy is in memory during the searches.
    validation.load(weights)
    # A pretrained model keeps to the test that `convert` gave it, so that its rule seldom changes.
    pairs = [] if state.origin else validation.pairs
    alignment = choose_alignment_rule(validation.model, validation.tokenizer, pairs)

    final = Provenance(
        step=state.step,
        data=state.data,
        history=best.history,
        inputs=state.inputs | {"weights": weights_digest(weights)},
        weights=best.name,
        valid_loss=after.valid_loss,
        valid=after.valid,
        test=after.test,
        parent_valid=after.parent_valid,
        overlap=trainer.data.report.overlap,
        parent=before,
        origin=state.origin,
        alignment=alignment,
    )
    Checkpoint.final(trainer.run).save(dataclasses.asdict(final), weights=weights)
    return TrainingResult.of(final)


def _last_weights(trainer: Trainer) -> _Candidate:
    """Returns the last training step's weights, as a candidate for the run's final weights.

    If that step has not been logged or validated yet, this function does so first.
    """
    state = trainer.state
    # These rows are logged after the checkpoint, so they are removed again if the run is extended.
    if state.window:
        trainer.report_metrics()
    loss = state.valid_losses.get(state.step)
    if loss is None:
        loss = trainer.validate(trainer.time_limit.must_stop_scoring)
    trainer.flush_logs()
    history = provenance.history_before(state.history, 0)
    return _Candidate(f"the weights of step {state.step}", trainer.weights, history, loss)


def _parent_weights(trainer: Trainer) -> _Candidate:
    history = provenance.history_before(trainer.state.history, trainer.state.step)
    return _Candidate("the parent's weights", Checkpoint.at(trainer.run, 0).arrays, history)


def _other_weights(trainer: Trainer) -> Iterator[_Candidate]:
    """Yields candidates for the run's final weights, other than the last training step's weights.

    They are the average of the latest checkpoints, the best earlier checkpoint, and any weights
    that an earlier command chose at this same step. It stops early if `--max_minutes` runs out.
    """
    run, state = trainer.run, trainer.state
    # An earlier command may have chosen weights at this step, from checkpoints that are now gone.
    with contextlib.suppress(CorruptFileError):
        final = Checkpoint.final(run)
        earlier = final.state(Provenance.from_state)
        other_averaging = provenance.changed(earlier.inputs, state.inputs, ["average_checkpoints"])
        if earlier.weights and earlier.step == state.step and not other_averaging:
            yield _Candidate(earlier.weights, final.arrays, earlier.history)
    for name, steps in trainer.checkpoints.candidates(state, trainer.config).items():
        if trainer.time_limit.must_stop_scoring():
            return
        read = functools.partial(checkpoints.average, [Checkpoint.at(run, step) for step in steps])
        history = provenance.history_before(state.history, state.step - max(steps))
        yield _Candidate(name, read, history)


def _with_loss(candidate: _Candidate, validation: Validation) -> _Candidate | None:
    """Measures a candidate's validation loss. Returns None if its files are damaged."""
    try:
        return candidate._replace(loss=validation.loss_of(candidate.read()))
    except CorruptFileError as error:
        log.warning("%s So %s cannot be used.", error, candidate.name)
        return None


def _evaluate(trainer: Trainer, candidates: list[_Candidate]) -> list[Evaluation]:
    """Scores each candidate on each held-out set, with beam search.

    It takes one set at a time. If the time runs out, a fine-tuning then still has both its scores,
    before and after, on the earlier sets.
    """
    config, validation = trainer.config, trainer.validation

    def score(candidate: _Candidate, pairs: Pairs, name: str) -> metrics.Scores | None:
        if not pairs:
            return None
        validation.load(candidate.read())
        out_of_time = trainer.time_limit.must_stop_scoring
        translations = validation.translate(pairs, config.beam_size, out_of_time)
        if translations is None:
            log.warning("--max_minutes left no time to score the %s set. Use `evaluate`.", name)
            return None
        return metrics.score(translations, [target for _, target in pairs], config.target_lang)

    parent_pairs = validation.truncated(trainer.data.parent_valid)
    valid = [score(one, validation.pairs, "validation") for one in candidates]
    parent_valid = [score(one, parent_pairs, "parent's validation") for one in candidates]
    test = [score(one, trainer.data.test, "test") for one in candidates]
    losses = [one.loss for one in candidates]
    return list(map(Evaluation, losses, valid, test, parent_valid))
