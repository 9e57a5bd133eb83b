"""Which columns of a table, keys of a record or variants of a TMX unit make the pair."""

import re
from collections.abc import Sequence

from tfm_paper.errors import UserError
from tfm_paper.languages import language_code
from tfm_paper.settings import CorpusConfig
from tfm_paper.text import shown

HEAD = 1_000  # Rows or records: enough to see how a file is laid out.
_LONGEST_LABEL = 200  # Characters that are looked at. Any cell may be asked if it is a label.

# Codes that a header far more often uses for something else. A flag can still ask for them.
_ABBREVIATIONS = ("id", "ind", "no", "nr", "sn", "cat", "mt", "ms", "ts", "tel")
_ROLES = (
    ("source", "src", "input", "original", "原文"),
    ("target", "tgt", "trg", "output", "译文"),
)
_FILLER = re.compile(r"^(text|sentences?|translation)[ _.-]|[ _.-](text|sentences?)$| ?\(.*\)$")
_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-\d{3})?")  # As en, en-us or zh-hans-cn.


def parse_columns(columns: str) -> list[str]:
    """Returns the two parts of `--columns`, or none if it is not given."""
    parts = [part.strip() for part in columns.split(",")] if columns else []
    if parts and (len(parts) != 2 or not all(parts) or parts[0] == parts[1]):
        raise UserError(f"--columns={columns} must name two columns, as in 2,1 or zh,en.")
    if any(part.isdecimal() and int(part) == 0 for part in parts):
        raise UserError(f"--columns={columns}: columns are numbered from 1.")
    return parts


def numbered_columns(config: CorpusConfig) -> tuple[int, int] | None:
    """Returns the indices that `--columns` gives, if it gives both by number."""
    parts = parse_columns(config.columns)
    if parts and all(part.isdecimal() for part in parts):
        return int(parts[0]) - 1, int(parts[1]) - 1
    return None


def named_columns(names: Sequence[str], config: CorpusConfig, path: str) -> tuple[int, int] | None:
    """Returns the indices of the source and the target, if `names` says which they are."""
    parts = parse_columns(config.columns)
    if parts and not numbered_columns(config):
        found = [[int(part) - 1] if part.isdecimal() else _matches(names, part) for part in parts]
    else:
        found = [_matches(names, code) for code in (config.source_lang, config.target_lang)]
        languages = [i for i, name in enumerate(names) if _is_language(name)]
        if len(languages) == 2 and bool(config.source_lang) != bool(config.target_lang):
            # One language was given, and the file has only one other.
            found = [own or [i for i in languages if [i] not in found] for own in found]
        if not all(found):
            found = [[i for i, name in enumerate(names) if _bare(name) in role] for role in _ROLES]
    if not all(found) or found[0] == found[1]:
        return None
    for candidates in found:
        if len(candidates) > 1 and not numbered_columns(config):
            raise UserError(
                f"{path} is ambiguous: {listed([names[i] for i in candidates])} could each be the "
                "same side of the pair. Choose with --columns=SOURCE,TARGET."
            )
    return found[0][0], found[1][0]


def is_label(name: str) -> bool:
    """Tells whether a cell names a language or a side, and so is no sentence."""
    return _is_language(name) or _is_role(name)


def check_languages(names: Sequence[str], config: CorpusConfig, path: str) -> None:
    """Refuses to take by position two columns that are labelled as other languages."""
    for name, flag in zip(names, ("source_lang", "target_lang"), strict=True):
        wanted, found = _language(getattr(config, flag)), _language(name)
        if wanted and _is_language(name) and found != wanted:
            raise UserError(
                f"{path} holds {listed(names)}, but --{flag}={getattr(config, flag)}. "
                "Correct the language, or choose with --columns=SOURCE,TARGET."
            )


def listed(names: Sequence[str]) -> str:
    return ", ".join(f'"{shown(name.strip(), 30)}"' for name in names[:12])


def _matches(names: Sequence[str], wanted: str) -> list[int]:
    """Returns the names that fit best: `en-GB` takes `en-GB` if it is there, or else `en`."""
    for form in (str.strip, _folded, _bare, _language):
        key = form(wanted)
        if key and (found := [i for i, name in enumerate(names) if form(name) == key]):
            return found
    return []


def _folded(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())


def _bare(name: str) -> str:
    """Returns `en` for `EN_text`, `translation.en` and `en (reviewed)`."""
    return _FILLER.sub("", name.strip()[:_LONGEST_LABEL].casefold()).replace("_", "-")


def _language(name: str) -> str:
    """Returns the code of the language that a label names, or else the bare label."""
    name = _bare(name)
    if tag := _TAG.fullmatch(name):
        return language_code(name) or tag[0].partition("-")[0]
    # `en-comment` is about English, and holds none.
    return language_code(name.replace("-", " ")) or name


def _is_language(name: str) -> bool:
    """Tells a language that no flag has asked for. Only those with a two-letter code count.

    Almost any short word is the code or the name of one of the thousands of others.
    """
    if _bare(name) in _ABBREVIATIONS or _is_role(name):
        return False
    return len(code := _language(name)) == 2 and bool(language_code(code))


def _is_role(name: str) -> bool:
    return any(_bare(name) in role for role in _ROLES)
