"""Text in one language, a sentence a line; and pairs from two such files."""

import itertools
from collections.abc import Iterator

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers import wmt
from tfm_paper.data.readers.columns import check_languages
from tfm_paper.data.readers.elements import root_of
from tfm_paper.errors import UserError
from tfm_paper.text.reading import read_lines


def open_aligned(
    source_path: str, target_path: str, reading: Reading, *, clean: bool = True
) -> PairFile:
    """Pairs sentence n of one file with sentence n of the other: as a corpus, or as they stand."""
    make = make_pair if clean else Pair
    sides = [open_side(path, reading.encoding) for path in (source_path, target_path)]
    (sources, targets), languages, documents = zip(*sides, strict=True)
    check_languages(languages, reading, f"{source_path} with {target_path}")
    if documents[0] != documents[1] and sorted(documents[0]) == sorted(documents[1]):
        raise UserError(
            f"{source_path} and {target_path} have their documents in different orders. "
            "Sort them alike."
        )

    def pairs() -> Iterator[Pair]:
        rows, whole = enumerate(itertools.zip_longest(sources, targets), 1), 0
        for number, (source, target) in rows:
            if source is not None and target is not None:
                whole = number
                yield make(source, target, source_path, number)
            elif (source or target or "").strip():  # Blank lines at the very end shift nothing.
                more = number + sum(1 for _ in rows)
                counts = (whole, more) if source is None else (more, whole)
                raise UserError(
                    f"{source_path} has {counts[0]} lines and {target_path} has {counts[1]}. "
                    "Aligned files need the same number: line n of one translates line n of the "
                    "other."
                )

    return PairFile(pairs(), languages)


def open_side(path: str, encoding: str) -> wmt.Side:
    """Returns a file's lines, or the segments of an SGML test set."""
    lines, top = read_lines(path, encoding), []
    for line in lines:  # No further than need be: a pipe may have no more yet.
        top.append(line)
        if line.strip() and not line.lstrip().startswith(("<?", "<!")):
            break
    lines, root = itertools.chain(top, lines), root_of("\n".join(top))
    if root in wmt.SGML_ROOTS:
        return wmt.from_sgml("\n".join(lines), path)
    if root in ("tmx", "xliff", "dataset") or (root and top[0].lstrip().startswith("<?xml")):
        raise UserError(
            f"{path} is XML, and not a sentence a line. A file with both languages goes in "
            "--train_file, --valid_file or --test_file."
        )
    return wmt.Side(lines)
