r"""Regular expressions for the spans of a text: placeholders, tags, links and the like.

They run both in Python and in TensorFlow graphs, so they use only syntax that RE2 has. That rules
out lookarounds and recursion. `\b` appears only before a letter and `\B` only before a punctuation
mark, so both mean that no ASCII letter or digit comes first.
"""


def any_of(*patterns: str) -> str:
    """Returns a pattern that matches the first of `patterns` that fits."""
    return f"(?:{'|'.join(patterns)})"


def _in_braces(depth: int) -> str:
    """Returns a pattern for text whose braces are balanced, and are nested at most so deep."""
    return "[^{}]*" if depth == 0 else rf"[^{{}}]*(?:\{{{_in_braces(depth - 1)}\}}[^{{}}]*)*"


_NAME = "[A-Za-z_][A-Za-z0-9_]*"

_WIDTH = r"(?:[0-9]{1,9}|\*(?:[0-9]+\$)?)"
PRINTF_FLAGS = rf"[-+#0']{{0,5}}{_WIDTH}?(?:\.{_WIDTH})?"
PRINTF_FORMAT = rf"{PRINTF_FLAGS}(?:hh|ll|[hlLqjzt])?[A-Za-z@]"
PRINTF = rf"%(?:[0-9]+\$|\([^()%]+\)|<{_NAME}>)?{PRINTF_FORMAT}|%%"  # %s, %1$s, %(n)d, %<n>d
PLACEHOLDER = any_of(
    PRINTF,
    "%[1-9][0-9]?",  # Qt's.
    r"[$%]?(?:\{\{[^{}]*\}\}|\{ ?[^{} ]* ?\}|\{\w*[:,!][^{}]*\})",  # {}, ${a}, {{ a }}, {0:>3}
    r"\[X[0-9]+X\]",  # Weblate sends its placeholders in this form.
)
# A placeholder that a program fills in by its position, once `%%` has been ruled out.
POSITIONAL = rf"%{PRINTF_FORMAT}|\{{(?:[:!][^{{}}]*)?\}}"

# An ICU message's choice between texts: {n, plural, one {a dog} other {# dogs}}
CHOICE_BRANCH = rf"\{{{_in_braces(5)}\}}"
CHOICE = rf"\{{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,(?:[^{{}}]*{CHOICE_BRANCH})+\s*\}}"

# Without `=`, only these make a tag. So "who is <ten years old and who is >twelve" has none.
_BARE_ATTRIBUTE = any_of(
    "async|autofocus|autoplay|checked|controls|defer|disabled|download|hidden|itemscope|loop",
    "multiple|muted|noshade|nowrap|open|readonly|required|reversed|selected",
    r"\w+[-:][\w:-]+|[%${][^\s<>]*",
)
_ATTRIBUTES = any_of(
    r"""\s[^<>"'=]*=(?:"[^"]*"|'[^']*'|[^<>"'])*""", rf"(?:\s+{_BARE_ATTRIBUTE})*\s*"
)
# What a user is to fill in: <file>, <new name>. It is a tag if something closes it.
METAVARIABLE = r"<[A-Za-z][\w-]+(?: [\w-]+){0,2}>"
TAG = any_of(
    rf"</?[A-Za-z][\w:.-]*{_ATTRIBUTES}/?>",
    METAVARIABLE,
    "</?[0-9]+/?>",
    "<[!?][^<>]*>",
    r"\{\\[^{}]*\}",  # In subtitles: {\an8}, {\i1}
    r"\{%[^{}]*%\}",  # In templates: {% if user %}
)
BLOCK_TAG_NAMES = {
    "p", "div", "br", "hr", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th",
    "h1", "h2", "h3", "h4", "h5", "h6", "title", "head", "body", "html", "script", "style",
    "blockquote", "pre", "section", "article", "option", "caption", "figcaption",
}  # fmt: skip

SPACER = r"\\[nNrt]|&nbsp;|&#160;"
ENTITY = "&(?:[A-Za-z][A-Za-z0-9]+|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"

_IN_A_URL = any_of(
    r"[0-9\p{Latin}\p{Cyrillic}\p{Greek}\p{M}_/=#%&+~@$-]",
    r"\([^\s()<>]*\)|\{\w*\}|\[\w*\]",
)
# Chinese follows a link without a space, so other scripts belong to it only after `/` or the like.
_URL_REST = rf"(?:[.,:;!?'*|]{{0,3}}(?:[/=_#][\p{{L}}\p{{M}}]+|{_IN_A_URL}))+"
LINK = any_of(
    rf"(?:[A-Za-z]{{2,10}}://|mailto:|(?:www|WWW)\.[0-9\p{{Latin}}-]+\.){_URL_REST}",
    r"[0-9\p{Latin}][0-9\p{Latin}_.+-]{0,63}@[0-9\p{Latin}-]+(?:\.[0-9\p{Latin}-]+)+",
)

_FILE = r"\.*[0-9\p{Latin}_~$+-]+(?:\.[0-9\p{Latin}_~+-]+)*"
_FOLDER = rf"{_FILE}(?: [A-Z(][\w()]*)*"  # Such as `Program Files (x86)`.
LITERAL = any_of(
    r"`[^`\s](?:[^`]*[^`\s])?`",
    rf"\B\${_NAME}",
    rf"(?:\b[A-Za-z]:|\\\\{_FILE})\\(?:{_FOLDER}\\)*(?:{_FILE})?",  # C:\Users\a.txt
    rf"\B(?:~|\.\.?|/{_FILE})(?:/{_FILE})+/?",  # /home/sam, ~/a.txt
    r"\B[#@][0-9_]*[\p{Latin}\p{Cyrillic}\p{Greek}][0-9\p{Latin}\p{Cyrillic}\p{Greek}\p{M}_]*",
)

# A percentage with an ending, which is no placeholder: 50%-off, 100%igen, 20%-os, but not 5%ld.
PERCENTAGE = r"[0-9]%(?:-\p{L}|[a-gikm-su-y]\p{Ll}|[hjlzt][aefgjkmnprtvwyz]|i?\p{Lu}\p{Ll})"

# RE2 lacks Unicode's property Extended_Pictographic. These are the blocks and signs that have it.
PICTURE = (
    "[\u203c\u2049\u2139\u2194-\u2199\u21a9\u21aa\u231a\u231b\u2328\u23cf\u23e9-\u23fa\u24c2"
    "\u25aa\u25ab\u25b6\u25c0\u25fb-\u25fe\u2600-\u27bf\u2934\u2935\u2b05-\u2b55\u3030\u303d"
    "\u3297\u3299\U0001f000-\U0001faff\U0001fc00-\U0001fffd]"
)
_EMOJI_ENDING = "[\U0001f3fb-\U0001f3ff\ufe0e\ufe0f\U000e0020-\U000e007f]"
EMOJI = any_of(
    "[\U0001f1e6-\U0001f1ff]{2}",  # A flag.
    "[0-9#*]\ufe0f?\u20e3",
    f"(?:{PICTURE}|[©®™]\ufe0f)(?:{_EMOJI_ENDING}|\u200d{PICTURE})*",
)

# Every kind of span that can hold letters.
CODE = any_of(TAG, LINK, CHOICE, PLACEHOLDER, LITERAL, SPACER, ENTITY)
