"""What a label says of the text under it: a header's cell, a JSON key, a TMX variant's language."""

import functools
import re
from collections.abc import Callable, Sequence

from tfm_paper.data.pairs import Reading
from tfm_paper.data.readers.contents import ends_a_sentence
from tfm_paper.text.languages import is_well_known, language, language_code, script

_SOURCE = "source src input original msgid question prompt 原文 ausgangstext оригинал"
_TARGET = (
    "target tgt trg output translation translated reference msgstr answer response completion "
    "译文 zieltext übersetzung traduction traducción перевод"
)
_SIDES = dict.fromkeys(_SOURCE.split(), "source") | dict.fromkeys(_TARGET.split(), "target")
_FILLERS = "text texte sentence satz word phrase segment string term content col column"
_ASIDES = (  # What stands beside a pair, and is no side of it.
    "id key index url note comment context credit attribution license author domain corpus score "
    "label status"
)
_ABBREVIATIONS = ("id", "ind", "no", "nr", "sn", "cat", "mt", "ms", "ts", "tel")  # And codes too.
_NORWEGIAN = {"no", "nb"}  # Corpora use both for Bokmål.
_LONGEST = 100  # Characters. Any cell may be asked if it is a label.
# As en, en-us or zh-hans-cn.
_TAG = re.compile(r"[a-z]{2,3}(-[a-z]{4})?(-[a-z]{2}|-ch[st]|-\d{3})?")


def _any_of(words: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{'|'.join(words.split())})s?\d*(?![a-z])")


_FILLER, _ASIDE = _any_of(" ".join([_FILLERS, *_SIDES])), _any_of(_ASIDES)


@functools.lru_cache(maxsize=4096)
def language_of(label: str) -> str:
    """Returns the language's tag for `EN_text`, `translation.en` or `French words/sentences`."""
    bare = _bare(label)
    if len(label) > _LONGEST or ends_a_sentence(label) or "://" in label:
        return ""
    if _TAG.fullmatch(bare):
        return _tag(bare)
    if _ASIDE.search(bare) or bare.startswith("non-"):
        return ""  # `en_comment` is about English, and holds none.
    if not re.match("[a-z]{2,3}-|[a-z]$", bare) and (whole := _tag(bare)):
        return whole
    if len(bare.partition("(")[0].split()) > 2:
        return ""  # "English is hard" is no label.
    # Between spaces, a short word is far more often a word than a code.
    parts = re.split(r"[./:()\[\]\d]", bare) + bare.split("-") + re.findall(r"\w{4,}", bare)
    names = (part for part in parts if "-" not in part or _TAG.fullmatch(part.strip()))
    return _tag(next(filter(is_well_known, names), ""))


def is_surely_a_language(label: str) -> bool:
    return is_well_known(language_of(label)) and _bare(label) not in _ABBREVIATIONS


def side_of(label: str) -> str:
    """Returns "source" or "target" if the label says which it is, and else ""."""
    own = label[:_LONGEST].rpartition(".")[2]  # Both sides stand under a key `translation`.
    words = (word.removesuffix("s") for word in re.findall(r"[^\W\d]+", _folded(own)))
    sides = [_SIDES[word] for word in words if word in _SIDES]
    return sides[0] if sides and (not _bare(own) or language_of(label)) else ""


def is_aside(label: str) -> bool:
    return bool(_ASIDE.search(_folded(label[:_LONGEST]))) and not language_of(label)


def meaning(label: str) -> str:
    """Is the same for `en-US` and `English`, and differs between `zh-CN` and `zh-TW`."""
    tag = language_of(label)
    return f"{language_code(tag)}-{script(tag)}" if tag else _folded(label)


def matches(labels: Sequence[str], wanted: str) -> list[int]:
    """Returns the labels that fit best: `en-GB` takes `en-GB` if it is there, or else `en`."""
    tag, code = _tag(wanted), language_code(wanted)
    tests: list[Callable[[str], bool]] = [
        lambda label: label.strip() == wanted,
        lambda label: _folded(wanted) in (_folded(label), _bare(label)),
        lambda label: side_of(label) == wanted,
    ]
    if tag:
        tests += [
            lambda label: language_of(label) == tag,
            lambda label: tag != code and meaning(label) == meaning(tag),
            # Only where one of the two leaves the script open.
            lambda label: language_code(own := language_of(label)) == code and code in (tag, own),
            lambda label: {language_code(language_of(label)), code} == _NORWEGIAN,
        ]
    found = ([i for i, label in enumerate(labels) if test(label)] for test in tests)
    return next(filter(None, found), []) if wanted else []


def are_asked_for(cells: Sequence[str], reading: Reading) -> bool:
    """Tells whether two cells have the names that `--columns` or the two languages give."""
    names = [part.strip() for part in reading.columns.split(",") if not part.strip().isdecimal()]
    found = [[matches(cells, name) for name in wanted] for wanted in (names, reading.languages)]
    return any(each and all(each) and each[:1] != each[1:] for each in found)


def name_columns(cells: Sequence[str], reading: Reading) -> bool:
    """Tells a header by two labels that differ. "English" beside "Englisch" is a pair."""
    meanings = {
        language_of(cell) or side_of(cell) or _folded(cell)
        for cell in cells
        if is_well_known(language_of(cell)) or is_usual(cell)
    }
    return len(meanings) > 1 or are_asked_for(cells, reading)


def is_usual(label: str) -> bool:
    """Tells whether it has only such words as headers have: `Source text`, `id`, `text_a`."""
    rest = _ASIDE.sub("", _bare(label)).strip(" -./")
    return len(rest) < min(2, len(label.strip(" #-./:"))) and not ends_a_sentence(label)


def _tag(name: str) -> str:
    return str(language(name)) if language_code(name) else ""


def _folded(label: str) -> str:
    """Returns `source-text` for `SourceText` and `source_text`."""
    words = re.sub("(?<=[a-z]{2})(?=[A-Z][a-z])", "-", label).casefold().replace("_", "-")
    return " ".join(words.split())


def _bare(label: str) -> str:
    """Returns what is left of a label without words such as "text"."""
    bare = _FILLER.sub("", _folded(label[:_LONGEST])).strip(" #-./:")
    return bare[1:-1] if re.fullmatch(r"[(\[][^()]*[)\]]", bare) else bare
