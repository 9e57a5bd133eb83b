"""All settings of a run together: how they are ranked, and how they are saved."""

import dataclasses
import difflib
import os
from collections.abc import Iterable, Mapping
from dataclasses import InitVar, dataclass
from types import MappingProxyType
from typing import Any, Self

from tfm_paper.config.flags import checked, each, setting
from tfm_paper.config.presets import FINETUNE, MINUTES_TO_FILL, PRESETS, TINY_ON_THE_DEMO
from tfm_paper.config.settings import (
    LANGUAGES,
    TRAINING_SETS,
    CorpusConfig,
    DeviceConfig,
    LearningConfig,
    ModelConfig,
    RunConfig,
    SearchConfig,
    TrainingConfig,
)
from tfm_paper.errors import UserError
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.languages import is_one_language, language_code


@dataclass(frozen=True, init=False)
class Config(
    SearchConfig, DeviceConfig, LearningConfig, TrainingConfig, ModelConfig, CorpusConfig, RunConfig
):
    """All settings of a run, by the names of their flags.

    `Config(preset="base", num_layers=2)` is the base model with two layers. With `init_from`, the
    preset is `finetune`, and the model, the search and the languages are the parent's.
    """

    from_labels: tuple[str, ...] = setting(
        (), "No flag: those of the two languages that the corpus's labels gave.", choices=LANGUAGES
    )

    # What the demo supplied, since no corpus was named. It is no field, and so is not saved.
    _of_the_demo: InitVar[Mapping[str, Any]] = MappingProxyType({})

    def __init__(self, **given: Any) -> None:
        of_the_demo = given.pop("_of_the_demo", None)  # `dataclasses.replace` passes it on.
        for name in given.keys() - set(self.names()):
            close = difflib.get_close_matches(name, self.names(), n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise UserError(f"There is no setting {name!r}.{hint}")
        # A saved run and a copy have all the model's settings, and no longer need their parent.
        if given.get("init_from") and not given.keys() >= set(ModelConfig.names()):
            given = _inherited(RunDir(given["init_from"]), given) | given
        preset = given.get("preset", "tiny")
        values = self.defaults() | PRESETS.get(str(preset), {})
        if not any(given.get(name) for name in TRAINING_SETS):
            demo: dict[str, Any] = {"source_lang": "zh", "target_lang": "en"}
            demo |= TINY_ON_THE_DEMO if preset == "tiny" else {}
            values |= demo
            of_the_demo = of_the_demo or _only(demo, demo.keys() - given.keys())
        elif given.get("dataset"):
            values["source_lang"] = _other_language(given.get("target_lang"))
            values["target_lang"] = _other_language(given.get("source_lang", values["source_lang"]))
        values |= given | {"_of_the_demo": of_the_demo or {}}
        if values["train_steps"] == 0 and values["max_minutes"] is None:
            values["max_minutes"] = MINUTES_TO_FILL
        for name, value in values.items():
            object.__setattr__(self, name, value)
        self.__post_init__()

    @classmethod
    def for_run(cls, model_dir: str | os.PathLike[str], **given: Any) -> Self:
        """Ranks settings as the commands do: defaults < preset < the run's saved ones < `given`."""
        run = RunDir(model_dir)
        saved = saved_settings(run)
        saved = _for_the_corpus(saved, given) if saved else saved
        if saved and given.get("preset", saved.get("preset")) != saved.get("preset"):
            # Another preset is another recipe, as after `prepare`: the corpus and the parent stay.
            saved = _only(saved, [*CorpusConfig.names(), "from_labels", "init_from"])
        if given.get("train_steps"):
            saved.pop("max_minutes", None)  # They stood for the length, which is now given.
        parents = [settings.get("init_from") for settings in (given, saved)]
        if all(parents) and len({os.path.realpath(str(parent)) for parent in parents}) == 1:
            del given["init_from"]  # The same folder, however it is spelt.
        if given.get("init_from") and given["init_from"] != saved.get("init_from"):
            if not saved_settings(RunDir(given["init_from"])):
                raise UserError(f"--init_from={given['init_from']} holds no trained model.")
            saved = _for_a_new_parent(saved, given.get("preset", FINETUNE))
        return cls(**(saved | given | {"model_dir": run.path}))

    @property
    def is_converted(self) -> bool:
        """Whether `convert` made the run, which then has no corpus and is never trained."""
        return _is_converted(vars(self))

    def save(self) -> None:
        RunDir(self.model_dir).write_settings(settings_to_save(self))


def settings_to_save(config: Config) -> dict[str, Any]:
    """Leaves out what holds for one command alone.

    That is `disclose_data`, and `max_minutes` once it has been converted to `train_steps`.
    """
    settings = dataclasses.asdict(config)
    del settings["disclose_data"]
    run = RunDir(settings.pop("model_dir"))
    planned = config.max_minutes or saved_settings(run).get("max_minutes")
    return settings | {"max_minutes": None if config.train_steps else planned}


def with_corpus(config: Config, **files: str) -> Config:
    """Returns the settings as they would be, had they named `files` from the start."""
    of_the_demo = vars(config)["_of_the_demo"].items()
    chosen = {n: value for n, value in Config.of(config).items() if (n, value) not in of_the_demo}
    return Config(**chosen | files)


def saved_settings(run: RunDir) -> dict[str, Any]:
    """Returns all settings of a run, or none for a new one.

    One that the run lacks has its default. Its preset has no say: that may have changed since.
    """
    if not (stored := run.read_settings()):
        return {}
    fields, saved = {field.name: field for field in dataclasses.fields(Config)}, Config.defaults()
    del saved["model_dir"], saved["source_lang"], saved["target_lang"]  # These follow from others.
    for name, value in stored.items():
        if name not in fields:
            raise UserError(
                f"{run.config} has the setting {name!r}, which this tfm-paper does not know. "
                "Correct the file, or upgrade tfm-paper."
            )
        try:
            saved[name] = checked(fields[name], value, saved=True)
        except UserError as error:
            raise UserError(f"{run.config} is damaged: {error} Correct it.") from error
    if saved["train_steps"] or not saved["max_minutes"]:
        saved["max_minutes"] = None  # Format 1 saved any command's bound.
    del saved["disclose_data"]  # Only a flag can ask for it.
    return saved


def is_from_preset(config: Config, name: str) -> bool:
    return getattr(config, name) == (config.defaults() | PRESETS[config.preset])[name]


def _for_the_corpus(saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the saved settings that belong to another corpus than the given one."""
    old, new = (CorpusConfig(**_only(one, CorpusConfig.names())) for one in (saved, given))
    stale: set[str] = set()
    if not new.is_demo and not any(saved[name] and given.get(name) for name in TRAINING_SETS):
        # A corpus of another kind replaces the saved one, and does not mix with it.
        stale = {*CorpusConfig.names(), "from_labels", *(TINY_ON_THE_DEMO if old.is_demo else ())}
        if saved["init_from"]:  # Its direction is its parent's, whatever the corpus.
            stale -= set(LANGUAGES)
    elif new.corpora:  # The given ones are all that there are.
        stale = {"train_file", "train_source", *(() if new.train_source else ["train_target"])}
        if new.corpora != old.corpora:
            stale |= {"corpus_weights", *(["columns"] if each(old.columns)[1:] else ())}
    read_by = (*TRAINING_SETS, "columns", *LANGUAGES)
    if any(getattr(new, name) != getattr(old, name) for name in read_by if name in given):
        stale |= {"from_labels", *saved["from_labels"]}
    return {name: saved[name] for name in saved.keys() - stale}


def _for_a_new_parent(saved: dict[str, Any], preset: str) -> dict[str, Any]:
    """Leaves out the saved settings, as of `prepare`, that `--init_from` now decides."""
    if saved.get("preset") == preset:
        kept = saved.keys() - set(ModelConfig.names())
    else:  # A recipe for new weights would ruin the parent's.
        kept = saved.keys() & set(CorpusConfig.names())
    kept -= {"from_labels", *saved.get("from_labels", ())}
    kept -= {name for name in LANGUAGES if not saved.get(name)}
    return _only(saved, kept)


def _inherited(parent_run: RunDir, given: dict[str, Any]) -> dict[str, Any]:
    """Returns the defaults of a run that fine-tunes `parent_run`."""
    parent = saved_settings(parent_run)
    inherited = {"preset": FINETUNE} | _only(parent, ModelConfig.names())
    if given.get("preset", FINETUNE) == FINETUNE:  # Any other preset has a search of its own.
        inherited |= _only(parent, SearchConfig.names())
    for side, other_side in (LANGUAGES, reversed(LANGUAGES)):
        if not (language := parent.get(side)):
            continue
        # A converted model may name a group, such as ROMANCE. The corpus is in one of its members.
        is_a_group = _is_converted(parent) and not is_one_language(language)
        # As with `--source_lang=de` for an en-de parent, which cannot mean de-de.
        is_taken = language_code(language) == language_code(given.get(other_side, "")) != ""
        if not (is_a_group or is_taken):
            inherited[side] = language
    return inherited


def _is_converted(settings: dict[str, Any]) -> bool:
    """Only `convert` makes a run that has the fine-tuning preset and no parent."""
    return settings.get("preset") == FINETUNE and not settings["init_from"]


def _only(settings: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: settings[name] for name in names if name in settings}


def _other_language(language: object) -> str:
    """A --dataset has English on one side, and by default German on the other."""
    return "de" if language_code(str(language)) == "en" else "en"
