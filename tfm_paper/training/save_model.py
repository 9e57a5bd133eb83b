"""`save_model`, which makes a model that Keras's `fit` has trained into a finished run."""

import dataclasses
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tfm_paper import log_filter
from tfm_paper.config import Config
from tfm_paper.config.settings import DROPOUTS
from tfm_paper.data import splits
from tfm_paper.data.manifest import Manifest
from tfm_paper.errors import UserError
from tfm_paper.export.saved_model import export_graph
from tfm_paper.inference.engines.tensorflow import TranslationGraph
from tfm_paper.model import Transformer, new_model
from tfm_paper.runs import checks, provenance
from tfm_paper.runs.alignment_choice import choose_alignment_rule
from tfm_paper.runs.provenance import RECIPE, Provenance, Stage
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.arrays import Arrays, weights_digest
from tfm_paper.storage.checkpoints import Checkpoint
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer


def save_model(
    model: Transformer, model_dir: str | os.PathLike[str], *, overwrite: bool = False
) -> None:
    """Saves a model's weights in a run that `prepare` made, and exports them for serving.

    Every command then takes the run. The optimizer's state is not kept.

    Args:
        model: From `build_transformer` or `load_model`, trained on that run's datasets.
        overwrite: Replace the weights of an earlier `save_model`. The checkpoints of `train` are
            never replaced.

    Raises:
        UserError: If the run's settings or vocabulary are not the model's, or it has weights.

    Example:
        >>> data = tfm_paper.prepare(tfm_paper.Config(model_dir="runs/fit", num_layers=1))
        >>> model = tfm_paper.build_transformer(data.config)
        >>> model.compile("adam", tfm_paper.TokenCrossentropy())
        >>> history = model.fit(data.train.take(2), verbose=0, shuffle=False)
        >>> tfm_paper.save_model(model, "runs/fit")
        >>> translator = tfm_paper.Translator.load("runs/fit")
    """
    run = RunDir(model_dir)
    manifest = Manifest.read(run)
    if not (manifest and run.read_settings()):
        raise UserError(
            f"{run.path} is not a prepared run, so it has no vocabulary or settings. First call "
            "tfm_paper.prepare with that model_dir, and the settings and corpus of this model."
        )
    with run.lock():
        checks.check_may_save_model(run, overwrite)
        config, tokenizer = Config.for_run(run.path), Tokenizer.load(run.path)
        _check_describes(config, tokenizer, model)
        weights = checkpoints.values(checkpoints.by_name(model.weights))
        if not all(np.isfinite(array).all() for array in weights.values()):
            raise UserError("Training has diverged: some of the model's weights are not finite.")
        record = _provenance(model, config, manifest.report.description)

        # The caller may be in a distribution strategy's scope, which would mirror the variables of
        # the export. A scope belongs to one thread.
        with log_filter.hide_native_logs(), ThreadPoolExecutor(1) as outside_the_scope:
            outside_the_scope.submit(_save_and_export, weights, record, config, tokenizer).result()


def _check_describes(config: Config, tokenizer: Tokenizer, model: Transformer) -> None:
    """Raises `UserError` unless a run's settings and vocabulary give exactly this model again."""
    if type(model) is not Transformer:
        raise UserError(
            f"A run cannot rebuild a {type(model).__name__}. save_model takes a model from "
            "build_transformer or load_model. If yours wraps one, save that."
        )
    described = dataclasses.replace(config, vocab_size=len(tokenizer))
    if name := checks.differing_model_setting(described, model.config):
        raise UserError(
            f"The model has {name}={getattr(model.config, name)!r}, and the run in "
            f"{config.model_dir} has {name}={getattr(described, name)!r}. Build the model from the "
            "config that prepare returns, as in build_transformer(data.config)."
        )
    made_for = getattr(model.config, "model_dir", "")
    if (
        made_for
        and files.exists(RunDir(made_for).vocabulary)
        and Tokenizer.load(made_for) != tokenizer
    ):
        raise UserError(
            f"The model was made for the vocabulary of {made_for}, and {config.model_dir} has "
            f'another. To fine-tune a run, prepare the new data with init_from="{made_for}".'
        )


def _provenance(model: Transformer, config: Config, data: str) -> Provenance:
    """Returns what is known of how the model was trained. Keras's own settings are not recorded."""
    optimizer = getattr(model, "optimizer", None)
    updates = int(optimizer.iterations.numpy()) if optimizer else 0
    recipe = dict.fromkeys(RECIPE) | {name: getattr(model.config, name) for name in DROPOUTS}
    recipe |= {name: getattr(config, name) for name in ("batch_tokens", "replay", "vary_pairs")}
    if optimizer:
        recipe["optimizer"] = f"Keras's {type(optimizer).__name__}"
        recipe["loss"] = provenance.loss_name(model.loss)
    parent = TrainedRun.open(config.init_from).provenance if config.init_from else Provenance(0)
    return Provenance(
        step=updates,
        data=data,
        history=[*parent.history, Stage(data, updates, recipe)],
        weights="the weights that save_model was given",
        origin=parent.origin,
    )


def _save_and_export(
    weights: Arrays, record: Provenance, config: Config, tokenizer: Tokenizer
) -> None:
    run = RunDir(config.model_dir)
    model = new_model(config, tokenizer)  # In float32, on one device, as every command loads it.
    checkpoints.assign(checkpoints.by_name(model.weights), weights)

    pairs = [] if record.origin else splits.read_stored(run.data, "validation")
    inputs = provenance.current_inputs(run, config)
    inputs |= {"vocabulary": tokenizer.digest, "weights": weights_digest(weights)}
    alignment = choose_alignment_rule(model, tokenizer, pairs)
    record = dataclasses.replace(record, inputs=inputs, alignment=alignment)
    Checkpoint.final(run).save(dataclasses.asdict(record), weights=weights)
    graph = TranslationGraph([model], tokenizer, config)
    export_graph(graph, TrainedRun(run, config), has_lock=True)
