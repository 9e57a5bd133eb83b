"""What preparation found in a corpus, so that a misread shows before a day of training."""

from dataclasses import dataclass

from tfm_paper.data.pairs import shown

PERCENTILES = (50, 90, 99, 100)


@dataclass(frozen=True)
class Report:
    """Plain values only, since it is stored as JSON."""

    description: str
    read: int
    kept: int
    held_out: int  # Training pairs that were set aside, since validation has their source.
    dropped: dict[str, int]  # By cause.
    examples: dict[str, list[str]]  # By cause: the places of the first few.
    duplicates: int
    vocabulary: int
    lengths: dict[str, list[int]]  # By side: pieces at `PERCENTILES`.
    pieces_per_word: dict[str, float]  # By side.
    sizes: dict[str, int]  # Of the validation and test sets.
    overlap: dict[str, int]  # Their pairs whose source is also in training.
    first_pairs: list[list[str]]
    warnings: list[str]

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
