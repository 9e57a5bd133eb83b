"""Works out the letters that T5 cannot write, such as the Ö of Österreich.

T5's vocabulary lacks a few letters of the languages that it translates into. It learnt to write UNK
in their place, and the rest of the word tells which letter it meant. Forbidding UNK would be worse:
the model then writes "Üsterreich", or avoids the word.

The patterns also run in TensorFlow graphs, so they use only syntax that RE2 has.
"""

MISSING = "\ufffd"  # What UNK is decoded as.

_WORD_START = r"^|[^\p{L}]"
_WORD_END = r"$|[^\p{L}]"

# For each language: what comes before the gap, the letter, and what follows. The first match wins.
_LETTERS = {
    "de": [
        (_WORD_START, "Ö", "sterr|stlich|strog"),
        (_WORD_START, "Ä", "cht|g[yäi]|h[nr]|lte[rs]|mt|nd|ngst|pfel|qu|r[agmz]|st|t[hz]|u[ßs]"),
        (_WORD_START, "Ö", "f[eft]|ko[^d]|kum|l|rt"),
    ],
    "fr": [
        (_WORD_START, "À", " "),
        (_WORD_START, "Ç", f"a(?:{_WORD_END})"),
        (_WORD_START, "Ê", "tre|tes"),
        (f"{_WORD_START}|[bchfmnsv]|man", "œ", "u[dfrvx]|il|cum|so|stro|tus"),
        ("v", "œ", "u"),
        ("isra|no|mika|rapha", "ë", "l"),
        ("[aeo]|gu", "ï", "[bcdflnqrstv]|e[dnv]"),
    ],
    "ro": [
        (_WORD_START, "Ţ", "ar[aă]|ăr|in[ăâetu]"),
        (_WORD_START, "Ş", f"i(?:{_WORD_END})|ans|co[al]|e[df]|omaj|t[ei]"),
    ],
}


def substitutions(language: str) -> list[tuple[str, str]]:
    """Returns the patterns and replacements that, applied in order, fill a text's known gaps."""
    return [
        (f"(?i)({before}){MISSING}({after})", rf"\1{letter}\2")
        for before, letter, after in _LETTERS.get(language, [])
    ]
