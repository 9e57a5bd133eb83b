"""The `evaluate` command."""

import dataclasses
import json
from dataclasses import dataclass

from tfm_paper.config import Config, saved_settings
from tfm_paper.errors import UserError
from tfm_paper.flags import OneOrMore, Settings, each, setting
from tfm_paper.inference.engines import engine_setting
from tfm_paper.inference.options import Protection
from tfm_paper.languages import warn_if_misspelt
from tfm_paper.progress_bar import progress_bar
from tfm_paper.run_dir import RunDir
from tfm_paper.settings import SearchConfig
from trainers import command

_LINES_AT_ONCE = 512


@dataclass(frozen=True, kw_only=True)
class EvaluateFlags(Settings):
    """Scoring."""

    model_dir: str = setting("", "A run's folder, whose model translates --source.")
    source: str = setting("", "The text to translate, a sentence a line.", names_file=True)
    hypothesis: str = setting(
        "", "Translations that are already made. - is standard input.", names_file=True
    )
    reference: OneOrMore = setting(
        "", "The right translations, line for line. Repeat it for each further reference."
    )
    baseline: str = setting(
        "", "Another system's translations, for a paired significance test.", names_file=True
    )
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
    language = flags.target_lang
    warn_if_misspelt("--target_lang", language)
    if flags.model_dir and not language:
        run = RunDir(command.folders(flags.model_dir)[0])
        language = saved_settings(run).get("target_lang", "")
    references, lines, baseline = _read(flags, language)
    kept = {}
    if flags.source:
        sources, lines = lines, _translate(lines, flags, given)
        kept = {"spans_kept": spans.share_kept(sources, lines)}
    scores = metrics.estimate(lines, references, baseline, language, flags.tokenize)
    print(json.dumps(dataclasses.asdict(scores) | kept) if flags.json else scores)
    if kept and not flags.json and any(map(spans.find_spans, sources)):
        print(f"Placeholders, tags, links and emoji kept: {kept['spans_kept']:.1%}")


def _read(flags: EvaluateFlags, language: str) -> tuple[list[list[str]], list[str], list[str]]:
    """Returns the references, the translations or their sources, and the baseline's, if any."""
    from tfm_paper.data.formats import aligned, wmt

    def sentences(path: str) -> list[str]:
        if path == flags.source and wmt.is_xml(path):
            return [segment.source for segment in wmt.segments(path, flags.encoding)]
        return list(aligned.open_side(path, flags.encoding).sentences)

    references = []
    for path in each(flags.reference):
        if wmt.is_xml(path):
            own = wmt.references(path, flags.encoding, language)
        else:
            own = [sentences(path)]
        if not any(text.strip() for lines in own for text in lines):
            raise UserError(f"--reference={path} holds no text.")
        references += [(path, lines) for lines in own]
    systems = [(p, sentences(p)) for p in (flags.hypothesis or flags.source, flags.baseline) if p]
    first, count = references[0][0], len(references[0][1])
    for path, lines in references + systems:
        if len(lines) != count:
            raise UserError(
                f"{path} has {len(lines):,} lines, and {first} has {count:,}. "
                "They must match line for line."
            )
    baseline = systems[1][1] if flags.baseline else []
    return [lines for _, lines in references], systems[0][1], baseline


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
