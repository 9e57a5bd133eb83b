"""What a language's name or code means: in flags, headers, sentence splitting and BLEU alike."""

import difflib
import functools
import logging
import re
import unicodedata
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # It loads at its first use, or `--help` would wait for it.
    from langcodes import Language

log = logging.getLogger(__name__)

# What people write and the registry lacks: countries' codes, and a few short forms and names.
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


@functools.lru_cache(maxsize=1024)
def language(name: str) -> "Language":
    """Returns the language that a code or a name stands for, with any script and territory.

    Its `.language` is None if there is none.
    """
    import langcodes

    name = unicodedata.normalize("NFC", name.encode(errors="replace").decode()).strip().casefold()
    tag = _ALIASES.get(dashed := name.replace("_", "-"), dashed)
    codes = [tag, _ALIASES.get(found[1], found[1])] if (found := _TAG.fullmatch(tag)) else []
    code = next(filter(langcodes.tag_is_valid, codes), "") or _code_of("language", name)
    if not code and (found := _QUALIFIED.fullmatch(name)):
        subtag = _SCRIPTS.get(found[2]) or _code_of("territory", found[2])
        if subtag and (code := language_code(found[1])):
            code += f"-{subtag}"
    return langcodes.get(code or "und").prefer_macrolanguage()


def language_code(name: str) -> str:
    """Returns `de` for `DE`, `de-AT`, `deu_Latn`, `German` or `Deutsch`, and "" for no language."""
    return language(name).language or ""


def script(name: str) -> str:
    """Returns `Hant` for `zh-Hant` and `zh-TW`, and the usual script for a bare language."""
    return language(name).maximize().script or ""


def is_well_known(name: str) -> bool:
    """Tells the 700 languages that CLDR counts speakers of from the thousands of others.

    Almost any short word is the code or the name of one of those.
    """
    from language_data.population_data import LANGUAGE_SPEAKING_POPULATION

    return len(code := language_code(name)) == 2 or code in LANGUAGE_SPEAKING_POPULATION


def is_one_language(name: str) -> bool:
    """Tells `fr` from a name for several, such as `ROMANCE`, `roa` or `mul`."""
    from langcodes.registry_parser import parse_registry

    groups = (e["Subtag"] for e in parse_registry() if e.get("Scope") in ("collection", "special"))
    return language_code(name) not in {"", *groups}


@functools.cache  # So that it is said once.
def warn_if_misspelt(flag: str, name: str) -> None:
    """A name such as `noisy` serves for a side of a pair. `Germn` was meant as a language."""
    if not name or language_code(name):
        return
    start = (folded := name.encode(errors="replace").decode().casefold())[0]
    known = [k for k, code in _names("en", "language").items(start) if len(code) == 2]
    begun = [key for key in known if key.startswith(folded) and 1 < len(folded) < 6]
    if close := difflib.get_close_matches(folded, known, n=1, cutoff=0.78) or begun:
        log.warning(
            "%s=%r is no language, so BLEU and sentence ends will not suit one. Did you mean %s?",
            *(flag, name, language(close[0]).display_name()),
        )


def joiner(name: str) -> str:
    """Returns what a language puts between two sentences."""
    return "" if language_code(name) in _UNSPACED_SENTENCES else " "


def _code_of(category: str, name: str) -> str:
    from language_data.names import normalize_name

    bare = "".join(c for c in unicodedata.normalize("NFD", name) if not unicodedata.combining(c))
    # English first: the index of all languages leaves out "Hindi", which some use for another.
    tries = [("en", name), ("und", name), ("en", bare)]
    found = (_names(index, category).get(normalize_name(form)) for index, form in tries)
    return next(filter(None, found), [b""])[0].decode()


@functools.cache
def _names(written_in: str, category: str) -> Any:
    """The index behind `langcodes.find`, which would itself take "English is hard" for a name."""
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{written_in}/name_to_{category}.marisa"))
