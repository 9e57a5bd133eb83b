"""Writes a sentence's placeholders, links and tags into the plain translation of it."""

import itertools
from collections.abc import Sequence

from tfm_paper.inference.alignment import Alignment
from tfm_paper.inference.markup.masking import MaskedSentence
from tfm_paper.inference.markup.nesting import tag_structure
from tfm_paper.inference.markup.placement import Placed, place_markup
from tfm_paper.text.spans import Span, SpanKind, count_spans, find_spans, replace


def restore(
    sentence: MaskedSentence, translation: str, alignment: Alignment, language: str
) -> str | None:
    """Returns a translation with its source's markup, or None if that would not work as it did.

    Args:
        translation: The model's plain output, which must have each stand-in once.
        alignment: That of `sentence.text` and `translation`.
        language: The source's.
    """
    located = [(sentence.stand_ins[n], place) for n, place in sentence.locate(translation).items()]
    stand_in_words = {
        alignment.target.within(*place).start: alignment.source.within(start, end).start
        for (_, start, end), place in located
    }
    by_alignment = place_markup(sentence.markup, alignment, stand_in_words)
    # The same places, filled in the source's order. This is needed where tags must keep that order,
    # because they hold placeholders or have their partners in another sentence.
    in_source_order = [
        Placed(placed.words_before, hidden.span)
        for placed, hidden in zip(by_alignment, sentence.markup, strict=True)
    ]
    for markup in (by_alignment, in_source_order):
        insertions = _insertions(markup, sentence.source, translation, alignment)
        for padding in ("", " "):  # A link must not run into the word beside it.
            stand_ins = [
                Span(*place, SpanKind.LITERAL, padding + hidden.span.text + padding)
                for hidden, place in located
            ]
            edits = sorted(insertions + stand_ins, key=lambda edit: (edit.start, edit.end))
            restored = replace(translation, edits).strip(" ")
            if _works(restored, sentence, translation, language):
                return restored
    return None


def _insertions(
    markup: Sequence[Placed], source: str, translation: str, alignment: Alignment
) -> list[Span]:
    """Returns a span for each gap between a translation's words that is to hold tags or emoji."""
    gap_starts = [0, *alignment.target.ends]
    gap_ends = [*alignment.target.starts, len(translation)]
    insertions = []
    for words_before, group in itertools.groupby(markup, lambda placed: placed.words_before):
        start, end = gap_starts[words_before], gap_ends[words_before]
        is_at_edge = words_before in (0, len(alignment.target))
        text = _spaced([placed.span for placed in group], source, start < end, is_at_edge)
        insertions.append(Span(start, end, SpanKind.TAG, text))
    return insertions


def _spaced(spans: Sequence[Span], source: str, replaces_space: bool, is_at_edge: bool) -> str:
    """Joins the tags that go between two words, with spaces where the source had them.

    Args:
        replaces_space: Whether the translation has a space between the two words.
        is_at_edge: Whether the tags start or end the translation.
    """
    spaces = [False] * (len(spans) + 1)  # Before each span, and after the last.
    for index, span in enumerate(spans):
        before, after = source.endswith(" ", 0, span.start), source.startswith(" ", span.end)
        # An element takes along a space just inside it. One outside it belongs to the old
        # neighbour, unless the tag stood apart on both sides.
        spaces[index] |= before and (after or not span.is_opening_tag)
        spaces[index + 1] = after and (before or not span.is_closing_tag)

    is_a_space = any(span.kind is SpanKind.SPACER or span.is_block_tag for span in spans)
    start, end = spans[0].start, spans[-1].end
    neighbours = source[start - 1 : start] + source[end : end + 1]
    parts_digits = len(neighbours) == 2 and neighbours.isdecimal()  # Masking made that space.
    if not (replaces_space or is_at_edge):  # As before a comma, or in Chinese.
        is_emoji = [span.kind is SpanKind.EMOJI for span in spans] + [False]
        spaces = [space and emoji for space, emoji in zip(spaces, is_emoji, strict=True)]
    elif replaces_space and not (any(spaces) or is_a_space or parts_digits):
        closing_tags = itertools.takewhile(lambda span: span.is_closing_tag, spans)
        spaces[len(list(closing_tags))] = True
    texts = [*(span.text for span in spans), ""]
    return "".join(" " * space + text for space, text in zip(spaces, texts, strict=True))


def _works(restored: str, sentence: MaskedSentence, translation: str, language: str) -> bool:
    """Whether a program would read the same markup in a finished translation as in its source.

    Each span must be there exactly as often, tags must nest the same way, and placeholders that are
    filled in by position must be in the same order.
    """
    hidden = sorted([*sentence.stand_ins.values(), *sentence.markup])
    wanted = [span for each in hidden for span in find_spans(each.span.text, language)]
    let_through = find_spans(translation, language)  # By `MaskedSentence.clean`.
    harmless = [span for span in let_through if not sentence.is_bracketed_stand_in(span)]
    found = find_spans(restored, language)
    return (
        count_spans(found) == count_spans(wanted + harmless)
        and tag_structure(found) == tag_structure(wanted)
        and _positional(found) == _positional(wanted + harmless)
    )


def _positional(spans: Sequence[Span]) -> list[str]:
    return [span.text for span in spans if span.is_positional]
