"""Decides which settings a run keeps in `config.json`, and checks them when they are read back."""

import dataclasses
from typing import Any

from tfm_paper.config.flags import checked
from tfm_paper.config.presets import FINETUNE
from tfm_paper.config.settings import AllSettings
from tfm_paper.errors import UserError
from tfm_paper.storage.run_dir import RunDir

Values = dict[str, Any]  # Settings, by name.

_NEVER_SAVED = ("model_dir", "disclose_data")  # These hold for one command alone.


def settings_to_save(config: AllSettings) -> Values:
    """Returns the settings to write to `config.json`.

    Flags that apply only to the current invocation, such as `--disclose_data`, are left out.
    """
    settings = {name: v for name, v in AllSettings.of(config).items() if name not in _NEVER_SAVED}
    # Save `max_minutes` only until it has been converted to `train_steps`.
    if config.train_steps:
        settings["max_minutes"] = None
    elif not config.max_minutes:
        settings["max_minutes"] = saved_settings(RunDir(config.model_dir)).get("max_minutes")
    return settings


def saved_settings(run: RunDir) -> Values:
    """Returns all the settings of a saved run, or an empty dictionary for a new run.

    A setting that the file lacks gets its default. The run's preset is not applied again, because
    a preset may change between releases.
    """
    stored = run.read_settings()
    if not stored:
        return {}
    fields = {field.name: field for field in dataclasses.fields(AllSettings)}
    settings = AllSettings.defaults()
    del settings["source_lang"], settings["target_lang"]  # Their defaults depend on the corpus.
    for name, value in stored.items():
        if name not in fields:
            raise UserError(
                f"{run.config} has the setting {name!r}, which this tfm-paper does not know. "
                "Correct the file, or upgrade tfm-paper."
            )
        try:
            settings[name] = checked(fields[name], value)
        except UserError as error:
            raise UserError(f"{run.config} is damaged: {error} Correct it.") from error
    return {name: value for name, value in settings.items() if name not in _NEVER_SAVED}


def is_converted(settings: Values) -> bool:
    """Whether these are the settings of a pretrained model that the `convert` command imported."""
    return settings.get("preset") == FINETUNE and not settings["init_from"]
