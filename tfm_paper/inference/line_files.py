"""Translates a file or a pipe line for line, in memory that does not grow with its size."""

import contextlib
import logging
import os
import shutil
import stat
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, BinaryIO

from tfm_paper.errors import UserError
from tfm_paper.progress_bar import progress_bar
from tfm_paper.storage import files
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
    """An input file to translate line by line, together with the output file to write.

    The path "-" means standard input or standard output. The constructor checks both paths, so that
    a mistake is reported before a model is loaded or a file is overwritten.
    """

    def __init__(self, source: str, target: str, encoding: str = "") -> None:
        self.source, self.target = os.path.expanduser(source), os.path.expanduser(target)
        self.encoding = encoding
        check_encoding(encoding)
        self._check_target()
        self.line_count = None if is_stream(self.source) else sum(map(len, self._blocks()))

    def translate(
        self,
        translator: "Translator",
        n_best: int | None,
        split: bool,
        glossary: "Terms | None" = None,
        alignments: bool = False,
    ) -> None:
        """Translates the input file, and writes one line of output for each line of input.

        If `n_best` is given, each input line gets that many output lines instead. Each of those
        holds the input's line number, a score and a translation, separated by tabs. With
        `alignments`, each output line ends in a further tab and the word alignment.
        """
        typed = self.source == "-" and sys.stdin.isatty()
        if typed:
            log.info("Type a line and press Enter. Ctrl-D ends.")
        done = 0
        with (
            self._open_target() as output,
            progress_bar("Translating", "lines", self.line_count) as bar,
        ):

            def within_lines(sentences: int, total: int) -> None:
                note = f"sentence {sentences:,} of {total:,}" if sentences < total else ""
                bar.set_postfix_str(note, refresh=False)
                bar.update(0)

            bar.disable = typed or output.isatty()  # A bar would run through the text.
            for lines in _chunks(self._blocks()):
                found = (translator.aligned if alignments else translator.n_best)(
                    lines,
                    n_best or 1,
                    split,
                    glossary=glossary,
                    first_line=done + 1,
                    progress=within_lines,
                )
                output.write("".join(_rows(found, done + 1, bool(n_best))).encode())
                output.flush()
                done += len(lines)
                bar.update(len(lines))

    def _blocks(self) -> Iterator[list[str]]:
        return read_line_blocks(self.source, self.encoding, _LONGEST_LINE)

    @contextlib.contextmanager
    def _open_target(self) -> Iterator[BinaryIO]:
        """Opens the output file, or standard output, for writing in a `with` block.

        If the file already has content, the new text goes to a temporary file. That replaces the
        old file only when the block ends without an error.
        """
        if self.target == "-":
            yield sys.stdout.buffer
        elif not is_stream(self.target) and (old := _file(self.target, 1)) and old.st_size:
            folder, name = os.path.split(os.path.realpath(self.target))
            with (
                files.atomic_writes(folder, last=name, shared=True) as draft,
                files.open_file(os.path.join(draft, name), "w") as file,
            ):
                shutil.copymode(self.target, file.name)
                yield file
        else:
            os.makedirs(os.path.dirname(self.target) or ".", exist_ok=True)
            with open(self.target, "ab") as file:  # /dev/stdout may lead to a log.
                yield file

    def _check_target(self) -> None:
        source, target = _file(self.source, 0), _file(self.target, 1)
        if source and target and os.path.samestat(source, target):
            name = "Standard output" if self.target == "-" else f"--output={self.target}"
            raise UserError(f"{name} is the input itself, which would be lost. Name another file.")
        if self.target == "-":
            return
        if os.path.isdir(self.target) or self.target.endswith(os.sep):
            raise UserError(f"--output={self.target} is a folder. Name a file.")
        nearest = os.path.abspath(self.target)
        while not os.path.exists(nearest):
            nearest = os.path.dirname(nearest)
        in_a_file = not (os.path.exists(self.target) or os.path.isdir(nearest))
        if in_a_file or not os.access(nearest, os.W_OK):
            raise UserError(f"--output={self.target} cannot be written. Name another file.")


def is_stream(path: str) -> bool:
    """Whether a path is a stream that can be read only once, such as "-", a pipe or a device."""
    if path in ("-", "/dev/stdin", "/dev/stdout") or path.startswith(("/dev/fd/", "/proc/")):
        return True
    return os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path))


def _file(path: str, descriptor: int) -> os.stat_result | None:
    """Returns `os.stat` of a regular file, or None for a pipe, a terminal or a missing path.

    For the path "-" it examines `descriptor`: 0 for standard input, or 1 for standard output.
    """
    try:
        # The real path, since `new/../input.txt` leads to the input once `new` has been made.
        status = os.stat(descriptor if path == "-" else os.path.realpath(path))
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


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
