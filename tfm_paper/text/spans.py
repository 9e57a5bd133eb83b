"""Finds the parts of a text that must not be translated, which this package calls spans.

They are placeholders such as `%s`, HTML tags and entities, links, paths, hashtags and emoji.
"""

import collections
import enum
import html
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import regex

from tfm_paper.text import span_patterns as patterns
from tfm_paper.text.languages import SIGN_BEFORE_PERCENTAGE, language_code


class SpanKind(enum.Enum):
    """The kinds of text that a translation must contain exactly, such as HTML tags and links."""

    TAG = enum.auto()
    LINK = enum.auto()  # A URL or an e-mail address.
    CHOICE = enum.auto()  # An ICU message's `{n, plural, …}`, whose branches are text.
    PLACEHOLDER = enum.auto()
    LITERAL = enum.auto()  # A path, a `$variable`, a hashtag, a mention, or code in backticks.
    SPACER = enum.auto()  # Code for white space, such as `\n` or `&nbsp;`.
    ENTITY = enum.auto()
    EMOJI = enum.auto()
    # `find_spans` never returns the following.
    TERM = enum.auto()  # A glossary term.
    UNKNOWN = enum.auto()  # Text that a pretrained vocabulary cannot read.
    NUMBER = enum.auto()  # One that the model has failed to copy.


def _compile_like_re2(pattern: str) -> regex.Pattern[str]:
    r"""Compiles a pattern of `span_patterns`, so that `\b` and `\B` know only ASCII, as in RE2."""
    return regex.compile(regex.sub(r"\\[bB]", "(?<![A-Za-z0-9_])", pattern))


_NO_TEXT_INSIDE = r"(?is:<!--.{0,9999}?-->|<(?P<name>script|style)\W.{0,99999}?</(?P=name)>)"
_SPAN = _compile_like_re2(
    patterns.any_of(
        f"(?P<TAG>{_NO_TEXT_INSIDE}|{patterns.TAG})",
        f"(?P<LINK>{patterns.LINK})",
        f"(?P<CHOICE>{patterns.CHOICE})",
        f"(?P<PLACEHOLDER>{patterns.PLACEHOLDER})",
        f"(?P<LITERAL>{patterns.LITERAL})",
        f"(?P<SPACER>{patterns.SPACER})",
        f"(?P<ENTITY>{patterns.ENTITY})",
        f"(?P<EMOJI>{patterns.EMOJI})",
        f"{patterns.PERCENTAGE}(*SKIP)(*FAIL)",
    )
)
# A quick test, which spares most sentences the full search.
_MAY_HAVE_SPAN = regex.compile(rf"[%{{<&@#$/`\\\[\u20e3\ufe0f]|{patterns.PICTURE}|mailto:|[wW]\.")
_POSITIONAL = regex.compile(rf"%%(*SKIP)(*FAIL)|{patterns.POSITIONAL}")
_TAG_NAME = regex.compile(r"</?([\w:.-]+)|\{\\([ibus])[01]\}")
_CLOSING_TAG = regex.compile(r"</|\{\\[ibus]0\}")
_QUOTES = set("\"'‘’‚“”„«»‹›")
_LETTER = regex.compile(r"\p{L}")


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
        if self.kind is SpanKind.LINK:  # The `%C3` of an address is no placeholder.
            return bool(_POSITIONAL.search(regex.sub("%[0-9A-F]{2}|%2[0-9a-f]", "", self.text)))
        return bool(_POSITIONAL.search(self.text))

    @property
    def acts_as_word(self) -> bool:
        """Whether the span takes the place of a word. Tags, emoji and white space do not."""
        return self.kind not in (SpanKind.TAG, SpanKind.EMOJI, SpanKind.SPACER)

    @property
    def tag_name(self) -> str:
        """The name of a tag in lower case, such as `a` for `</A>`, or "" for other spans."""
        found = _TAG_NAME.match(self.text) if self.kind is SpanKind.TAG else None
        return (found[1] or found[2]).lower() if found else ""

    @property
    def is_block_tag(self) -> bool:
        """Whether the span is an HTML tag that no sentence continues across, such as `<p>`."""
        return self.tag_name in patterns.BLOCK_TAG_NAMES

    @property
    def is_opening_tag(self) -> bool:
        """Whether the span is a tag that another could close: `<b>`, but not `<br/>`."""
        return bool(self.tag_name) and not (self.is_closing_tag or self.text.endswith("/>"))

    @property
    def is_closing_tag(self) -> bool:
        r"""Whether the span is a closing tag, such as `</b>` or a subtitle's `{\i0}`."""
        return self.kind is SpanKind.TAG and bool(_CLOSING_TAG.match(self.text))


def find_spans(text: str, language: str = "") -> list[Span]:
    """Returns the placeholders, tags, links and other spans in a text, from left to right.

    Entities for quotation marks, such as `&quot;`, count as ordinary text. So does `%5`, if the
    text's `language` writes percentages that way.
    """
    if not _MAY_HAVE_SPAN.search(text):
        return []
    return [
        Span(found.start(), found.end(), SpanKind[str(found.lastgroup)], found[0])
        for found in _SPAN.finditer(text)
        if not _is_prose(found[0], language)
    ]


def _is_prose(text: str, language: str) -> bool:
    if text.startswith("%") and text[1:].isdecimal():
        return language_code(language) in SIGN_BEFORE_PERCENTAGE
    return html.unescape(text) in _QUOTES  # Tokenised corpora are full of `&quot;`.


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


def replace(text: str, spans: Sequence[Span]) -> str:
    """Overwrites the part of a text that each span covers with the span's own `text`."""
    return interleave(between(text, spans), (span.text for span in spans))


def change_outside_spans(text: str, change: Callable[[str], str]) -> str:
    """Applies `change` to each stretch of a text between its tags, links and other spans."""
    spans = find_spans(text)
    stretches = [change(stretch) for stretch in between(text, spans)]
    return interleave(stretches, (span.text for span in spans))


def is_format_string(text: str, spans: Sequence[Span]) -> bool:
    """Whether a text with these spans has a placeholder such as `%s`, and no plain `%`."""
    has_placeholder = any(regex.fullmatch(patterns.PRINTF, span.text) for span in spans)
    return has_placeholder and "%" not in "".join(between(text, spans))


def with_percent_doubled(text: str) -> str:
    """Writes each plain percent sign as a format string needs it: `10%% of %s`."""
    return change_outside_spans(text, lambda stretch: stretch.replace("%", "%%"))


def blank_spans(text: str, blank: str) -> str:
    """Overwrites each character of a text's spans with `blank`, so that a search passes them by."""
    spans = find_spans(text)
    return interleave(between(text, spans), (blank * len(span.text) for span in spans))


def count_spans(spans: Iterable[Span]) -> collections.Counter[str]:
    """Counts how often each distinct tag, placeholder or other span occurs in a list of spans."""
    return collections.Counter(span.text for span in spans)


def has_words(text: str, spans: Sequence[Span]) -> bool:
    """Whether a text has any letter outside its tags, links and other `spans`.

    A text without such a letter needs no translation.
    """
    return any(map(_LETTER.search, between(text, spans)))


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
