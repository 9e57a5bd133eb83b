"""What in a text is not language: placeholders, tags, entities, links and emoji."""

import collections
import enum
import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

# These patterns keep to what TensorFlow's RE2 reads too.
_WIDTH = r"(?:[0-9]{1,9}|\*(?:[0-9]+\$)?)"
_FORMAT = rf"[-+#0']{{0,5}}{_WIDTH}?(?:\.{_WIDTH})?(?:hh|ll|[hlLqjzt])?[A-Za-z@]"
_PLACEHOLDER = "|".join(
    [
        rf"%(?:[0-9]+\$|\([^()%]+\))?{_FORMAT}|%%|%[1-9]\b",
        r"[$%]?(?:\{\{[^{}]*\}\}|\{ ?[^{} ]* ?\}|\{\w*[:,!][^{}]*\})",
        r"\[X[0-9]+X\]",  # Weblate sends each placeholder so.
    ]
)
_TAG = r"""</?[A-Za-z][\w:.-]*(?:\s(?:"[^"]*"|'[^']*'|[^<>"'])*)?/?>|</?[0-9]+/?>|<[!?][^<>]*>"""
_ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]*|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
# Chinese follows a link without a space, so it is part of one only where a path's name starts.
_URL_END = (
    r"[/=]\p{Han}+|[0-9\p{Latin}\p{Cyrillic}\p{Greek}\p{M}_/=#%&+~@$-]|\([^\s()<>]*\)|\{\w*\}"
)
_LINK = "|".join(
    [
        rf"(?:[A-Za-z]{{2,10}}://|mailto:|www\.|WWW\.)(?:[.,:;!?'*]{{0,3}}(?:{_URL_END}))+",
        r"[0-9\p{Latin}][0-9\p{Latin}_.+-]{0,63}@[0-9\p{Latin}-]+(?:\.[0-9\p{Latin}-]+)+",
    ]
)
CODE = f"{_TAG}|{_LINK}|{_PLACEHOLDER}|{_ENTITY}"  # The spans that have letters.

_NO_TEXT_INSIDE = r"(?is:<!--.{0,9999}?-->|<(?P<name>script|style)\b.{0,99999}?</(?P=name)>)"
_PICTURE = r"(?![©®™](?!\ufe0f))[\p{Extended_Pictographic}\p{Emoji_Modifier}]"
_EMOJI = (
    r"\p{Regional_Indicator}{1,2}|[0-9#*]\ufe0f?\u20e3|"
    rf"{_PICTURE}(?:[\p{{Emoji_Modifier}}\ufe0e\ufe0f\U000e0020-\U000e007f]|\u200d{_PICTURE})*"
)
_SPAN = regex.compile(
    f"(?P<TAG>{_NO_TEXT_INSIDE}|{_TAG})|(?P<LINK>{_LINK})|(?P<PLACEHOLDER>{_PLACEHOLDER})"
    f"|(?P<ENTITY>{_ENTITY})|(?P<EMOJI>{_EMOJI})"
)
_MAY_HOLD_ONE = regex.compile(r"[%{<&@\[\u20e3\ufe0f\p{ExtPict}\p{EMod}\p{RI}]|://|mailto:|[wW]\.")
_BY_POSITION = regex.compile(rf"%%(*SKIP)(*FAIL)|%{_FORMAT}|\{{(?:[:!][^{{}}]*)?\}}")
_TAG_NAME = regex.compile(r"<(/?)([\w:.-]+)")
_QUOTES = set("\"'‘’‚“”„«»‹›")
_LETTER = regex.compile(r"\p{L}")


class Kind(enum.Enum):
    PLACEHOLDER = enum.auto()
    TAG = enum.auto()
    ENTITY = enum.auto()
    LINK = enum.auto()  # A URL or an e-mail address.
    EMOJI = enum.auto()
    TERM = enum.auto()  # A glossary finds these.


class Span(NamedTuple):
    start: int
    end: int
    kind: Kind
    text: str  # As it must stand in a translation.

    @property
    def is_filled_by_position(self) -> bool:
        """Whether it is such as `%s` or `{}`, or holds one, as `<a href="%s">` does."""
        return bool(_BY_POSITION.search(self.text))

    @property
    def is_read(self) -> bool:
        """Whether it is a part of its sentence, as a word is."""
        return self.kind not in (Kind.TAG, Kind.EMOJI)

    @property
    def tag_name(self) -> str:
        found = _TAG_NAME.match(self.text) if self.kind is Kind.TAG else None
        return found[2].lower() if found else ""

    @property
    def closes(self) -> bool:
        return self.kind is Kind.TAG and self.text.startswith("</")


def find_spans(text: str) -> list[Span]:
    if not _MAY_HOLD_ONE.search(text):
        return []
    return [
        Span(found.start(), found.end(), Kind[str(found.lastgroup)], found[0])
        for found in _SPAN.finditer(text)
        if html.unescape(found[0]) not in _QUOTES  # Tokenised corpora are full of `&quot;`.
    ]


def between(text: str, spans: Sequence[Span]) -> list[str]:
    """Returns the text before each span, and that after the last."""
    if not spans:
        return [text]
    starts, ends = [0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def interleave(texts: Sequence[str], spans: Iterable[str]) -> str:
    """Undoes `between`."""
    return "".join(text + span for text, span in zip(texts, [*spans, ""], strict=True))


def counted(spans: Iterable[Span]) -> collections.Counter[str]:
    return collections.Counter(span.text for span in spans)


def has_words(text: str, spans: Sequence[Span]) -> bool:
    return any(map(_LETTER.search, between(text, spans)))


def are_in_order(source: Sequence[Span], translation: Sequence[Span]) -> bool:
    """Whether the same spans are filled in the same order, and their tags nest alike."""
    filled = ([s.text for s in side if s.is_filled_by_position] for side in (source, translation))
    return next(filled) == next(filled) and _nesting(source) == _nesting(translation)


def share_kept(sources: Iterable[str], translations: Iterable[str]) -> float:
    """Returns the share of the sources' spans that stand in their translations exactly as often."""
    kept = total = 0
    for texts in zip(sources, translations, strict=True):
        wanted, found = (counted(find_spans(text)) for text in texts)
        kept += sum(count for text, count in wanted.items() if found[text] == count)
        total += wanted.total()
    return kept / total if total else 1.0


def _nesting(spans: Sequence[Span]) -> object:
    """Returns each tag with the one that encloses it. Unless they pair up, their order counts."""
    tags = [span for span in spans if span.kind is Kind.TAG]
    closed = {tag.tag_name for tag in tags if tag.closes}
    open_tags: list[Span] = []
    parents: collections.Counter[tuple[str, ...]] = collections.Counter()
    for tag in tags:
        parents[tag.text, *(parent.text for parent in open_tags[-1:])] += 1
        if tag.closes and open_tags and open_tags[-1].tag_name == tag.tag_name:
            open_tags.pop()
        elif tag.tag_name in closed and not tag.closes:
            open_tags.append(tag)
        elif not tag.text.endswith("/>"):
            break
    else:
        if not open_tags:
            return parents
    return [tag.text for tag in tags]
