"""Computes BLEU and chrF with sacreBLEU, with confidence intervals and significance tests."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any
from unicodedata import is_normalized

from tfm_paper.errors import UserError
from tfm_paper.text.characters import INVISIBLE
from tfm_paper.text.languages import CHINESE, UNSPACED_SCRIPTS, UNSPACED_WORDS, language_code

# sacreBLEU is imported where it is used, because opening a run needs only the `Scores` class.
if TYPE_CHECKING:
    from sacrebleu.metrics import BLEU

log = logging.getLogger(__name__)

References = Sequence[Sequence[str]]  # One or more whole translations of the test set.

_TOKENIZERS = dict.fromkeys(UNSPACED_WORDS, "char") | dict.fromkeys(CHINESE, "zh")
_INVISIBLE = re.compile(INVISIBLE)
# The marks that subword-nmt and SentencePiece put into text, each with a pattern that finds it.
_SUBWORD_MARKS = {"@@": re.compile(r"\S@@(?!\S)"), "▁": re.compile("▁")}
SIGNIFICANCE_LEVEL = 0.05  # A difference is significant if its p-value is below this.
_MAX_RESAMPLES = 1_000
_MIN_RESAMPLES = 40  # With fewer, no resample lies outside a 95% interval.
_SENTENCES_IN_ALL_RESAMPLES = 10_000_000  # sacreBLEU holds them at once, in about 800 MB.


@dataclasses.dataclass(frozen=True)
class Scores:
    """The BLEU and chrF scores of one system's translations of a test set."""

    bleu: float
    chrf: float
    signature: str  # How BLEU was computed. Scores are comparable only if this is the same.
    sentences: int

    def __str__(self) -> str:
        return f"{self._format_metrics()} on {self.sentences:,} sentences ({self.signature})"

    def _format_metrics(self) -> str:
        return f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}"


@dataclasses.dataclass(frozen=True)
class Estimate(Scores):
    """BLEU and chrF scores with the half-widths of their 95% bootstrap confidence intervals."""

    bleu_interval: float
    chrf_interval: float
    resamples: int

    def _format_metrics(self) -> str:
        return (
            f"BLEU {self.bleu:.2f} ± {self.bleu_interval:.2f}, "
            f"chrF {self.chrf:.2f} ± {self.chrf_interval:.2f}"
        )


@dataclasses.dataclass(frozen=True)
class Comparison(Estimate):
    """A system's BLEU and chrF scores, with a significance test against a baseline system.

    Each p-value is the chance that two equally good systems would differ by at least this much.
    """

    baseline: Estimate
    bleu_p_value: float
    chrf_p_value: float

    def __str__(self) -> str:
        lines = [super().__str__(), f"Baseline: {self.baseline._format_metrics()}"]
        for name, gain, p in (
            ("BLEU", self.bleu - self.baseline.bleu, self.bleu_p_value),
            ("chrF", self.chrf - self.baseline.chrf, self.chrf_p_value),
        ):
            verdict = "significant" if p < SIGNIFICANCE_LEVEL else "not significant"
            lines.append(
                f"{name} {gain:+.2f}, p = {p:.3f}: {verdict} at the {SIGNIFICANCE_LEVEL:.0%} level"
            )
        return "\n".join(lines)


def bleu_metric(references: References, target_lang: str = "", tokenize: str = "") -> "BLEU":
    """Returns sacreBLEU's BLEU metric for a test set, with a tokenizer that suits its language.

    Args:
        references: One or more complete reference translations of the test set.
        target_lang: The language of the references. If it is empty, their script is used to guess.
        tokenize: The name of a sacreBLEU tokenizer, to override that choice.
    """
    from sacrebleu.metrics import BLEU

    language = language_code(target_lang) or _guess_unspaced_language(references[0])
    tokenize = tokenize or _TOKENIZERS.get(language, "13a")
    # `force` silences a warning about text that is already tokenised, as some corpora are.
    return BLEU(tokenize=tokenize, force=True, references=references)


def score(
    hypotheses: Sequence[str], references: Sequence[str], target_lang: str = "", tokenize: str = ""
) -> Scores:
    """Returns the corpus BLEU and chrF of a list of translations, each with one reference."""
    from sacrebleu.metrics import CHRF

    if len(hypotheses) != len(references) or not references:
        raise UserError(
            f"Cannot score {len(hypotheses)} translations by {len(references)} references."
        )
    bleu = bleu_metric([references], target_lang, tokenize)
    return Scores(
        bleu=bleu.corpus_score(hypotheses, None).score,
        chrf=CHRF().corpus_score(hypotheses, [references]).score,
        signature=bleu.get_signature().format(),
        sentences=len(references),
    )


def estimate(
    systems: Sequence[Sequence[str]],
    references: References,
    target_lang: str = "",
    tokenize: str = "",
) -> list[Estimate]:
    """Scores several systems with confidence intervals, and compares each with the first system.

    It also logs a warning about anything in the texts that would make the scores misleading.

    Args:
        systems: Each system's translations of the test set. The first system is the baseline.
        references: One or more complete reference translations of the test set.
        target_lang: The language of the references, which selects BLEU's tokenizer.
        tokenize: The name of a sacreBLEU tokenizer, to override that choice.

    Returns:
        An `Estimate` for the first system, followed by a `Comparison` for each of the others.
    """
    from sacrebleu.metrics import CHRF
    from sacrebleu.significance import PairedTest

    bleu = bleu_metric(references, target_lang, tokenize)
    metrics = {"bleu": bleu, "chrf": CHRF(references=references)}
    warnings = [warning for system in systems for warning in _warnings(system, references, bleu)]
    for warning in dict.fromkeys(warnings):
        log.warning("%s", warning)
    sentences = len(references[0])
    resamples = max(min(_MAX_RESAMPLES, _SENTENCES_IN_ALL_RESAMPLES // sentences), _MIN_RESAMPLES)
    named_systems = [("", system) for system in systems]
    paired_bootstrap = PairedTest(
        named_systems, metrics, references=None, test_type="bs", n_samples=resamples
    )
    _, table = paired_bootstrap()
    signature = bleu.get_signature().format()

    def with_intervals(bleu: Any, chrf: Any) -> Estimate:
        return Estimate(
            bleu=float(bleu.score),
            chrf=float(chrf.score),
            signature=signature,
            sentences=sentences,
            bleu_interval=float(bleu.ci),
            chrf_interval=float(chrf.ci),
            resamples=resamples,
        )

    def p_value(result: Any, baseline_result: Any) -> float:
        # sacreBLEU counts the resamples that exceed the gap, and so calls a gap of 0 significant.
        return result.p_value if result.score != baseline_result.score else 1.0

    baseline_bleu, *other_bleus = table["BLEU"]
    baseline_chrf, *other_chrfs = table["chrF2"]
    baseline = with_intervals(baseline_bleu, baseline_chrf)
    comparisons = [
        Comparison(
            **vars(with_intervals(system_bleu, system_chrf)),
            baseline=baseline,
            bleu_p_value=p_value(system_bleu, baseline_bleu),
            chrf_p_value=p_value(system_chrf, baseline_chrf),
        )
        for system_bleu, system_chrf in zip(other_bleus, other_chrfs, strict=True)
    ]
    return [baseline, *comparisons]


def _guess_unspaced_language(texts: Sequence[str]) -> str:
    """Guesses from their script whether texts are in a language that is written without spaces.

    It returns "zh" for Chinese, "ja" for any other such script, and "" for text that uses spaces.
    """
    import regex

    sample = "".join("".join(texts[:1000]).split())
    unspaced = "".join(regex.findall(UNSPACED_SCRIPTS, sample))
    if len(unspaced) <= len(sample) / 3:
        return ""
    not_chinese = regex.findall(r"\P{Han}", unspaced)
    return "zh" if len(not_chinese) < len(unspaced) / 20 else "ja"


def _warnings(hypotheses: Sequence[str], references: References, bleu: "BLEU") -> Iterator[str]:
    """Yields a warning for each flaw in translations or references that would distort a score.

    An example is subword marks left in the text. The texts are still scored as they are.
    """
    sides = {"translations": hypotheses, "references": list(itertools.chain(*references))}
    decomposed = {
        name: _count(lambda text: not is_normalized("NFC", text), texts)
        for name, texts in sides.items()
    }
    effect = "so words that look alike differ."
    for name, other in itertools.permutations(sides):
        if (count := decomposed[name]) > 2 * decomposed[other]:
            yield f"{count:,} of the {name} have decomposed accents (Unicode NFD), {effect}"
        if count := _count(_INVISIBLE.search, sides[name]):
            yield f"{count:,} of the {name} have invisible characters (zero-width), {effect}"
        for mark, pattern in _SUBWORD_MARKS.items():
            if count := _count(pattern.search, sides[name]):
                yield (
                    f"{count:,} of the {name} hold the subword mark {mark}, so their words are cut "
                    "apart and the score is too low. Join the subwords first."
                )
    files = [("translations", hypotheses)] + [("references", lines) for lines in references]
    for name, lines in files:
        if 2 * _count(lambda text: "\t" in text.strip(), lines) > len(lines):
            yield (
                f"Most of the {name} hold tabs, and each line is scored as one sentence. Give each "
                "column a file of its own, and repeat --reference for several references."
            )
    if all(len(bleu.tokenizer(text).split()) < 4 for text in hypotheses):
        yield "No translation has four words, so BLEU is 0 however good they are. Go by chrF."


def _count(test: Callable[[str], object], texts: Sequence[str]) -> int:
    return sum(1 for text in texts if test(text))
