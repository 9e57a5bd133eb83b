"""What is refused before TensorFlow loads, and before anything in the run's folder changes."""

import contextlib
import fnmatch
import json
import os
from typing import Any

from tfm_paper.config import Config, saved_settings
from tfm_paper.config.presets import FINETUNE
from tfm_paper.config.settings import DROPOUTS, LANGUAGES, DeviceConfig, ModelConfig
from tfm_paper.data import splits
from tfm_paper.data.manifest import Manifest
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.runs import model_card, trust
from tfm_paper.runs.provenance import EDITED, Provenance
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code
from tfm_paper.training.callbacks.stopping import is_finished
from tfm_paper.training.state import TrainerState


def check_has_a_start(config: Config) -> None:
    if config.is_converted:
        run = RunDir(config.model_dir)
        raise UserError(
            f"{run.path} is a pretrained model, which stays as it is. To fine-tune it, name a new "
            f"--model_dir, with --init_from={run.path}."
            if saved_settings(run).get("preset") == FINETUNE
            else f"--preset={FINETUNE} needs a model to start from. Name one with --init_from."
        )


def check_folder(run: RunDir) -> None:
    """Refuses a folder that is not a run, and holds something under one of a run's names."""
    files.check_native(run.path)
    if run.read_settings():
        return
    taken = [path for path in (run.checkpoints, run.final) if _is_taken(path)]
    # A preparation whose settings were never saved has passed this check before.
    if not (Manifest.read(run) or files.exists(files.draft_of(Manifest.path(run)))):
        shards = fnmatch.filter(files.list_dir(run.data), "train-*.npz")
        ours = [run.vocabulary, Manifest.path(run), *(f"{run.data}/{name}" for name in shards)]
        ours += [path for name in splits.NAMES for path in splits.paths(run.data, name)]
        exports = (os.path.join(run.export, name) for name in files.list_dir(run.export))
        ours += [path for path in exports if not files.exists(model_card.path_in(path))]
        taken += filter(_is_taken, [*ours, run.logs, run.metrics])
    if taken := taken + [path for path in (run.data, run.export) if os.path.isfile(path)]:
        raise UserError(
            f"{taken[0]} exists, but {run.config} does not, so this is not a run to continue, and "
            "a new run would overwrite it. Name another --model_dir, or restore that file."
        )


def check_run(run: RunDir, config: Config) -> None:
    """Refuses settings that contradict the weights which the run will start from."""
    saved = saved_settings(run)
    if saved:
        trust.check_classes(config)
    if checkpoints.has_weights(run):
        if config.init_from != saved["init_from"]:
            raise UserError(
                f"--init_from={config.init_from} comes too late: {run.path} has weights of its "
                "own. Name a new --model_dir."
            )
        _check_same_model(config, run)
        _check_same_languages(config, run, saved)
        if config.optimizer != saved["optimizer"]:
            raise UserError(
                f"--optimizer={config.optimizer} cannot continue from the checkpoints of "
                f"{saved['optimizer']}. Name a new --model_dir, with --init_from={run.path}."
            )
    elif config.init_from:
        parent = RunDir(config.init_from)
        if not (parent.read_settings() and checkpoints.has_weights(parent)):
            raise UserError(f"--init_from={config.init_from} holds no trained model.")
        _check_same_model(config, parent)


def check_same_data(run: RunDir, fingerprint: str) -> None:
    """The last guard, for a run whose prepared data was deleted, and whose files have changed."""
    state = checkpoints.first_state(checkpoints.newest_first(run), TrainerState.from_state)
    if state and state.fingerprint != fingerprint:
        raise UserError(
            f"The training data is not what {run.path} has trained on ({state.data}). "
            "Name the original files."
        )


def check_can_continue(run: RunDir) -> None:
    """Refuses to train where it would cost the user weights that cannot be made again."""
    final = Checkpoint(run.final)
    with contextlib.suppress(CorruptFileError):
        if final.state(Provenance.from_state).checked(final.arrays(), {}).weights == EDITED:
            raise UserError(
                f"The weights in {run.final} were changed after training, which would replace "
                f"them. Move that folder away, or start a new run with --init_from={run.path}."
            )
    if checkpoints.has_weights(run) and not checkpoints.saved_steps(run):
        raise UserError(
            f"{run.path} has final weights, but no checkpoint to continue from. "
            f"Name a new --model_dir, with --init_from={run.path}."
        )


def check_has_its_loss(run: RunDir, config: Config, loss: object) -> None:
    """A run that stores only the name of its loss must not go on with the paper's, unseen."""
    if loss is not None:
        return
    state = checkpoints.first_state(checkpoints.newest_first(run), TrainerState.from_state)
    if not (state and state.history) or is_finished(state, config):
        return
    if name := state.history[-1].loss:
        raise UserError(
            f"{run.path} trains with a loss of your own, {truncate(name)}. Give it again, as in "
            "tfm_paper.train(config, loss=...). To go on with the paper's loss, name a new "
            f"--model_dir, with --init_from={run.path}."
        )


def check_final_is_older(run: RunDir, step: int) -> None:
    """A run whose last checkpoints have gone may end before the step of its final weights."""
    final = checkpoints.first_state([Checkpoint(run.final)], Provenance.from_state)
    if final and final.step > step:
        raise UserError(
            f"Training ended at step {step:,}, and {run.final} has the weights of step "
            f"{final.step:,}, which stay. Train on to that step, or move that folder away."
        )


def is_chief(config: DeviceConfig) -> bool:
    """Whether this process writes the run: as in TensorFlow, the chief or else worker 0."""
    if config.strategy != "multi_worker":
        return True
    try:
        spec = json.loads(os.environ["TF_CONFIG"])
        cluster, kind, index = spec["cluster"], spec["task"]["type"], int(spec["task"]["index"])
        cluster[kind][index]
    except (LookupError, ValueError, TypeError) as error:
        raise UserError(
            f"--strategy=multi_worker needs a valid TF_CONFIG in the environment ({error!r}), such "
            'as {"cluster": {"worker": ["a:2222", "b:2222"]}, '
            '"task": {"type": "worker", "index": 0}}'
        ) from error
    return kind == "chief" or ("chief" not in cluster and index == 0)


def _is_taken(path: str) -> bool:
    return files.exists(path) and not files.is_empty_folder(path)


def _check_same_languages(config: Config, run: RunDir, saved: dict[str, Any]) -> None:
    """A run that named none may be given its languages later."""
    for name in LANGUAGES:
        given, trained = getattr(config, name), saved.get(name, "")
        if len({language_code(given), language_code(trained)} - {""}) > 1:
            raise UserError(
                f"--{name}={given} contradicts the weights in {run.path}, which were trained with "
                f"--{name}={trained}. Name a new --model_dir, or correct config.json."
            )


def _check_same_model(config: Config, owner: RunDir) -> None:
    trained_run = TrainedRun.open(owner.path)
    trained_run.tokenizer  # noqa: B018  (It refuses a vocabulary that is not the weights'.)
    saved = trained_run.config
    free = {*DROPOUTS} if saved.positions == "learned" else {*DROPOUTS, "max_length"}
    if owner.path != RunDir(config.model_dir).path:
        free.add("preset")  # A fine-tuning takes its recipe alone. The sizes are the parent's.
    for name in ("preset", *ModelConfig.names()):
        given, trained = (c.spelt_out().get(name, getattr(c, name)) for c in (config, saved))
        if name not in free and given != trained:
            raise UserError(
                f"--{name}={given} contradicts the model in {owner.path}, which has "
                f"--{name}={trained}. Leave the flag out, or train anew in another --model_dir."
            )
