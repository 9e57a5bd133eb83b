"""How far a score can be trusted: sacreBLEU's bootstrap intervals, and its paired test."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import CHRF
from sacrebleu.significance import PairedTest

from tfm_paper.inference.scoring import Scores, bleu_metric

LEVEL = 0.05
_RESAMPLES, _FEWEST_RESAMPLES = 1_000, 40  # Under 40, no resample lies outside a 95% interval.
_SENTENCES_IN_ALL_RESAMPLES = 10_000_000  # sacreBLEU holds them at once, in about 800 MB.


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


def estimate(
    hypotheses: Sequence[str],
    references: Sequence[str],
    baseline: Sequence[str] | None = None,
    target_lang: str = "",
    tokenize: str = "",
) -> Estimate:
    """Scores translations, and returns a `Comparison` if there are a baseline's too."""
    bleu = bleu_metric(references, target_lang, tokenize)
    metrics = {"bleu": bleu, "chrf": CHRF(references=[references])}
    resamples = max(
        min(_RESAMPLES, _SENTENCES_IN_ALL_RESAMPLES // len(references)), _FEWEST_RESAMPLES
    )
    systems = [("", lines) for lines in (baseline, hypotheses) if lines]
    _, table = PairedTest(systems, metrics, None, "bs", resamples)()
    rows: list[tuple[Any, Any]] = list(zip(table["BLEU"], table["chrF2"], strict=True))
    *others, ours = (
        Estimate(
            float(b.score),
            float(c.score),
            bleu.get_signature().format(),
            len(references),
            float(b.ci),
            float(c.ci),
            resamples,
        )
        for b, c in rows
    )
    if not others:
        return ours
    # sacreBLEU counts the resamples that pass the gap, and so finds a gap of 0 significant.
    bleu_p, chrf_p = (
        new.p_value if new.score != old.score else 1.0 for old, new in zip(*rows, strict=True)
    )
    return Comparison(**vars(ours), baseline=others[0], bleu_p_value=bleu_p, chrf_p_value=chrf_p)
