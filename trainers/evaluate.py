"""The `evaluate` command."""

import dataclasses
import json
from dataclasses import dataclass

from tfm_paper.config import SearchConfig
from tfm_paper.data.lines import read_lines
from tfm_paper.errors import UserError
from tfm_paper.progress import progress_bar
from tfm_paper.run_dir import RunDir
from tfm_paper.settings import Settings, setting
from trainers import command

_LINES_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class EvaluateFlags(Settings):
    """Scoring."""

    model_dir: str = setting("", "A run's folder, whose model translates --source.")
    source: str = setting("", "The text to translate, a sentence a line.")
    hypothesis: str = setting("", "Translations that are already made. - is standard input.")
    reference: str = setting("", "The right translations, line for line.")
    encoding: str = setting("", "The files' encoding. Default: UTF-8, or UTF-16 where it shows.")
    target_lang: str = setting("", "Chooses the tokeniser. Default: the run's, or by the script.")
    tokenize: str = setting(
        "",
        "sacreBLEU's tokeniser. Default: the language's.",
        # Its others need further packages, or download a model.
        choices=("", "13a", "intl", "zh", "char", "none"),
    )
    engine: str = setting("tensorflow", "As for translate.", choices=("tensorflow", "ctranslate2"))
    json: bool = setting(False, "Print the scores as one JSON object.")


def evaluate(given: command.Given) -> None:
    """Scores a model, or a file of translations, by sacreBLEU's BLEU and chrF."""
    from tfm_paper.inference import scoring

    flags = EvaluateFlags(**command.of_group(EvaluateFlags, given))
    search = command.of_group(SearchConfig, given)
    if not flags.reference or bool(flags.hypothesis) == bool(flags.source):
        raise UserError("Give --reference, and either --hypothesis or --source with --model_dir.")
    path = flags.hypothesis or flags.source
    lines, references = (list(read_lines(p, flags.encoding)) for p in (path, flags.reference))
    if len(lines) != len(references):
        raise UserError(
            f"{path} has {len(lines):,} lines, and {flags.reference} has {len(references):,}. "
            "They must match line for line."
        )
    if not any(map(str.strip, references)):
        raise UserError(f"--reference={flags.reference} holds no text.")

    language = flags.target_lang
    if flags.source:
        from tfm_paper.inference.translator import Translator

        translator = Translator.load(
            command.folders(flags.model_dir), engine=flags.engine, **search
        )
        language = language or translator.config.target_lang
        sources, lines = lines, []
        with progress_bar("Translating", "lines", len(sources)) as bar:
            while block := sources[len(lines) : len(lines) + _LINES_AT_ONCE]:
                # As in validation: the lines of a test set are its sentences.
                found = translator.n_best(block, 1, False, first_line=len(lines) + 1)
                lines += [best.text for (best,) in found]
                bar.update(len(block))
    elif flags.model_dir and not language:
        language = RunDir(flags.model_dir).read_settings().get("target_lang", "")
    scores = scoring.score(lines, references, language, flags.tokenize)
    print(json.dumps(dataclasses.asdict(scores)) if flags.json else scores)


def main() -> None:
    command.run(evaluate, EvaluateFlags, SearchConfig)


if __name__ == "__main__":
    main()
