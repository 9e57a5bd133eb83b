"""Reads the settings and the vocabulary of a T5 model (Raffel et al. 2020), for one language."""

import dataclasses
import re
from typing import Any

from tfm_paper.errors import UserError
from tfm_paper.pretrained.checks import UnsupportedModelError
from tfm_paper.pretrained.description import Description, parse_config, tokenizer_of
from tfm_paper.pretrained.repository import Repository
from tfm_paper.pretrained.t5_config import T5Config
from tfm_paper.pretrained.t5_weights import from_t5_weights
from tfm_paper.storage import files, records
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code
from tfm_paper.text.t5_vocabulary import PIECES, TASK, Task

_TRANSLATION_TASK = re.compile(r"translation_(?P<source>.*)_to_(?P<target>.*)")
_SETTINGS = {
    "beam_size": 4,
    "alpha": 1.0,  # On newstest2013, every value from 1 to 2 scores alike.
    "label_smoothing": 0.0,  # T5 was trained without it, and fine-tuning follows the parent.
}


@dataclasses.dataclass(frozen=True)
class _Prompt:
    prefix: str = ""


@dataclasses.dataclass(frozen=True)
class _Tasks:
    """The part of `config.json` that lists what the model can do, and how to ask it."""

    task_specific_params: dict[str, _Prompt] | None = None


def describe(repository: Repository, contents: dict[str, Any], target_lang: str) -> Description:
    """Describes a T5 model as a translator, given the contents of its `config.json`.

    Args:
        target_lang: Chooses among the model's languages. It may be empty if there is only one.
    """
    network = parse_config(contents, T5Config)
    settings = network.settings() | _SETTINGS
    languages, prefix = _choose_task(parse_config(contents, _Tasks), target_lang)
    task = Task(prefix, language_code(languages["target_lang"]), network.vocab_size)
    pieces = files.read(repository.require(PIECES))
    tokenizer = tokenizer_of({PIECES: pieces, TASK: records.to_json(dataclasses.asdict(task))})
    assert tokenizer.t5
    original_ids = tokenizer.t5.original_ids
    return Description(
        settings | languages,
        tokenizer,
        lambda theirs, config: from_t5_weights(theirs, config, original_ids),
    )


def _choose_task(tasks: _Tasks, target_lang: str) -> tuple[dict[str, str], str]:
    """Returns the two languages of the task that translates into `target_lang`, and its prefix."""
    by_target = {}
    for name, prompt in (tasks.task_specific_params or {}).items():
        if match := _TRANSLATION_TASK.fullmatch(name):
            languages = {"source_lang": match["source"], "target_lang": match["target"]}
            by_target[language_code(match["target"]) or match["target"]] = languages, prompt.prefix
    if not by_target:
        raise UnsupportedModelError(
            "task_specific_params in its config.json has no task such as translation_en_to_de, "
            "with the prefix that asks for it"
        )
    if not target_lang and len(by_target) == 1:
        return next(iter(by_target.values()))
    if found := by_target.get(language_code(target_lang) or target_lang):
        return found
    choices = truncate(", ".join(sorted(by_target)), 200)
    if target_lang:
        raise UserError(
            f"--target_lang={truncate(target_lang)} is not one of this model's: {choices}."
        )
    raise UserError(f"This model writes several languages. Give --target_lang one of: {choices}.")
