"""Resolves the names and codes of languages, for flags, headers, sentence splitting and BLEU."""

import difflib
import functools
import logging
import re
import unicodedata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # langcodes is imported at its first use, so that `--help` stays quick.
    from langcodes import Language

log = logging.getLogger(__name__)

# Spellings that people use and the language registry lacks, such as the codes of countries.
_ALIASES = {"cn": "zh", "cz": "cs", "dk": "da", "gr": "el", "jp": "ja", "ua": "uk", "vn": "vi"}
_ALIASES |= {"jap": "ja", "zh-chs": "zh-hans", "zh-cht": "zh-hant", "汉语": "zh", "darija": "ary"}
_ALIASES |= {"espanol": "es", "francais": "fr", "portugues": "pt"}
_TAG = re.compile(r"([a-z]{2,3})(?:-.*)?")
_QUALIFIED = re.compile(r"([^(,_@-]+)[(,_@-]\s*([^()]+)\)?")  # As "Chinese (Taiwan)", "sr@latin".
_SCRIPTS = {"simplified": "Hans", "traditional": "Hant", "latin": "Latn", "cyrillic": "Cyrl"}
_SCRIPTS |= {"简体": "Hans", "繁体": "Hant", "繁體": "Hant"}

CHINESE = ("zh", "yue")
_UNSPACED_SENTENCES = (*CHINESE, "ja")
UNSPACED_WORDS = (*_UNSPACED_SENTENCES, "th", "lo", "km", "my")
UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
SIGN_BEFORE_PERCENTAGE = ("tr", "eu")  # These languages write 5% as %5.
# These languages write "50th" as "50.", so a dot after a short number seldom ends a sentence.
WITH_ORDINAL_DOTS = (
    "bs", "cs", "da", "de", "et", "eu", "fi", "hr", "hu", "is", "lv", "nb", "nn", "no", "pl", "sk",
    "sl", "sr", "tr",
)  # fmt: skip
TITLE_OF_A_PERSON = "(?:Mrs?|Ms|Dr|Prof|St|Mme|Mlle|Sra?|Hr|Fr)"
ORDINAL = r"(?:[0-9]{1,3}|[IVX]{1,5})\."


@functools.lru_cache(maxsize=1024)
def language(name: str) -> "Language":
    """Returns the language that a code or a name stands for, with any script and territory.

    If the name is no language, the result's `.language` is None.
    """
    import langcodes

    name = unicodedata.normalize("NFC", name.encode(errors="replace").decode()).strip().casefold()
    dashed = name.replace("_", "-")
    tag = _ALIASES.get(dashed, dashed)
    codes = []
    if found := _TAG.fullmatch(tag):
        codes = [tag, _ALIASES.get(found[1], found[1])]  # The whole tag, and its language alone.
    code = next(filter(langcodes.tag_is_valid, codes), "") or _code_of("language", name)
    if not code and (found := _QUALIFIED.fullmatch(name)):
        subtag = _SCRIPTS.get(found[2]) or _code_of("territory", found[2])
        if subtag and language_code(found[1]):
            code = f"{language_code(found[1])}-{subtag}"
    return langcodes.get(code or "und").prefer_macrolanguage()


def language_code(name: str) -> str:
    """Returns a language's code, such as `de` for `DE`, `de-AT`, `deu_Latn`, `German` or `Deutsch`.

    Returns "" if the name is not a language.
    """
    return language(name).language or ""


def script(name: str) -> str:
    """Returns the code of a language's writing system, such as `Hant` for `zh-Hant` or `zh-TW`.

    If the name gives no script or region, the language's usual script is returned: `Hans` for `zh`.
    """
    return language(name).maximize().script or ""


def is_well_known(name: str) -> bool:
    """Tells whether a name or code stands for one of about 700 well-known languages.

    These have a two-letter code, or a count of speakers in Unicode's locale data (CLDR). Thousands
    of rarer languages are excluded, because almost any short word is some language's code or name.
    """
    from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

    code = language_code(name)
    return len(code) == 2 or code in LANGUAGE_SPEAKING_POPULATION


def is_one_language(name: str) -> bool:
    """Tells whether a name means a single language, and not a group such as `roa` or `mul`."""
    from langcodes.registry_parser import parse_registry

    groups = (e["Subtag"] for e in parse_registry() if e.get("Scope") in ("collection", "special"))
    return language_code(name) not in {"", *groups}


@functools.cache  # The cache keeps the warning from being repeated.
def warn_if_misspelt(flag: str, name: str) -> None:
    """Warns if a flag's value looks like a misspelt language name, such as `Germn`.

    A value that resembles no language, such as `noisy`, gets no warning.
    """
    if not name or language_code(name):
        return
    folded = name.encode(errors="replace").decode().casefold()
    known = [key for key, code in _names("en", "language").items(folded[0]) if len(code) == 2]
    completions = [key for key in known if key.startswith(folded) and 1 < len(folded) < 6]
    if close := difflib.get_close_matches(folded, known, n=1, cutoff=0.78) or completions:
        log.warning(
            "%s=%r is no language, so BLEU and sentence ends will not suit one. Did you mean %s?",
            flag,
            name,
            language(close[0]).display_name(),
        )


def joiner(name: str) -> str:
    """Returns what a language puts between two sentences: a space, or nothing as in Chinese."""
    return "" if language_code(name) in _UNSPACED_SENTENCES else " "


def _code_of(category: str, name: str) -> str:
    """Returns the code for the name of a language or a territory, or "" if the name is unknown.

    `category` says which is meant, and is "language" or "territory".
    """
    from language_data.names import normalize_name

    decomposed = unicodedata.normalize("NFD", name)
    unaccented = "".join(char for char in decomposed if not unicodedata.combining(char))
    # English first: the index of all languages leaves out "Hindi", which some use for another.
    for written_in, spelling in [("en", name), ("und", name), ("en", unaccented)]:
        if codes := _names(written_in, category).get(normalize_name(spelling)):
            return codes[0].decode()
    return ""


@functools.cache
def _names(written_in: str, category: str) -> Any:
    """Loads an index from the names of languages or territories to their codes.

    The index is used directly, for exact matches. `langcodes.find` searches the same index more
    loosely, and would take the sentence "English is hard" for a language's name.
    """
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{written_in}/name_to_{category}.marisa"))
