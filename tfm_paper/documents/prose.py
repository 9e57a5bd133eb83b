"""Cuts the running text of HTML and Markdown into segments, and writes their translations.

In both formats a line break in the source is only a space, and `&lt;p&gt;` is a word, not a tag.
"""

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from tfm_paper.documents.edits import Edit, Job, Segment
from tfm_paper.documents.inline import (
    CODE,
    CodedText,
    Kind,
    Token,
    as_edit_parts,
    is_unchanged,
    pair_tokens,
)
from tfm_paper.text.spans import SpanKind, between, find_spans, interleave

_SPACES = " \t\n\f"
_PROSE = re.compile(r"[\w,.;:!?]|^\s+$")  # A word, or what separates two.
_CONTROLS = ("a", "button", "label")  # Two of these side by side are never one phrase.
# These are written as the source has them. An escape would break `{{ a > b }}`, or a bare address.
_VERBATIM = (SpanKind.LINK, SpanKind.PLACEHOLDER, SpanKind.TAG, SpanKind.SPACER)


class Passage(NamedTuple):
    """A stretch of the source, and its translation as escaped text and the source's tokens."""

    start: int
    end: int
    translation: list[str | Token]

    def edit(self) -> Edit:
        return Edit(self.start, self.end, as_edit_parts(self.translation))


def translate_prose(
    source: str, tokens: Iterable[Token], job: Job, escape: Callable[[str], str]
) -> Iterator[Passage]:
    """Translates the text among a document's tokens.

    Args:
        escape: Writes plain text so that the format does not take it for markup.
    """
    for is_break, run in itertools.groupby(tokens, lambda token: token.kind is Kind.BREAK):
        for phrase in () if is_break else _separate_neighbours(_fold_elements(list(run))):
            if any(map(_has_letters, phrase)):
                yield _translate(source, _trimmed(source, phrase), job, escape)


def _has_letters(token: Token) -> bool:
    return token.kind is Kind.TEXT and any(map(str.isalpha, token.text))


def _fold_elements(tokens: list[Token]) -> list[Token]:
    """Makes a mark of each element without words, such as an icon, and a word of linked code."""
    pairs = pair_tokens(tokens)
    is_prose = (token.kind is Kind.TEXT and bool(_PROSE.search(token.text)) for token in tokens)
    prose_before = list(itertools.accumulate(is_prose, initial=0))
    folded = []
    index = 0
    while index < len(tokens):
        token, last = tokens[index], pairs.get(index, index)
        if last > index and prose_before[index] == prose_before[last]:
            words = "".join(inner.text for inner in tokens[index:last] if inner.kind is Kind.WORD)
            if token.text == "a" or not words:
                kind = Kind.WORD if words else Kind.MARK
                token, index = Token(kind, token.start, tokens[last].end, words), last
        folded.append(token)
        index += 1
    return folded


def _separate_neighbours(tokens: list[Token]) -> Iterator[list[Token]]:
    """Cuts between elements that are not parts of one sentence, such as the links of a menu.

    Those are links or buttons that touch, and elements with no words round them, unless the second
    goes on in lower case as in `<b>Red</b> <i>bikes</i>`.
    """
    pairs = pair_tokens(tokens)
    closing = set(pairs.values())
    steps = ((index in pairs) - (index in closing) for index in range(len(tokens)))
    depths = list(itertools.accumulate(steps, initial=0))
    with_words = [index for index, token in enumerate(tokens) if _has_letters(token)]
    shallowest = min((depths[index] for index in with_words), default=0)
    start = 0
    for before, after in itertools.pairwise(with_words):
        closed = [index for index in range(before, after) if index in closing]
        opened = [index for index in range(before, after) if index in pairs]
        if not (closed and opened):
            continue
        cut = min(opened, key=lambda index: (depths[index], -index))
        is_control = any(tokens[index].text in _CONTROLS for index in opened)
        continues = tokens[after].text.lstrip()[0].islower() and not is_control
        stands_alone = depths[cut] < shallowest and not continues
        touches = cut - 1 in closing and tokens[cut - 1].text == tokens[cut].text in _CONTROLS
        if stands_alone or touches:
            yield tokens[start:cut]
            start = cut
    yield tokens[start:]


def _trimmed(source: str, tokens: list[Token]) -> list[Token]:
    """Drops the white space, the marks and the tags without a partner at both ends of a phrase."""
    pairs = pair_tokens(tokens)
    kept = [*pairs, *pairs.values()] + [
        index
        for index, token in enumerate(tokens)
        if token.kind is Kind.WORD or (token.kind is Kind.TEXT and token.text.strip(_SPACES))
    ]
    tokens = tokens[min(kept) : max(kept) + 1]
    if (first := tokens[0]).kind is Kind.TEXT:
        tokens[0] = first._replace(
            start=first.end - len(source[first.start : first.end].lstrip(_SPACES))
        )
    if (last := tokens[-1]).kind is Kind.TEXT:
        tokens[-1] = last._replace(
            end=last.start + len(source[last.start : last.end].rstrip(_SPACES))
        )
    return tokens


def _translate(
    source: str, tokens: Sequence[Token], job: Job, escape: Callable[[str], str]
) -> Passage:
    start, end = tokens[0].start, tokens[-1].end
    # Only the text counts, and not what stands in an attribute or a comment.
    original = "".join(source[t.start : t.end] if t.kind is Kind.TEXT else "\n" for t in tokens)
    coded = CodedText(list(_with_literal_tags_as_words(tokens, escape)))
    text = re.sub(f"[{_SPACES}]+", " ", coded.text).strip(" ")
    if "&nbsp;" in original:  # The translator keeps the entity, but not the character.
        text = text.replace("\xa0", "&nbsp;")
    translation = job.translate(Segment(start, text, coded.readable))
    if is_unchanged(text, translation):
        return Passage(start, end, [Token(Kind.TEXT, start, end)])

    spans = find_spans(CODE.sub(" ", text))
    verbatim = {span.text for span in spans if span.kind in _VERBATIM and span.text in original}

    def escape_words(stretch: str) -> str:
        kept = [span for span in find_spans(stretch) if span.text in verbatim]
        return interleave(list(map(escape, between(stretch, kept))), (span.text for span in kept))

    return Passage(start, end, coded.decode(translation, escape_words))


def _with_literal_tags_as_words(
    tokens: Sequence[Token], escape: Callable[[str], str]
) -> Iterator[Token]:
    """Makes a word of each tag that a text talks about, as `Use &lt;p&gt; here` does."""
    for is_text, group in itertools.groupby(tokens, lambda token: token.kind is Kind.TEXT):
        run = list(group)
        if not is_text:
            yield from run
            continue
        text = "".join(token.text for token in run)
        tags = [span for span in find_spans(text) if span.text.startswith("<")]
        for stretch, tag in itertools.zip_longest(between(text, tags), tags):
            yield run[0]._replace(text=stretch)
            if tag:
                yield run[0]._replace(kind=Kind.WORD, text=tag.text, rewritten=escape(tag.text))
