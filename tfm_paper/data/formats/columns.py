"""Which columns of a table, keys of a record or variants of a TMX unit make the pair."""

import re
from collections.abc import Sequence

from tfm_paper.config import CorpusConfig
from tfm_paper.data.pairs import shown
from tfm_paper.errors import UserError

HEAD = 1_000  # Rows or records: enough to see how a file is laid out.

# What headers call the common languages. Any other is found by the code that the user gave.
_LANGUAGES = {
    "ar": "ara arabic العربية",
    "cs": "ces cze czech čeština",
    "de": "deu ger german deutsch 德语 德文",
    "en": "eng english englisch anglais inglés 英语 英文",
    "es": "spa spanish español",
    "fi": "fin finnish suomi",
    "fr": "fra fre french français französisch 法语 法文",
    "hi": "hin hindi",
    "it": "ita italian italiano",
    "ja": "jpn japanese 日本語 日语 日文",
    "ko": "kor korean 한국어",
    "nl": "nld dut dutch nederlands",
    "pl": "pol polish polski",
    "pt": "por portuguese português",
    "ro": "ron rum romanian română",
    "ru": "rus russian русский",
    "sv": "swe swedish svenska",
    "tr": "tur turkish türkçe",
    "uk": "ukr ukrainian українська",
    "vi": "vie vietnamese",
    "zh": "zho chi cmn chinese mandarin 中文 汉语",
}
_CODES = {name: code for code, names in _LANGUAGES.items() for name in (code, *names.split())}
_ROLES = (
    ("source", "src", "input", "original", "原文"),
    ("target", "tgt", "trg", "output", "译文"),
)
_FILLER = re.compile(r"^(text|sentences?|translation)[ _.-]|[ _.-](text|sentences?)$| ?\(.*\)$")
_TAG = re.compile(r"([a-z]{2,3})(-[a-z]{4})?(-[a-z]{2}|-\d{3})?")  # As en, en-us or zh-hans-cn.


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
        languages = [i for i, name in enumerate(names) if _language(name) in _LANGUAGES]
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
    return _language(name) in _LANGUAGES or any(_bare(name) in role for role in _ROLES)


def check_languages(names: Sequence[str], config: CorpusConfig, path: str) -> None:
    """Refuses to take by position two columns that are labelled as other languages."""
    for name, flag in zip(names, ("source_lang", "target_lang"), strict=True):
        wanted, found = _language(getattr(config, flag)), _language(name)
        if wanted and found in _LANGUAGES and found != wanted:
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
    return _FILLER.sub("", name.strip().casefold()).replace("_", "-")


def _language(name: str) -> str:
    name = _bare(name)
    if tag := _TAG.fullmatch(name):
        name = tag[1]
    return _CODES.get(name, name)
