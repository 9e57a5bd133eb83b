"""What is refused before TensorFlow loads, and before anything in the run's folder changes."""

import json
import os

from tfm_paper import checkpoints, storage
from tfm_paper.config import Config, DeviceConfig, ModelConfig, saved_settings
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir


def check_run(run: RunDir, config: Config) -> None:
    """Refuses settings that contradict the weights which the run will start from."""
    saved = saved_settings(run)
    if not saved:
        _refuse_other_work(run)
    if checkpoints.has_weights(run):
        _check_same_model(config, run)
        if config.optimizer != saved["optimizer"]:
            raise UserError(
                f"--optimizer={config.optimizer} cannot continue from the checkpoints of "
                f"{saved['optimizer']}. Name a new --model_dir, with --init_from={run.path}."
            )
        if config.init_from != saved["init_from"]:
            raise UserError(
                f"--init_from={config.init_from} comes too late: {run.path} has weights of its "
                "own. Name a new --model_dir."
            )
    elif config.init_from:
        parent = RunDir(config.init_from)
        if not (parent.read_settings() and checkpoints.has_weights(parent)):
            raise UserError(f"--init_from={config.init_from} holds no trained model.")
        _check_same_model(config, parent)


def check_same_data(run: RunDir, fingerprint: str) -> None:
    """The last guard, for a run whose prepared data was deleted and then made from other files."""
    if (state := checkpoints.newest_state(run)) and state["fingerprint"] != fingerprint:
        raise UserError(
            f"The training data is not what {run.path} has trained on ({state['data']}). "
            f"Delete {run.data}, and name the original files."
        )


def check_can_continue(run: RunDir) -> None:
    if checkpoints.has_weights(run) and not checkpoints.saved_steps(run):
        raise UserError(
            f"{run.path} has final weights, but no checkpoint to continue from. "
            f"Name a new --model_dir, with --init_from={run.path}."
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


def _refuse_other_work(run: RunDir) -> None:
    for path in (run.checkpoints, run.final, run.logs, run.metrics):
        if storage.exists(path) and (path == run.metrics or storage.list_dir(path)):
            raise UserError(
                f"{path} exists, but {run.config} does not, so this is not a run to continue, and "
                "training would overwrite it. Restore that file, or name another --model_dir."
            )


def _check_same_model(config: Config, owner: RunDir) -> None:
    saved = Config.for_run(owner.path)
    free = {"dropout"} if saved.positions == "learned" else {"dropout", "max_length"}
    spelt_out = {"d_k": "key_dim", "d_v": "value_dim"}
    for name in ("preset", *ModelConfig.names()):
        given, trained = (getattr(c, spelt_out.get(name, name)) for c in (config, saved))
        if name not in free and given != trained:
            raise UserError(
                f"--{name}={given} contradicts the model in {owner.path}, which has "
                f"--{name}={trained}. Leave the flag out, or train anew in another --model_dir."
            )
