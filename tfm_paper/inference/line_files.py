"""Translates a file or a pipe line for line, in memory that does not grow with its size."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from tfm_paper.inference.output_file import OutputFile, is_stream
from tfm_paper.inference.review_file import open_review
from tfm_paper.progress_bar import progress_bar
from tfm_paper.text.reading import check_encoding, read_line_blocks

if TYPE_CHECKING:
    from tfm_paper.inference.engines import Hypothesis
    from tfm_paper.inference.glossary import Terms
    from tfm_paper.inference.translator import Translator
    from tfm_paper.inference.word_links import AlignedHypothesis

log = logging.getLogger(__name__)

# Lines translated at once: few at first, so that output starts soon, and then many, so that the
# engine can batch sentences of equal length.
_FIRST_CHUNK, _LARGEST_CHUNK = 8, 1_024
_LONGEST_LINE = 50_000_000  # Characters. A long book that has lost its line ends has a tenth of it.


class LineFile:
    """An input file to translate line by line. The path "-" means standard input.

    The constructor reads through a regular file, so that a fault in it is reported before a model
    is loaded or a file is overwritten.
    """

    def __init__(self, source: str, encoding: str = "") -> None:
        self.source = os.path.expanduser(source)
        self.encoding = encoding
        check_encoding(encoding)
        self.line_count = None if is_stream(self.source) else sum(map(len, self._blocks()))

    def translate(
        self,
        translator: "Translator",
        target: OutputFile,
        review_output: OutputFile | None,
        split: bool,
        glossary: "Terms | None",
        n_best: int | None,
        alignments: bool,
    ) -> None:
        """Translates the input file, and writes one line of output for each line of input.

        If `n_best` is given, each input line gets that many output lines instead. Each of those
        holds the input's line number, a score and a translation, separated by tabs. With
        `alignments`, each output line ends in a further tab and the word alignment.
        """
        typed = self.source == "-" and sys.stdin.isatty()
        if typed:
            log.info("Type a line and press Enter. Ctrl-D ends.")
        reviewer = translator.reviewer(glossary, align=bool(review_output))
        done = 0
        with (
            open_review(review_output) as review,
            target.open() as output,
            progress_bar("Translating", "lines", self.line_count) as bar,
        ):

            def within_lines(sentences: int, total: int) -> None:
                note = f"sentence {sentences:,} of {total:,}" if sentences < total else ""
                bar.set_postfix_str(note, refresh=False)
                bar.update(0)

            bar.disable = typed or output.isatty()  # A bar would run through the text.
            for lines in _chunks(self._blocks()):
                numbers = range(done + 1, done + 1 + len(lines))
                results = translator.results(
                    lines, n_best or 1, split, glossary, numbers, within_lines
                )
                found = (
                    translator.with_links(results)
                    if alignments
                    else [r.translations for r in results]
                )
                output.write("".join(_rows(found, done + 1, bool(n_best))).encode())
                output.flush()
                best = [result.best() for result in results]
                for number, line, reasons in zip(numbers, best, reviewer(best), strict=True):
                    review.add(number, line.source, line.target, reasons)
                done += len(lines)
                bar.update(len(lines))

    def _blocks(self) -> Iterator[list[str]]:
        return read_line_blocks(self.source, self.encoding, _LONGEST_LINE)


def _chunks(blocks: Iterable[list[str]]) -> Iterator[list[str]]:
    """Regroups the input lines into batches: small at first, so output starts soon, then larger.

    It never waits for more input in order to fill a batch.
    """
    size = _FIRST_CHUNK
    for lines in blocks:
        while lines:
            yield lines[:size]
            lines, size = lines[size:], min(4 * size, _LARGEST_CHUNK)


def _rows(
    found: "Sequence[Sequence[Hypothesis | AlignedHypothesis]]", first_line: int, scored: bool
) -> Iterator[str]:
    """Yields a line of output for each translation. Where it has columns, its text has no tabs."""
    from tfm_paper.inference.word_links import pharaoh  # NumPy would slow --help down.

    for number, hypotheses in enumerate(found, first_line):
        for text, score, *links in hypotheses:
            before = [str(number), f"{score:.4f}"] if scored else []
            text = text.expandtabs(1) if before or links else text
            yield "\t".join([*before, text, *map(pharaoh, links)]) + "\n"
