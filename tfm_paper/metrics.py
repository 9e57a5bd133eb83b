"""BLEU and chrF by sacreBLEU, with their bootstrap intervals and its paired test."""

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

if TYPE_CHECKING:  # It loads at its first use: whoever opens a run needs `Scores`, and no more.
    from sacrebleu.metrics import BLEU

log = logging.getLogger(__name__)

References = Sequence[Sequence[str]]  # One or more whole translations of the test set.

_TOKENIZERS = dict.fromkeys(UNSPACED_WORDS, "char") | dict.fromkeys(CHINESE, "zh")
_INVISIBLE = re.compile(
    f"{INVISIBLE}|[\u200e\u200f\u202a-\u202e\u2066-\u2069]"
)  # And direction marks.
# What subword-nmt and SentencePiece put into text, with a search for each.
_SUBWORD_MARKS = {"@@": re.compile(r"\S@@(?!\S)"), "▁": re.compile("▁")}
LEVEL = 0.05
_RESAMPLES, _FEWEST_RESAMPLES = 1_000, 40  # Under 40, no resample lies outside a 95% interval.
_SENTENCES_IN_ALL_RESAMPLES = 10_000_000  # sacreBLEU holds them at once, in about 800 MB.


@dataclasses.dataclass(frozen=True)
class Scores:
    bleu: float
    chrf: float
    signature: str  # How BLEU was computed. Scores compare only where it is the same.
    sentences: int

    def __str__(self) -> str:
        return f"{self._figures()} on {self.sentences:,} sentences ({self.signature})"

    def _figures(self) -> str:
        return f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}"


@dataclasses.dataclass(frozen=True)
class Estimate(Scores):
    """Scores with the half-widths of their 95% intervals."""

    bleu_interval: float
    chrf_interval: float
    resamples: int

    def _figures(self) -> str:
        return (
            f"BLEU {self.bleu:.2f} ± {self.bleu_interval:.2f}, "
            f"chrF {self.chrf:.2f} ± {self.chrf_interval:.2f}"
        )


@dataclasses.dataclass(frozen=True)
class Comparison(Estimate):
    """Beside a baseline. A p-value is the chance of so large a gap between equal systems."""

    baseline: Estimate
    bleu_p_value: float
    chrf_p_value: float

    def __str__(self) -> str:
        lines = [super().__str__(), f"Baseline: {self.baseline._figures()}"]
        for name, gain, p in (
            ("BLEU", self.bleu - self.baseline.bleu, self.bleu_p_value),
            ("chrF", self.chrf - self.baseline.chrf, self.chrf_p_value),
        ):
            verdict = "significant" if p < LEVEL else "not significant"
            lines.append(f"{name} {gain:+.2f}, p = {p:.3f}: {verdict} at the {LEVEL:.0%} level")
        return "\n".join(lines)


def bleu_metric(references: References, target_lang: str = "", tokenize: str = "") -> "BLEU":
    """Returns the metric for these references. With no language given, their script decides."""
    from sacrebleu.metrics import BLEU

    language = language_code(target_lang) or _by_script(references[0])
    tokenize = tokenize or _TOKENIZERS.get(language, "13a")
    # `force` silences a warning about text that is already tokenised, as some corpora are.
    return BLEU(tokenize=tokenize, force=True, references=references)


def score(
    hypotheses: Sequence[str], references: Sequence[str], target_lang: str = "", tokenize: str = ""
) -> Scores:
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
    """Scores each system's translations. All but the first get a `Comparison` with the first."""
    from sacrebleu.metrics import CHRF
    from sacrebleu.significance import PairedTest

    bleu = bleu_metric(references, target_lang, tokenize)
    metrics = {"bleu": bleu, "chrf": CHRF(references=references)}
    doubts = (doubt for hypotheses in systems for doubt in _doubts(hypotheses, references, bleu))
    for doubt in dict.fromkeys(doubts):
        log.warning("%s", doubt)
    sentences = len(references[0])
    resamples = max(min(_RESAMPLES, _SENTENCES_IN_ALL_RESAMPLES // sentences), _FEWEST_RESAMPLES)
    _, table = PairedTest([("", lines) for lines in systems], metrics, None, "bs", resamples)()
    signature = bleu.get_signature().format()

    def with_intervals(bleu: Any, chrf: Any) -> Estimate:
        scores = float(bleu.score), float(chrf.score)
        return Estimate(*scores, signature, sentences, float(bleu.ci), float(chrf.ci), resamples)

    def p_value(result: Any, baseline_result: Any) -> float:
        """sacreBLEU counts the resamples that pass the gap, and so finds a gap of 0 significant."""
        return result.p_value if result.score != baseline_result.score else 1.0

    (first_bleu, first_chrf), *others = zip(table["BLEU"], table["chrF2"], strict=True)
    baseline = with_intervals(first_bleu, first_chrf)
    comparisons = [
        Comparison(
            **vars(with_intervals(own_bleu, own_chrf)),
            baseline=baseline,
            bleu_p_value=p_value(own_bleu, first_bleu),
            chrf_p_value=p_value(own_chrf, first_chrf),
        )
        for own_bleu, own_chrf in others
    ]
    return [baseline, *comparisons]


def _by_script(texts: Sequence[str]) -> str:
    """Returns a language that is written as the texts are, if that is without spaces."""
    import regex

    sample = "".join("".join(texts[:1000]).split())
    if len(unspaced := "".join(regex.findall(UNSPACED_SCRIPTS, sample))) <= len(sample) / 3:
        return ""
    return "zh" if len(regex.findall(r"\P{Han}", unspaced)) < len(unspaced) / 20 else "ja"


def _doubts(hypotheses: Sequence[str], references: References, bleu: "BLEU") -> Iterator[str]:
    """Yields warnings of what would mislead in a score. The score itself stays sacreBLEU's."""
    sides = {"translations": hypotheses, "references": [*itertools.chain(*references)]}
    apart = {name: _count(lambda t: not is_normalized("NFC", t), sides[name]) for name in sides}
    effect = "so words that look alike differ."
    for name, other in itertools.permutations(sides):
        if (count := apart[name]) > 2 * apart[other]:
            yield f"{count:,} of the {name} have decomposed accents (Unicode NFD), {effect}"
        if count := _count(_INVISIBLE.search, sides[name]):
            yield f"{count:,} of the {name} have invisible characters (zero-width), {effect}"
        for mark, pattern in _SUBWORD_MARKS.items():
            if count := _count(pattern.search, sides[name]):
                yield (
                    f"{count:,} of the {name} hold the subword mark {mark}, so their words are cut "
                    "apart and the score is too low. Join the subwords first."
                )
    for name, lines in [("translations", hypotheses), *(("references", own) for own in references)]:
        if 2 * _count(lambda text: "\t" in text.strip(), lines) > len(lines):
            yield (
                f"Most of the {name} hold tabs, and each line is scored as one sentence. Give each "
                "column a file of its own, and repeat --reference for several references."
            )
    if all(len(bleu.tokenizer(text).split()) < 4 for text in hypotheses):
        yield "No translation has four words, so BLEU is 0 however good they are. Go by chrF."


def _count(test: Callable[[str], object], texts: Sequence[str]) -> int:
    return sum(map(bool, map(test, texts)))
