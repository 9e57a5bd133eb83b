"""The end of a run: averages its checkpoints, chooses the final weights, scores and saves them."""

import contextlib
import dataclasses
import logging
from collections.abc import Callable, Iterator

from tfm_paper import checkpoints, metrics, provenance
from tfm_paper.checkpoints import Checkpoint
from tfm_paper.data.prepare import PreparedData
from tfm_paper.errors import Damaged
from tfm_paper.provenance import Figures, Provenance, Stage
from tfm_paper.run_dir import RunDir
from tfm_paper.stored import Arrays
from tfm_paper.training.callbacks.validation import Pairs, Validation
from tfm_paper.training.state import TrainerState, TrainingResult, result_of
from tfm_paper.training.trainer import Trainer

log = logging.getLogger(__name__)

_UNTOUCHED = "the untouched weights, which fine-tuning did not improve"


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

    chosen, weights = f"the weights of step {state.step}", trainer.weights()
    history = provenance.rewound(state.history, 0)
    untouched = _untouched(run) if config.keeps_untouched else None
    if untouched:  # However short the time is, since no run may end on worse.
        loss, untouched_loss = (validation.loss_of(own) for own in (weights, untouched))
        if untouched_loss < loss:
            chosen, weights, loss = _UNTOUCHED, untouched, untouched_loss
            history = provenance.rewound(state.history, state.step)
    for name, candidate, its_history in _others(run, state, candidates, out_of_time):
        its_loss = validation.loss_of(candidate)
        if loss is None or its_loss < loss:
            chosen, weights, history, loss = name, candidate, its_history, its_loss
    log.info("Scoring and exporting %s.", chosen)

    def score(pairs: Pairs, name: str) -> metrics.Scores | None:
        translations = validation.translate(pairs, config.beam_size, out_of_time)
        if translations is None:
            log.warning("--max_minutes left no time to score the %s set. Use `evaluate`.", name)
        references = [target for _, target in pairs]
        return metrics.score(translations, references, config.target_lang) if translations else None

    def figures(weights: Arrays, loss: float | None) -> Figures:
        validation.load(weights)
        return Figures(loss, score(validation.pairs, "validation"), score(data.test, "test"))

    after, before = figures(weights, loss), None
    if untouched:
        before = after if weights is untouched else figures(untouched, untouched_loss)
        validation.load(weights)
    basis = state.basis | {"weights": provenance.digest(weights)}
    final = Provenance(
        step=state.step,
        data=state.data,
        history=history,
        basis=basis,
        weights=chosen,
        **vars(after),
        overlap=data.report.overlap,
        untouched=before,
        origin=state.origin,
    )
    Checkpoint(run.final).save(dataclasses.asdict(final), weights=weights)
    return result_of(final)


def _untouched(run: RunDir) -> Arrays | None:
    try:
        return Checkpoint.at(run, 0).arrays()
    except Damaged as error:
        log.warning("%s So the result cannot be compared with the untouched model.", error)
        return None


def _others(
    run: RunDir,
    state: TrainerState,
    candidates: dict[str, list[int]],
    out_of_time: Callable[[], bool],
) -> Iterator[tuple[str, Arrays, list[Stage]]]:
    """Yields the name, the weights and the history of each that may beat the last weights."""
    # Those that an earlier command chose at this step. Their checkpoints may have gone since.
    with contextlib.suppress(Damaged):
        earlier = Checkpoint(run.final).state(Provenance.from_state)
        other_choice = provenance.differ(earlier.basis, state.basis, "average_checkpoints")
        if earlier.weights and earlier.step == state.step and not other_choice:
            yield earlier.weights, Checkpoint(run.final).arrays(), earlier.history
    for name, steps in candidates.items():
        if out_of_time():
            return
        try:
            weights = checkpoints.average([Checkpoint.at(run, step) for step in steps])
        except Damaged as error:
            log.warning("%s So %s cannot be used.", error, name)
        else:
            yield name, weights, provenance.rewound(state.history, state.step - max(steps))
