"""Which two columns make the pair. A record's keys and a TMX unit's variants are columns too."""

from collections.abc import Sequence
from typing import NamedTuple

from tfm_paper.data.pairs import Languages, Reading
from tfm_paper.data.readers import contents, labels
from tfm_paper.errors import UserError, warn_once
from tfm_paper.text.characters import truncate
from tfm_paper.text.languages import language_code, script

HEAD = 1_000  # Rows or records: enough to see how a file is laid out.
_SIDES = ("source", "target")


class Column(NamedTuple):
    label: str  # "" without a header.
    cells: list[str]  # Those of the head that are not blank.


def parse_columns(columns: str) -> list[str]:
    """Returns the two parts of `--columns`, or none if it is not given."""
    parts = [part.strip() for part in columns.split(",")] if columns else []
    if parts and (len(parts) != 2 or not all(parts) or parts[0] == parts[1]):
        raise UserError(f"--columns={columns} must name two columns, as in 2,1 or zh,en.")
    if any(part.isdecimal() and int(part) == 0 for part in parts):
        raise UserError(f"--columns={columns}: columns are numbered from 1.")
    return parts


def choose(table: Sequence[Column], reading: Reading, path: str) -> tuple[list[int], Languages]:
    """Returns the indices of the source and the target, and the languages of their labels."""
    if reading.columns:
        chosen = _as_asked(table, reading.columns, path)
    elif sum(bool(column.label or column.cells) for column in table) < 2:
        return [0, 1], ("", "")  # Every pair then has an empty side, and is counted as such.
    else:
        usable = _with_text(table, path)
        table = _with_marks(table, usable, path)
        chosen = _as_labelled(table, usable, reading, path)
    names = [table[i].label for i in chosen]
    check_languages(names, reading, path)
    return chosen, _languages(names)


def check_languages(names: Sequence[str], reading: Reading, path: str) -> None:
    """Refuses two sides whose labels contradict the flags. `--columns` may overrule that."""
    for name, side, wanted in zip(names, _SIDES, reading.languages, strict=True):
        differs = language_code(wanted) and not labels.matches([name], wanted)
        if differs and labels.is_surely_a_language(name):
            message = f"{path} holds {_listed(names)}, but the run has --{side}_lang={wanted}."
            if not reading.columns:
                raise UserError(f"{message} Correct it, or choose with --columns=SOURCE,TARGET.")
            warn_once(f"{message} Check --columns.")


def _as_asked(table: Sequence[Column], columns: str, path: str) -> list[int]:
    def find(part: str) -> list[int]:
        if part.isdecimal():
            return [int(part) - 1] if int(part) <= len(table) else []
        return labels.matches([column.label for column in table], part)

    found = [find(part) for part in parse_columns(columns)]
    if not all(found) or found[0] == found[1]:
        raise UserError(
            f"--columns={columns} does not fit {path}, which has {len(table)} columns: "
            f"{_listed(_titles(table))}."
        )
    return [_only(candidates, table, path) for candidates in found]


def _with_text(table: Sequence[Column], path: str) -> list[int]:
    """Returns the columns that may hold a language: two or more."""
    named = [labels.language_of(label) or labels.side_of(label) for label, _ in table]
    used = [i for i, column in enumerate(table) if column.cells or named[i]]
    kinds = {i: contents.never_text(table[i].cells) for i in used}
    text = [i for i in used if not kinds[i]]
    variety = max((len(set(table[i].cells)) for i in text), default=0)
    for i in text:
        if not labels.is_surely_a_language(table[i].label):
            is_aside = labels.is_aside(table[i].label)
            kinds[i] = contents.hardly_text(table[i].cells, variety) or (
                "notes" if is_aside else ""
            )
    plain = [i for i in text if not kinds[i]]
    if len(plain) > 1:
        return plain
    # Ids and labels are plain to see only beside sentences. And the header has the last word.
    alike = len({contents.holds_sentences(table[i].cells) for i in text}) == 1
    terms = not any(contents.holds_sentences(table[i].cells) for i in plain)
    sides = {labels.side_of(table[i].label) for i in text} == {*_SIDES}
    if len(text) > 1 and (alike or terms or sides):
        return text
    what = "".join(f" Column {i + 1} holds {kind}." for i, kind in kinds.items() if kind)
    raise UserError(
        f"{path} does not have two columns of text.{what[:200]} If it does hold pairs, choose with "
        f"--columns=SOURCE,TARGET among: {_listed(_titles(table))}."
    )


def _with_marks(table: Sequence[Column], usable: list[int], path: str) -> Sequence[Column]:
    """Takes as labels the languages that each row names in two cells, as in `de, en, …, …`."""
    marks = [c.cells for c in table if c.cells and all(map(labels.is_surely_a_language, c.cells))]
    texts = [i for i in usable if table[i].cells not in marks][:2]
    labelled = any(labels.is_surely_a_language(table[i].label) for i in texts)
    if len(marks) != 2 or len(texts) != 2 or labelled:
        return table
    if any(len(set(map(labels.meaning, cells))) > 1 for cells in marks):
        raise UserError(
            f"{path} has rows in several languages or directions. Save each pair of languages in "
            "a file of its own."
        )
    named = {i: Column(cells[0], table[i].cells) for i, cells in zip(texts, marks, strict=True)}
    return [named.get(i, column) for i, column in enumerate(table)]


def _as_labelled(
    table: Sequence[Column], usable: list[int], reading: Reading, path: str
) -> list[int]:
    """Gives each side the column of its language, or else of its name, or else the next one."""
    names = [""] * len(table)
    for i in usable:
        names[i] = table[i].label
    sides = [labels.matches(names, wanted) for wanted in reading.languages]
    sides = [[], []] if sides[0] == sides[1] else sides
    sides = [[_only(side, table, path)] if side else [] for side in sides]
    spoken = [i for i in usable if labels.is_surely_a_language(names[i])]
    free = [i for i in (spoken if spoken[1:] else usable) if i not in sides[0] + sides[1]]
    for side, name in zip(sides, _SIDES, strict=True):
        if not side and len(found := labels.matches([names[i] for i in free], name)) == 1:
            side.append(free.pop(found[0]))
    if (missing := sides.count([])) and len(free) > missing:
        # Without a header, a third column is a credit or a note, unless the first looks like a key.
        first, *rest = (table[i].cells for i in free[:3])
        if any(names) or (contents.holds_words(first) and all(map(contents.holds_sentences, rest))):
            flags = "--source_lang and --target_lang or with " if any(names) else ""
            raise UserError(
                f"{path} is ambiguous: it has {_listed(_titles(table))}. Say which two make the "
                f"pair, with {flags}--columns=SOURCE,TARGET."
            )
    return [side[0] if side else free.pop(0) for side in sides]


def _only(candidates: list[int], table: Sequence[Column], path: str) -> int:
    if len(candidates) > 1:
        raise UserError(
            f"{path} is ambiguous: {_listed([table[i].label for i in candidates])} could each be "
            "the same side of the pair. Choose with --columns=SOURCE,TARGET."
        )
    return candidates[0]


def _languages(names: list[str]) -> Languages:
    """Returns `en` for `en-US`, and `zh-Hant` for `zh-TW`: no more than tells the text apart."""
    if not any(map(labels.is_surely_a_language, names)):  # `mt` is Maltese only beside another.
        return "", ""
    tags = [labels.language_of(name) for name in names]
    short = [
        code if script(tag) == script(code) else f"{code}-{script(tag)}"
        for tag, code in zip(tags, map(language_code, tags), strict=True)
    ]
    source, target = tags if short[0] == short[1] else short
    return source, target


def _titles(table: Sequence[Column]) -> list[str]:
    return [label or "".join(cells[:1]) for label, cells in table]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{truncate(name.strip(), 30)}"' for name in names[:12])
