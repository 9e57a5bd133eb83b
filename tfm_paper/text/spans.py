"""Finds the parts of a text that must not be translated, which this package calls spans.

They are placeholders such as `%s`, HTML tags and entities, links and emoji.
"""

import collections
import enum
import html
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

# The patterns up to `CODE` also run in TensorFlow graphs, so they use only syntax that RE2 has.
_WIDTH = r"(?:[0-9]{1,9}|\*(?:[0-9]+\$)?)"
_FORMAT = rf"[-+#0']{{0,5}}{_WIDTH}?(?:\.{_WIDTH})?(?:hh|ll|[hlLqjzt])?[A-Za-z@]"
_PLACEHOLDER = "|".join(
    [
        rf"%(?:[0-9]+\$|\([^()%]+\))?{_FORMAT}|%%|%[1-9]\b",
        r"[$%]?(?:\{\{[^{}]*\}\}|\{ ?[^{} ]* ?\}|\{\w*[:,!][^{}]*\})",
        r"\[X[0-9]+X\]",  # Weblate sends its placeholders in this form.
    ]
)
_TAG = r"""</?[A-Za-z][\w:.-]*(?:\s(?:"[^"]*"|'[^']*'|[^<>"'])*)?/?>|</?[0-9]+/?>|<[!?][^<>]*>"""
_ENTITY = r"&(?:[A-Za-z][A-Za-z0-9]*|#[0-9]{1,7}|#[xX][0-9A-Fa-f]{1,6});"
# Chinese text follows a link without a space, so it is part of the link only after `/` or `=`.
_URL_END = (
    r"[/=]\p{Han}+|[0-9\p{Latin}\p{Cyrillic}\p{Greek}\p{M}_/=#%&+~@$-]|\([^\s()<>]*\)|\{\w*\}"
)
_LINK = "|".join(
    [
        rf"(?:[A-Za-z]{{2,10}}://|mailto:|www\.|WWW\.)(?:[.,:;!?'*]{{0,3}}(?:{_URL_END}))+",
        r"[0-9\p{Latin}][0-9\p{Latin}_.+-]{0,63}@[0-9\p{Latin}-]+(?:\.[0-9\p{Latin}-]+)+",
    ]
)
CODE = f"{_TAG}|{_LINK}|{_PLACEHOLDER}|{_ENTITY}"  # Every kind of span that can hold letters.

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
# A quick test, which spares most sentences the full search.
_MAY_HAVE_SPAN = regex.compile(r"[%{<&@\[\u20e3\ufe0f\p{ExtPict}\p{EMod}\p{RI}]|://|mailto:|[wW]\.")
_POSITIONAL = regex.compile(rf"%%(*SKIP)(*FAIL)|%{_FORMAT}|\{{(?:[:!][^{{}}]*)?\}}")
_TAG_NAME = regex.compile(r"<(/?)([\w:.-]+)")
_QUOTES = set("\"'‘’‚“”„«»‹›")
_LETTER = regex.compile(r"\p{L}")


class SpanKind(enum.Enum):
    """The kinds of text that a translation must contain exactly, such as HTML tags and links."""

    PLACEHOLDER = enum.auto()
    TAG = enum.auto()
    ENTITY = enum.auto()
    LINK = enum.auto()  # A URL or an e-mail address.
    EMOJI = enum.auto()
    TERM = enum.auto()  # A glossary term. `Glossary.find` returns these, and `find_spans` never.
    UNKNOWN = enum.auto()  # Likewise from elsewhere: text that a pretrained vocabulary cannot read.


class Span(NamedTuple):
    """A stretch of a text, such as a tag or a placeholder, that must survive translation."""

    start: int
    end: int
    kind: SpanKind
    text: str  # What the translation must contain. For a glossary term, that is its translation.

    @property
    def is_positional(self) -> bool:
        """Whether the span is or contains a placeholder that a program fills in by its position.

        Examples are `%s`, `{}` and `<a href="%s">`. A translation must keep these in order.
        """
        return bool(_POSITIONAL.search(self.text))

    @property
    def acts_as_word(self) -> bool:
        """Whether the span takes the place of a word in its sentence. Tags and emoji do not."""
        return self.kind not in (SpanKind.TAG, SpanKind.EMOJI)

    @property
    def tag_name(self) -> str:
        """The name of an HTML tag in lower case, such as `a` for `</A>`, or "" for other spans."""
        found = _TAG_NAME.match(self.text) if self.kind is SpanKind.TAG else None
        return found[2].lower() if found else ""

    @property
    def is_closing_tag(self) -> bool:
        """Whether the span is a closing HTML tag, such as `</b>`."""
        return self.kind is SpanKind.TAG and self.text.startswith("</")


def find_spans(text: str) -> list[Span]:
    """Returns the placeholders, tags, entities, links and emoji in a text, from left to right.

    Entities for quotation marks, such as `&quot;`, count as ordinary text.
    """
    if not _MAY_HAVE_SPAN.search(text):
        return []
    return [
        Span(found.start(), found.end(), SpanKind[str(found.lastgroup)], found[0])
        for found in _SPAN.finditer(text)
        if html.unescape(found[0]) not in _QUOTES  # Tokenised corpora are full of `&quot;`.
    ]


def between(text: str, spans: Sequence[Span]) -> list[str]:
    """Cuts the given spans out of a text, and returns the stretches of text round them.

    There is always one more stretch than there are spans: `a <b>c` gives `["a ", "c"]`.
    """
    if not spans:
        return [text]
    starts = [0] + [span.end for span in spans]
    ends = [span.start for span in spans] + [len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def interleave(texts: Sequence[str], spans: Iterable[str]) -> str:
    """Joins texts with one span between each two: `["a ", "c"]` and `["<b>"]` give `a <b>c`."""
    return "".join(text + span for text, span in zip(texts, [*spans, ""], strict=True))


def count_spans(spans: Iterable[Span]) -> collections.Counter[str]:
    """Counts how often each distinct tag, placeholder or other span occurs in a list of spans."""
    return collections.Counter(span.text for span in spans)


def has_words(text: str, spans: Sequence[Span]) -> bool:
    """Whether a text has any letter outside its tags, links and other `spans`.

    A text without such a letter needs no translation.
    """
    return any(map(_LETTER.search, between(text, spans)))


def have_same_structure(source: Sequence[Span], translation: Sequence[Span]) -> bool:
    """Returns whether a translation's markup is arranged so that it works as its source's does.

    Positional placeholders such as `%s` must be in the same order, and tags must nest the same way.
    """
    in_source = [span.text for span in source if span.is_positional]
    in_translation = [span.text for span in translation if span.is_positional]
    return in_source == in_translation and _tag_structure(source) == _tag_structure(translation)


def fraction_kept(sources: Iterable[str], translations: Iterable[str]) -> float:
    """Returns the fraction of the sources' placeholders, tags and other spans that were kept.

    A span is kept if it occurs in the translation exactly as often as in the source. If the sources
    have no spans, the result is 1.
    """
    kept = 0
    total = 0
    for source, translation in zip(sources, translations, strict=True):
        wanted = count_spans(find_spans(source))
        found = count_spans(find_spans(translation))
        kept += sum(count for text, count in wanted.items() if found[text] == count)
        total += wanted.total()
    return kept / total if total else 1.0


def _tag_structure(spans: Sequence[Span]) -> collections.Counter[tuple[str, str]] | list[str]:
    """Summarises how a text's HTML tags are nested, for comparing a source with its translation.

    If the tags are balanced, it returns a count of each (tag, enclosing tag), which stays equal
    when neighbouring elements swap places. Otherwise it returns the tags in a list, so that their
    order must match exactly.
    """
    tags = [span for span in spans if span.kind is SpanKind.TAG]
    in_order = [tag.text for tag in tags]
    closed = {tag.tag_name for tag in tags if tag.is_closing_tag}
    open_tags: list[Span] = []
    parents: collections.Counter[tuple[str, str]] = collections.Counter()
    for tag in tags:
        parent = open_tags[-1].text if open_tags else ""
        parents[tag.text, parent] += 1
        if tag.is_closing_tag and open_tags and open_tags[-1].tag_name == tag.tag_name:
            open_tags.pop()
        elif tag.tag_name in closed and not tag.is_closing_tag:
            open_tags.append(tag)
        elif not tag.text.endswith("/>"):
            return in_order
    return in_order if open_tags else parents
