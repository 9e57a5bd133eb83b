"""The `evaluate` command."""

import dataclasses
import json
from dataclasses import dataclass

from tfm_paper.config import Config, saved_settings
from tfm_paper.errors import UserError
from tfm_paper.flags import Settings, setting
from tfm_paper.inference.engines import engine_setting
from tfm_paper.inference.options import Protection
from tfm_paper.progress_bar import progress_bar
from tfm_paper.run_dir import RunDir
from tfm_paper.settings import SearchConfig
from tfm_paper.text import read_lines
from trainers import command

_LINES_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class EvaluateFlags(Settings):
    """Scoring."""

    model_dir: str = setting("", "A run's folder, whose model translates --source.")
    source: str = setting("", "The text to translate, a sentence a line.")
    hypothesis: str = setting("", "Translations that are already made. - is standard input.")
    reference: str = setting("", "The right translations, line for line.")
    baseline: str = setting("", "Another system's translations, for a paired significance test.")
    encoding: str = setting("", "The files' encoding. Default: UTF-8, or UTF-16 where it shows.")
    target_lang: str = setting("", "Chooses the tokenizer. Default: the run's, or by the script.")
    tokenize: str = setting(
        "",
        "sacreBLEU's tokenizer. Default: the language's.",
        # Its others need further packages, or download a model.
        choices=("", "13a", "intl", "zh", "char", "none"),
    )
    engine: str = engine_setting()
    json: bool = setting(False, "Print the scores as one JSON object.")


def evaluate(given: command.Given) -> None:
    """Scores a model, or a file of translations, by sacreBLEU's BLEU and chrF.

    Each score comes with its 95% interval, by the bootstrap.
    """
    from tfm_paper import metrics, spans

    flags = EvaluateFlags(**command.of_group(EvaluateFlags, given))
    if not flags.reference or bool(flags.hypothesis) == bool(flags.source):
        raise UserError("Give --reference, and either --hypothesis or --source with --model_dir.")
    references = list(read_lines(flags.reference, flags.encoding))
    lines = _read_beside(references, flags.hypothesis or flags.source, flags)
    baseline = _read_beside(references, flags.baseline, flags) if flags.baseline else None
    if not any(map(str.strip, references)):
        raise UserError(f"--reference={flags.reference} holds no text.")

    language = flags.target_lang
    if flags.model_dir and not language:
        run = RunDir(command.folders(flags.model_dir)[0])
        language = saved_settings(run).get("target_lang", "")
    kept = {}
    if flags.source:
        sources, lines = lines, _translate(lines, flags, given)
        kept = {"spans_kept": spans.share_kept(sources, lines)}
    scores = metrics.estimate(lines, references, baseline, language, flags.tokenize)
    print(json.dumps(dataclasses.asdict(scores) | kept) if flags.json else scores)
    if kept and not flags.json and any(map(spans.find_spans, sources)):
        print(f"Placeholders, tags, links and emoji kept: {kept['spans_kept']:.1%}")


def _read_beside(references: list[str], path: str, flags: EvaluateFlags) -> list[str]:
    lines = list(read_lines(path, flags.encoding))
    if len(lines) != len(references):
        raise UserError(
            f"{path} has {len(lines):,} lines, and {flags.reference} has {len(references):,}. "
            "They must match line for line."
        )
    return lines


def _translate(sources: list[str], flags: EvaluateFlags, given: command.Given) -> list[str]:
    from tfm_paper.inference.glossary import read_glossary
    from tfm_paper.inference.translator import Translator

    folders, search = command.folders(flags.model_dir), command.of_group(SearchConfig, given)
    protection, run = Protection(**command.of_group(Protection, given)), Config.for_run(folders[0])
    glossary = read_glossary(protection, run.source_lang, run.target_lang, flags.encoding)
    translator = Translator.load(folders, engine=flags.engine, protect=protection.protect, **search)
    lines: list[str] = []
    with progress_bar("Translating", "lines", len(sources)) as bar:
        while block := sources[len(lines) : len(lines) + _LINES_AT_ONCE]:
            # As in validation: the lines of a test set are its sentences.
            found = translator.n_best(block, 1, False, glossary=glossary, first_line=len(lines) + 1)
            lines += [best.text for (best,) in found]
            bar.update(len(block))
    return lines


def main() -> None:
    command.run(evaluate, EvaluateFlags, Protection, SearchConfig)


if __name__ == "__main__":
    main()
