"""Chooses the two columns that hold the source and the target.

The first of these that applies decides: `--columns`, the columns' labels, the language that the
text is in, and the order in the file. JSON keys and TMX languages are treated as columns too.
"""

import itertools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from tfm_paper.data.pairs import Languages, Reading
from tfm_paper.data.readers import contents, labels
from tfm_paper.errors import UserError, warn_once
from tfm_paper.text.characters import truncate
from tfm_paper.text.language_id import can_identify, identify
from tfm_paper.text.languages import language_code, script

HEAD = 1_000  # A file's layout is decided from this many rows or records at its start.
_SIDES = ("source", "target")
_MAX_IDENTIFIED = 6  # The languages of only this many columns are identified.


class Column(NamedTuple):
    """A table's column: its header cell, and its cells in the first 1,000 rows."""

    label: str  # It is "" if the file has no header.
    cells: dict[int, str]  # The cells that are not blank, by the index of their row.

    @property
    def texts(self) -> list[str]:
        return list(self.cells.values())

    @property
    def holds_sentences(self) -> bool:
        return contents.share(contents.is_sentence, self.texts) >= 0.5


def parse_columns(columns: str) -> list[str]:
    """Splits the value of `--columns` into its two names or numbers. An empty one gives none."""
    parts = [part.strip() for part in columns.split(",")] if columns else []
    if parts and (len(parts) != 2 or not all(parts) or parts[0] == parts[1]):
        raise UserError(f"--columns={columns} must name two columns, as in 2,1 or zh,en.")
    if any(part.isdecimal() and int(part) == 0 for part in parts):
        raise UserError(f"--columns={columns}: columns are numbered from 1.")
    return parts


def choose(table: Sequence[Column], reading: Reading, path: str) -> tuple[list[int], Languages]:
    """Returns the indices of a table's source and target columns, and their two languages.

    The languages come from the columns' headers. A language that no header names is "".
    """
    if reading.columns:
        chosen = _by_flag(table, reading.columns, path)
    elif len([column for column in table if column.label or column.cells]) < 2:
        return [0, 1], ("", "")  # Every pair then has an empty side, and is counted as such.
    else:
        candidates = _text_columns(table, path)
        chosen = _by_label(table, candidates, reading, path)
        chosen = chosen or _by_content(table, candidates, reading, path)
    names = [table[index].label for index in chosen]
    check_languages(names, reading, path)
    return chosen, _languages_named(names)


def check_languages(names: Sequence[str], reading: Reading, path: str) -> None:
    """Raises `UserError` if the headers `names` disagree with the source or target language flag.

    If the user chose the columns with `--columns`, it trusts that choice, and only warns.
    """
    for name, side, wanted in zip(names, _SIDES, reading.languages, strict=True):
        differs = language_code(wanted) and not labels.matches([name], wanted)
        if differs and labels.is_surely_a_language(name):
            message = f"{path} holds {_quoted(names)}, but the run has --{side}_lang={wanted}."
            if not reading.columns:
                raise UserError(f"{message} Correct it, or choose with --columns=SOURCE,TARGET.")
            warn_once(f"{message} Check --columns.")


def pairs_in_languages(table: Sequence[Column], languages: Languages) -> list[tuple[int, int]]:
    """Lists the (source, target) column indices whose text is detected to be in `languages`.

    The language detector does not know every language. If it knows only one of the two, a column in
    that language is paired with any column that is not. If it knows neither, any two columns are
    paired if their detected languages differ.
    """
    wanted = [language_code(name) for name in languages]
    if wanted[0] == wanted[1] and (wanted[0] or len(table) == 2):
        return []  # There is nothing to tell apart, so the identifier need not be loaded.
    found = [identify(column.texts) for column in table]
    if not any(found) or (len(table) > 2 and not found[0]):
        return []
    wanted = [code if can_identify(code) else "" for code in wanted]
    pairs = []
    for source, target in itertools.permutations(range(len(table)), 2):
        if any(wanted):
            fits = wanted[0] in ("", found[source]) and wanted[1] in ("", found[target])
        else:
            fits = source < target and bool(found[source] and found[target])
        if fits and found[source] != found[target]:
            pairs.append((source, target))
    return pairs


def _by_flag(table: Sequence[Column], columns: str, path: str) -> list[int]:
    """Finds the two columns that `--columns` names or numbers."""
    found = []
    for part in parse_columns(columns):
        if not part.isdecimal():
            found.append(labels.matches([column.label for column in table], part))
        elif int(part) <= len(table):
            found.append([int(part) - 1])
    if len(found) < 2 or not all(found) or found[0] == found[1]:
        raise UserError(
            f"--columns={columns} does not fit {path}, which has {len(table)} columns: "
            f"{_described(table)}."
        )
    return [_only(indices, table, path) for indices in found]


def _text_columns(table: Sequence[Column], path: str) -> list[int]:
    """Returns the indices of a table's text columns. Raises `UserError` if it has under two."""
    most_distinct = max(len(set(column.texts)) for column in table)
    kinds = {}
    for index, column in enumerate(table):
        if column.cells or labels.language_of(column.label) or labels.side_of(column.label):
            kinds[index] = _kind(column, most_distinct)
    for index in [index for index, kind in kinds.items() if kind == "languages"]:
        if len(set(map(labels.meaning, table[index].texts))) > 1:
            raise UserError(
                f"{path} has rows in several languages or directions, as column {index + 1} says. "
                "Save each pair of languages in a separate file."
            )
    text = [index for index, kind in kinds.items() if kind == "text"]
    if len(text) >= 2:
        return text
    # Terms can look like ids or labels, so those are ruled out only beside sentences.
    wordy = [index for index, kind in kinds.items() if kind not in ("numbers", "addresses")]
    sentences = [index for index in wordy if table[index].holds_sentences]
    has_both_sides = {labels.side_of(table[index].label) for index in wordy} == set(_SIDES)
    if len(wordy) >= 2 and (has_both_sides or sentences == wordy or not set(text) & set(sentences)):
        return wordy
    causes = "".join(f" Column {i + 1} holds {kind}." for i, kind in kinds.items() if i not in text)
    raise UserError(
        f"{path} does not have two columns of text.{causes[:200]} If it does hold pairs, choose "
        f"with --columns=SOURCE,TARGET among: {_described(table)}."
    )


def _kind(column: Column, most_distinct: int) -> str:
    """Says in one word what a column holds, such as "text", "numbers" or "labels"."""
    kind = contents.kind_of(column.texts)
    if labels.is_surely_a_language(column.label) and kind in ("", "ids"):
        return "text"
    if kind:
        return kind
    if contents.holds_labels(column.texts, most_distinct):
        return "languages" if all(map(labels.is_surely_a_language, column.texts)) else "labels"
    return "notes" if labels.is_metadata(column.label) else "text"


def _by_label(
    table: Sequence[Column], candidates: list[int], reading: Reading, path: str
) -> list[int]:
    """Returns the indices of the source and target columns, or [] if no header identifies either.

    A header may name a language, such as `German`, or a role, such as `source`. If the headers
    identify only the source or only the target, the remaining text column is taken as the other.
    """
    names = [column.label if i in candidates else "" for i, column in enumerate(table)]
    chosen = {}
    found = [labels.matches(names, wanted) for wanted in reading.languages]
    for side, indices in zip(_SIDES, found, strict=True):
        if indices and found[0] != found[1]:
            chosen[side] = _only(indices, table, path)
    with_language = [index for index in candidates if labels.is_surely_a_language(names[index])]
    free = with_language if len(with_language) >= 2 else candidates
    free = [index for index in free if index not in chosen.values()]
    for side in _SIDES:
        indices = labels.matches([names[index] for index in free], side)
        if side not in chosen and len(indices) == 1:
            chosen[side] = free.pop(indices[0])
    if any(names) and len(chosen) < 2 < len(chosen) + len(free):
        raise _ambiguous(table, path, "--source_lang and --target_lang, or --columns=SOURCE,TARGET")
    if not chosen and not with_language:
        return []
    return [chosen[side] if side in chosen else free.pop(0) for side in _SIDES]


def _by_content(
    table: Sequence[Column], candidates: list[int], reading: Reading, path: str
) -> list[int]:
    """Returns the indices of the source and target columns when no header identifies them.

    They are the first two text columns, unless language detection clearly points to other columns
    or to the opposite order.
    """
    columns = [table[index] for index in candidates[:_MAX_IDENTIFIED]]
    could_be_keys = contents.share(str.isascii, columns[0].texts) >= 0.8
    if could_be_keys and [column.holds_sentences for column in columns[:3]] == [False, True, True]:
        raise _ambiguous(table, path, "--columns=SOURCE,TARGET")
    pairs = pairs_in_languages(columns, reading.languages)
    source, target = pairs[0] if pairs else (0, 1)
    # A comment may be in a side's language too, but its length does not follow the other side's.
    for first, second in pairs[1:]:
        to_beat = max(_length_correlation(columns[source], columns[target]), 0.2) + 0.3
        if _length_correlation(columns[first], columns[second]) > to_beat:
            source, target = first, second
    chosen = [candidates[source], candidates[target]]
    is_uncertain = len(candidates) > 2 and len(pairs) != 1
    if chosen != candidates[:2] or is_uncertain:
        warn_once(
            f"{path}: judging by the text, column {chosen[0] + 1} is the source and column "
            f"{chosen[1] + 1} is the target. If that is wrong, give --columns=SOURCE,TARGET."
        )
    return chosen


def _length_correlation(first: Column, second: Column) -> float:
    """Returns the correlation between the lengths of two columns' cells, row by row.

    Returns 0 if there are fewer than ten rows, or if all of a column's cells have the same length.
    """
    rows = first.cells.keys() | second.cells.keys()
    lengths = [[len(column.cells.get(row, "")) for row in rows] for column in (first, second)]
    if len(rows) < 10 or any(len(set(side)) == 1 for side in lengths):
        return 0
    return statistics.correlation(lengths[0], lengths[1])


def _only(indices: list[int], table: Sequence[Column], path: str) -> int:
    """Returns the one column index in `indices`. Raises `UserError` if there are several.

    `indices` are the columns that could be the source, or the columns that could be the target.
    """
    if len(indices) > 1:
        raise UserError(
            f"{path} is ambiguous: {_quoted([table[i].label for i in indices])} could each be "
            "the same side of the pair. Choose with --columns=SOURCE,TARGET."
        )
    return indices[0]


def _languages_named(names: list[str]) -> Languages:
    """Returns the language tags that the source and target headers name, in a short form.

    `en-US` becomes `en`. `zh-TW` becomes `zh-Hant`, since its script is not the usual one for `zh`.
    The regions stay if the two tags would otherwise be equal, as with `en-US` and `en-GB`.
    """
    if not any(map(labels.is_surely_a_language, names)):  # `mt` is Maltese only beside a language.
        return "", ""
    tags = [labels.language_of(name) for name in names]
    short = []
    for tag in tags:
        code = language_code(tag)
        short.append(code if script(tag) == script(code) else f"{code}-{script(tag)}")
    source, target = tags if short[0] == short[1] else short
    return source, target


def _ambiguous(table: Sequence[Column], path: str, flags: str) -> UserError:
    return UserError(f"{path} is ambiguous: it has {_described(table)}. Choose two with {flags}.")


def _described(table: Sequence[Column]) -> str:
    """Lists a table's columns for a message, each by its label or else by its first cell."""
    return _quoted([column.label or "".join(column.texts[:1]) for column in table])


def _quoted(names: Sequence[str]) -> str:
    return ", ".join(f'"{truncate(name.strip(), 30)}"' for name in names[:12])
