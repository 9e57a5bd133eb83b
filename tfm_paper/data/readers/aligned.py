"""Reads aligned files, in which line n of the target translates line n of the source."""

import itertools
from collections.abc import Iterator

from tfm_paper.data.pairs import Pair, PairFile, Reading, make_pair
from tfm_paper.data.readers import wmt
from tfm_paper.data.readers.columns import HEAD, Column, check_languages, pairs_in_languages
from tfm_paper.data.readers.elements import root_of
from tfm_paper.errors import UserError
from tfm_paper.text.reading import read_lines


def open_aligned(
    source_path: str, target_path: str, reading: Reading, *, clean: bool = True
) -> PairFile:
    """Returns the sentence pairs of two aligned files. `clean=False` leaves the text as it is."""
    make = make_pair if clean else Pair
    sources = open_side(source_path, reading.encoding)
    targets = open_side(target_path, reading.encoding)
    languages = sources.language, targets.language
    check_languages(languages, reading, f"{source_path} with {target_path}")
    same_documents = sorted(sources.documents) == sorted(targets.documents)
    if same_documents and sources.documents != targets.documents:
        raise UserError(
            f"{source_path} and {target_path} have their documents in different orders. "
            "Sort them alike."
        )

    def pairs() -> Iterator[Pair]:
        rows = enumerate(itertools.zip_longest(sources.sentences, targets.sentences), 1)
        shorter = 0
        for number, (source, target) in rows:
            if source is not None and target is not None:
                shorter = number
                yield make(source, target, source_path, number)
            elif (source or target or "").strip():  # Blank lines at the very end shift nothing.
                longer = number + sum(1 for _ in rows)
                counts = (shorter, longer) if source is None else (longer, shorter)
                raise UserError(
                    f"{source_path} has {counts[0]} lines and {target_path} has {counts[1]}. "
                    "Aligned files need the same number: line n of one translates line n of the "
                    "other."
                )

    stream = pairs()
    # Without languages there is nothing to check, and a pipe is not kept waiting.
    head = list(itertools.islice(stream, HEAD if any(reading.languages) else 0))
    if _is_reversed(head, reading):
        raise UserError(
            f"{source_path} and {target_path} are the wrong way round for "
            f"--source_lang={reading.source_lang} and --target_lang={reading.target_lang}, judging "
            "by their text. Swap the two files, or the two languages."
        )
    return PairFile(itertools.chain(head, stream), languages)


def open_side(path: str, encoding: str) -> wmt.Side:
    """Returns the sentences of a one-language file: its lines, or its `<seg>` elements if SGML."""
    lines = read_lines(path, encoding)
    top = []
    for line in lines:  # This stops at the first line of content, since a pipe may have no more.
        top.append(line)
        if line.strip() and not line.lstrip().startswith(("<?", "<!")):
            break
    lines = itertools.chain(top, lines)
    root = root_of("\n".join(top))
    if root in wmt.SGML_ROOTS:
        return wmt.from_sgml("\n".join(lines), path)
    if root in ("tmx", "xliff", "dataset") or (root and top[0].lstrip().startswith("<?xml")):
        raise UserError(
            f"{path} is XML, and not a sentence a line. A file with both languages goes in "
            "--train_file, --valid_file or --test_file."
        )
    return wmt.Side(lines)


def _is_reversed(pairs: list[Pair], reading: Reading) -> bool:
    """Whether language detection clearly shows that the source and target files are swapped."""
    sources = Column("", {pair.line: pair.source for pair in pairs})
    targets = Column("", {pair.line: pair.target for pair in pairs})
    return pairs_in_languages([sources, targets], reading.languages) == [(1, 0)]
