"""What a language's name or code means: in flags, headers, sentence splitting and BLEU alike."""

import functools
import re
from typing import Any

# What people write and the registry lacks: countries' codes, and a name of Chinese.
_ALIASES = {"cn": "zh", "cz": "cs", "dk": "da", "gr": "el", "jp": "ja", "ua": "uk", "汉语": "zh"}
_TAG = re.compile(r"([a-z]{2,3})(?:[-_].*)?")

CHINESE = ("zh", "yue")
_UNSPACED_SENTENCES = (*CHINESE, "ja")
UNSPACED_WORDS = (*_UNSPACED_SENTENCES, "th", "lo", "km", "my")
UNSPACED_SCRIPTS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


@functools.lru_cache(maxsize=1024)
def language_code(name: str) -> str:
    """Returns `de` for `DE`, `de-AT`, `deu_Latn`, `German` or `Deutsch`, and "" for no language."""
    import langcodes  # Not at the top, where `--help` would wait for it.
    from language_data.names import normalize_name

    name = name.encode(errors="replace").decode().strip().casefold()
    code = tag[1] if (tag := _TAG.fullmatch(name)) else name
    code = _ALIASES.get(code, code)
    if not (_TAG.fullmatch(code) and langcodes.tag_is_valid(code)):
        # English first: the index of all languages leaves out "Hindi", which some use for another.
        found = (_names(written_in).get(normalize_name(name)) for written_in in ("en", "und"))
        code = next(filter(None, found), [b"und"])[0].decode()
    return langcodes.get(code).prefer_macrolanguage().language or ""


def is_one_language(name: str) -> bool:
    """Tells `fr` from a name for several, such as `ROMANCE`, `roa` or `mul`."""
    from langcodes.registry_parser import parse_registry

    groups = (e["Subtag"] for e in parse_registry() if e.get("Scope") in ("collection", "special"))
    return language_code(name) not in {"", *groups}


def joiner(language: str) -> str:
    """Returns what a language puts between two sentences."""
    return "" if language_code(language) in _UNSPACED_SENTENCES else " "


@functools.cache
def _names(written_in: str) -> Any:
    """The index behind `langcodes.find`, which would itself take "English is hard" for a name."""
    from language_data import names, util

    return names.load_trie(util.data_filename(f"trie/{written_in}/name_to_language.marisa"))
