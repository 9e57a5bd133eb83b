"""The corpus report, by which a misread shows before a day of training, and the counting for it."""

import array
import itertools
import re
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tfm_paper.data.filters import Faults
from tfm_paper.data.pairs import Pair
from tfm_paper.data.shards import SIDES, Shard
from tfm_paper.text import shown
from tfm_paper.tokenizer import Tokenizer

PERCENTILES = (50, 90, 99, 100)
_EXAMPLES = 3
_MOST_UNKNOWN = 0.02  # The share of a side's pieces that may be outside the vocabulary unremarked.
_WORD_SAMPLE = 500  # The pairs of each batch whose words are counted.
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_WORD = re.compile(r"[\u3001-\u30ff\u3400-\u9fff]|[^\s\u3001-\u30ff\u3400-\u9fff]+")


@dataclass
class Report:
    """Plain values only, since it is stored as JSON."""

    description: str
    vocabulary: int
    sizes: dict[str, int]  # Of the validation and test sets.
    warnings: list[str]
    read: int = 0
    kept: int = 0
    held_out: int = 0  # Training pairs that were set aside, since validation has their source.
    duplicates: int = 0
    dropped: dict[str, int] = field(default_factory=dict)  # By cause.
    examples: dict[str, list[str]] = field(default_factory=dict)  # The places of the first few.
    lengths: dict[str, list[int]] = field(default_factory=dict)  # By side, at `PERCENTILES`.
    pieces_per_word: dict[str, float] = field(default_factory=dict)  # By side.
    overlap: dict[str, int] = field(default_factory=dict)  # By set: sources also in training.
    first_pairs: list[list[str]] = field(default_factory=list)

    @property
    def longest(self) -> int:
        """The most pieces on either side of a training pair, with EOS."""
        return max(self.lengths[side][-1] for side in SIDES)

    def short(self) -> str:
        """Returns the few lines that training logs."""
        dropped = f" Dropped: {self.causes()}." if self.dropped else ""
        sets = "".join(f", {size:,} for {name}" for name, size in self.sizes.items())
        source, target = (shown(text, 60) for text in self.first_pairs[0])
        return (
            f"Corpus: {self.description}. {self.kept:,} of {self.read:,} pairs for training{sets}; "
            f"{self.vocabulary:,} pieces.{dropped}\nFirst pair: {source} → {target}"
        )

    def full(self) -> str:
        rows = [("Corpus", self.description), ("Pairs read", f"{self.read:,}")]
        rows += [
            (f"  dropped: {cause}", f"{count:,} ({self._places(cause)})")
            for cause, count in self.dropped.items()
        ] or [("  dropped", "0")]
        if self.held_out:
            rows.append(("  held out for validation", f"{self.held_out:,}"))
        rows.append(("Training pairs", f"{self.kept:,}"))
        rows.append(("  duplicates (kept)", f"{self.duplicates:,}"))
        for name, size in self.sizes.items():
            rows.append((f"{name.capitalize()} pairs", f"{size:,}"))
            rows.append(("  overlap with training", f"{self.overlap[name]:,}"))
        rows.append(("Vocabulary", f"{self.vocabulary:,} pieces"))
        heads = "".join(f"{f'{p}%' if p < 100 else 'max':<6}" for p in PERCENTILES)
        rows.append(("Length in pieces", heads + "pieces a word"))
        for side, lengths in self.lengths.items():
            cells = "".join(f"{length:<6}" for length in lengths)
            rows.append((f"  {side}", f"{cells}{self.pieces_per_word[side]:.2f}"))
        lines = [f"{label:<32}{value}" for label, value in rows] + ["First pairs, as read"]
        for source, target in self.first_pairs:
            lines += [f"  source: {shown(source)}", f"  target: {shown(target)}"]
        return "\n".join(lines)

    def causes(self) -> str:
        return "; ".join(
            f"{cause}, {count:,} ({self._places(cause)})" for cause, count in self.dropped.items()
        )

    def _places(self, cause: str) -> str:
        more = ", …" if self.dropped[cause] > len(self.examples[cause]) else ""
        return ", ".join(map(shown, self.examples[cause])) + more


class Statistics:
    """Fills in a report, in the memory of one hash for each pair."""

    def __init__(self, report: Report, sets: dict[str, list[Pair]], max_length: int) -> None:
        """`sets` are the validation and test pairs, whose sources are looked for in training."""
        self._report, self._sets = report, sets
        self._unseen = {pair.source for pairs in sets.values() for pair in pairs}
        self._hashes = array.array("q")
        self._lengths = np.zeros((2, max_length + 1), np.int64)
        self._pieces, self._words = np.zeros((2, 2))
        self._uses = np.zeros((2, report.vocabulary), np.int64)  # Of each piece, by side.

    def add(self, pairs: list[Pair], ids: Shard, faults: Faults, keep: NDArray[np.bool_]) -> None:
        """Counts a batch. A pair that has no fault and is not kept is held out."""
        report, kept = self._report, list(itertools.compress(pairs, keep.tolist()))
        report.read, report.kept = report.read + len(pairs), report.kept + len(kept)
        whole = ([pair.source, pair.target] for pair in pairs if pair.is_whole)
        report.first_pairs += itertools.islice(whole, _EXAMPLES - len(report.first_pairs))
        for cause, marked in faults.items():
            if indices := np.flatnonzero(marked).tolist():
                report.dropped[cause] = report.dropped.get(cause, 0) + len(indices)
                places = report.examples.setdefault(cause, [])
                places += [pairs[i].place for i in indices[: _EXAMPLES - len(places)]]
        self._hashes.extend([hash(pair[:2]) for pair in kept])
        self._unseen.difference_update([pair.source for pair in kept])
        for uses, pieces in zip(self._uses, (ids.source_ids, ids.target_ids), strict=True):
            uses += np.bincount(pieces, minlength=len(uses))
        step = len(kept) // _WORD_SAMPLE + 1
        for side, lengths in enumerate((ids.source_lengths[keep], ids.target_lengths[keep])):
            self._lengths[side] += np.bincount(lengths, minlength=self._lengths.shape[1])
            self._pieces[side] += (lengths[::step] - 1).sum()
            self._words[side] += sum(len(_WORD.findall(str(pair[side]))) for pair in kept[::step])

    def misfits(self, tokenizer: Tokenizer) -> list[str]:
        """Returns warnings of where the text does not suit a vocabulary that was learnt before."""
        known = np.array([*map(tokenizer.is_text, range(len(tokenizer)))])
        self._uses[:, Tokenizer.EOS] = 0
        shares = self._uses[:, ~known].sum(axis=1) / self._uses.sum(axis=1).clip(min=1)
        warnings = [
            f"{share:.0%} of the {side} text's pieces are outside the vocabulary of --init_from, "
            "which fine-tuning cannot extend. Check the order of the columns, and that the model "
            "is for these languages."
            for side, share in zip(SIDES, shares, strict=True)
            if share > _MOST_UNKNOWN
        ]
        if len(tags := tokenizer.tags) > 1 and not self._uses[0, tokenizer.to_ids(tags)].any():
            warnings.append(
                "The model of --init_from has several target languages, and no source starts with "
                f"a tag that names one, such as {tags[0]}."
            )
        return warnings

    def finish(self) -> None:
        report, hashes = self._report, np.frombuffer(self._hashes, np.int64)
        hashes.sort()
        report.duplicates = int((hashes[1:] == hashes[:-1]).sum())
        report.held_out = report.read - report.kept - sum(report.dropped.values())
        ranks = np.ceil(np.array(PERCENTILES) * report.kept / 100)
        for i, side in enumerate(SIDES):
            report.lengths[side] = np.searchsorted(np.cumsum(self._lengths[i]), ranks).tolist()
            report.pieces_per_word[side] = float(self._pieces[i] / max(self._words[i], 1))
        for name, pairs in self._sets.items():
            count = report.overlap[name] = sum(pair.source not in self._unseen for pair in pairs)
            if count:
                report.warnings.append(
                    f"The {name} set overlaps the training set in {count:,} of its {len(pairs):,} "
                    "sentences, which flatters its score."
                )
