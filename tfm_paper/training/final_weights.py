"""The end of a run: averages its checkpoints, chooses the final weights, scores and saves them."""

import contextlib
import dataclasses
import functools
import logging
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfm_paper import metrics
from tfm_paper.data.prepare import PreparedData
from tfm_paper.errors import CorruptFileError
from tfm_paper.runs import provenance
from tfm_paper.runs.provenance import Figures, Provenance, Stage
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.records import Arrays
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training.callbacks.validation import Pairs, Validation
from tfm_paper.training.state import TrainerState, TrainingResult, result_of
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)


class _Candidate(NamedTuple):
    name: str
    read: Callable[[], Arrays]  # So that only one is in memory at a time.
    history: list[Stage]
    loss: float | None = None


def save_final_weights(
    run: RunDir,
    trainer: Trainer,
    validation: Validation,
    data: PreparedData,
    candidates: dict[str, list[int]],
    out_of_time: Callable[[], bool],
) -> TrainingResult:
    """Keeps the weights with the lowest validation loss, and leaves them in `validation.model`."""
    config, state = trainer.config, trainer.state

    # These rows come after the checkpoint, so they go again if the run is extended.
    if state.window:
        trainer.report_metrics()
    loss = state.valid_losses.get(state.step)
    if loss is None:
        loss = validation.validate(trainer, out_of_time)
    trainer.flush_logs()
    history = provenance.rewound(state.history, 0)
    last = _Candidate(f"the weights of step {state.step}", trainer.weights, history, loss)

    def measured(candidate: _Candidate) -> _Candidate | None:
        try:
            return candidate._replace(loss=validation.loss_of(candidate.read()))
        except CorruptFileError as error:
            log.warning("%s So %s cannot be used.", error, candidate.name)
            return None

    found, untouched = [last], None
    # Step 0 has the parent's weights. However short the time is, no run may end on worse ones.
    if Checkpoint.at(run, 0).is_finished():
        untouched = measured(_untouched(run, state))
        found = [*filter(None, [last if last.loss else measured(last), untouched])]
    found += filter(None, map(measured, _others(run, state, candidates, out_of_time)))
    best = min(found, key=lambda candidate: math.inf if candidate.loss is None else candidate.loss)
    log.info("Scoring and exporting %s.", best.name)

    def score(pairs: Pairs, name: str) -> metrics.Scores | None:
        translations = validation.translate(pairs, config.beam_size, out_of_time)
        if translations is None:
            log.warning("--max_minutes left no time to score the %s set. Use `evaluate`.", name)
        references = [target for _, target in pairs]
        return metrics.score(translations, references, config.target_lang) if translations else None

    def figures(loss: float | None) -> Figures:
        return Figures(loss, score(validation.pairs, "validation"), score(data.test, "test"))

    validation.load(weights := best.read())
    after = figures(best.loss)
    before = after if untouched is best else None
    if untouched and untouched is not best:
        validation.load(untouched.read())
        before = figures(untouched.loss)
        validation.load(weights)
    final = Provenance(
        step=state.step,
        data=state.data,
        history=best.history,
        basis=state.basis | {"weights": provenance.digest(weights)},
        weights=best.name,
        **vars(after),
        overlap=data.report.overlap,
        untouched=before,
        origin=state.origin,
    )
    Checkpoint(run.final).save(dataclasses.asdict(final), weights=weights)
    return result_of(final)


def _untouched(run: RunDir, state: TrainerState) -> _Candidate:
    history = provenance.rewound(state.history, state.step)
    return _Candidate("the untouched weights", Checkpoint.at(run, 0).arrays, history)


def _others(
    run: RunDir,
    state: TrainerState,
    candidates: dict[str, list[int]],
    out_of_time: Callable[[], bool],
) -> Iterator[_Candidate]:
    """Yields each of the others that may beat the last weights."""
    # Those that an earlier command chose at this step. Their checkpoints may have gone since.
    with contextlib.suppress(CorruptFileError):
        earlier = Checkpoint(run.final).state(Provenance.from_state)
        other_choice = provenance.differ(earlier.basis, state.basis, "average_checkpoints")
        if earlier.weights and earlier.step == state.step and not other_choice:
            yield _Candidate(earlier.weights, Checkpoint(run.final).arrays, earlier.history)
    for name, steps in candidates.items():
        if out_of_time():
            return
        read = functools.partial(checkpoints.average, [Checkpoint.at(run, step) for step in steps])
        yield _Candidate(name, read, provenance.rewound(state.history, state.step - max(steps)))
