"""Works out from a column's label which language it holds, or whether it is source or target.

A label is a cell of a table's header, a JSON key, or the language attribute of a TMX sentence.
"""

import functools
import re
from collections.abc import Callable, Sequence

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers.contents import ends_a_sentence
from tfm_paper.text.languages import is_well_known, language, language_code, script

_SOURCE_WORDS = "source|src|input|original|msgid|question|prompt|原文|ausgangstext|оригинал"
_TARGET_WORDS = (
    "target|tgt|trg|output|translation|translated|reference|msgstr|answer|response|completion|"
    "译文|zieltext|übersetzung|traduction|traducción|перевод"
)
_TEXT_WORDS = "text|texte|sentence|satz|word|phrase|segment|string|term|content|col|column"
_METADATA_WORDS = (
    "id|key|index|url|note|comment|context|credit|attribution|license|author|domain|corpus|score|"
    "label|status"
)
_WHOLE_WORD = r"(?<![a-z])(?:{})s?\d*(?![a-z])"
_SOURCE = re.compile(_WHOLE_WORD.format(_SOURCE_WORDS))
_TARGET = re.compile(_WHOLE_WORD.format(_TARGET_WORDS))
_METADATA = re.compile(_WHOLE_WORD.format(_METADATA_WORDS))
_GENERIC = re.compile(_WHOLE_WORD.format(f"{_TEXT_WORDS}|{_SOURCE_WORDS}|{_TARGET_WORDS}"))
# These are language codes, but in a header they usually mean something else.
_ABBREVIATIONS = ("id", "ind", "no", "nr", "sn", "cat", "mt", "ms", "ts", "tel")
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-ch[st]|-\d{3})?")  # As zh-hans-cn.
_MAX_LENGTH = 100  # A cell with more characters is no label.


@functools.lru_cache(maxsize=4096)
def language_of(label: str) -> str:
    """Returns the tag of the language in a label such as `EN_text` or `French words`, or ""."""
    rest = _without_generic_words(label)
    if len(label) > _MAX_LENGTH or ends_a_sentence(label) or "://" in label:
        return ""
    if _LANGUAGE_TAG.fullmatch(rest):
        return _tag(rest)
    if _METADATA.search(rest) or rest.startswith("non-"):
        return ""  # `en_comment` and `non_english` do not hold the English text.
    if not re.match("[a-z]{2,3}-|[a-z]$", rest) and _tag(rest):
        return _tag(rest)
    if len(rest.partition("(")[0].split()) > 2:
        return ""  # "English is hard" is a sentence.
    # A short word between spaces is not tried, since it is far more often a word than a code.
    parts = re.split(r"[./:()\[\]\d]", rest) + rest.split("-") + re.findall(r"\w{4,}", rest)
    for part in parts:
        if ("-" not in part or _LANGUAGE_TAG.fullmatch(part.strip())) and is_well_known(part):
            return _tag(part)
    return ""


def is_surely_a_language(label: str) -> bool:
    """Tells whether a column's label names a well-known language, with no likelier meaning.

    `de` and `German` do. `id` does not: it is Indonesian's code, but usually means "identifier".
    """
    return is_well_known(language_of(label)) and _without_generic_words(label) not in _ABBREVIATIONS


def side_of(label: str) -> str:
    """Returns "source" or "target" for a label such as `src` or `Translated text`, or else ""."""
    key = label[:_MAX_LENGTH].rpartition(".")[2]  # `translation.en` is not the target.
    if _without_generic_words(key) and not language_of(label):
        return ""
    if _SOURCE.search(_normalized(key)):
        return "source"
    return "target" if _TARGET.search(_normalized(key)) else ""


def is_metadata(label: str) -> bool:
    """Tells whether a label is one such as `comment` or `url`, whose column is not translated."""
    return bool(_METADATA.search(_normalized(label))) and not language_of(label)


def role_of(cell: str) -> str:
    """Returns what a header cell says about its column, or "" if it does not look like a header.

    `src` gives "source", `German` gives "de", and `sentence1` gives "text1".
    """
    if is_well_known(language_of(cell)):
        return side_of(cell) + language_of(cell)
    if ends_a_sentence(cell) or not _GENERIC.search(_normalized(cell)):
        return ""
    rest = _without_generic_words(cell) + "".join(filter(str.isdecimal, cell))
    return side_of(cell) or ("text" + rest if len(rest) <= 1 else "")


def meaning(label: str) -> str:
    """Reduces a column header to a key, which is equal for headers that mean the same language.

    It is equal for `en-US` and `English`, but not for `zh-CN` and `zh-TW`, whose scripts differ.
    """
    tag = language_of(label)
    return f"{language_code(tag)}-{script(tag)}" if tag else _normalized(label)


def matches(labels: Sequence[str], wanted: str) -> list[int]:
    """Returns the indices of the column labels that best match `wanted`.

    `wanted` is a column's name, a language, "source" or "target". For example, `en-GB` finds the
    label `en-GB` if a column has it, and else `en` or `English`.
    """
    tag = _tag(wanted)
    code = language_code(wanted)
    tests: list[Callable[[str], bool]] = [  # From the closest fit to the loosest.
        lambda label: _normalized(wanted) in (_normalized(label), _without_generic_words(label)),
        lambda label: side_of(label) == wanted,
    ]
    if tag:
        tests += [
            lambda label: language_of(label) == tag,
            lambda label: tag != code and meaning(label) == meaning(tag),
            lambda label: language_of(label) == code or language_code(language_of(label)) == tag,
            lambda label: {language_code(language_of(label)), code} == {"no", "nb"},  # Bokmål.
        ]
    for test in tests if wanted else []:
        if found := [index for index, label in enumerate(labels) if test(label)]:
            return found
    return []


def match_the_flags(cells: Sequence[str], reading: Reading) -> bool:
    """Tells whether a row's cells include the names in `--columns`, or both of the run's languages.

    Such a row is probably the table's header.
    """
    names = [part.strip() for part in reading.columns.split(",") if not part.strip().isdecimal()]
    for wanted in (names, reading.languages):
        found = [tuple(matches(cells, name)) for name in wanted]
        if found and all(found) and len(set(found)) == len(found):
            return True
    return False


def _tag(name: str) -> str:
    return str(language(name)) if language_code(name) else ""


def _normalized(label: str) -> str:
    """Turns both `SourceText` and `source_text` into `source-text`."""
    hyphenated = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])|_", "-", label[: 10 * _MAX_LENGTH])
    return " ".join(hyphenated.casefold().split())


def _without_generic_words(label: str) -> str:
    """Removes words such as "text" and "source" from a label, so `Text (FR)` becomes `fr`."""
    rest = _GENERIC.sub("", _normalized(label[:_MAX_LENGTH])).strip(" #-./:")
    return rest[1:-1] if re.fullmatch(r"[(\[][^()]*[)\]]", rest) else rest
