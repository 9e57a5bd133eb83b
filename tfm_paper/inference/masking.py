"""Hides a sentence's markup and glossary terms from the model, and restores them in its output.

A span is a part of the text that must survive translation, such as a placeholder, a tag or a link.
Masking replaces it with a stand-in that models copy reliably, usually a number:

    source:    Delete %s?      masked:    Delete 23?
    restored:  %s löschen?     output:    23 löschen?
"""

import bisect
import collections
import enum
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex

from tfm_paper.inference.digits import NUMBER
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.spans import (
    Span,
    SpanKind,
    between,
    find_spans,
    have_same_structure,
    interleave,
)

_WORD = regex.compile(rf"{UNSPACED_SCRIPTS}|(?:(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\p{{N}}_'’])+")
_BARE_TAG = re.compile(r"</?[\w:.-]+>")
_MERGEABLE_KINDS = {SpanKind.PLACEHOLDER, SpanKind.ENTITY, SpanKind.LINK}
_FIRST_STAND_IN = 23  # Models often write smaller numbers out as words.
SYNTAX_CHARACTERS = "%{}<>"  # A stray one of these can break a format string or an HTML page.


class MaskLevel(enum.IntEnum):
    """How much of a sentence's markup is hidden from the model. Each level hides more."""

    NONE = 0
    # Glossary terms are shown in the target language. Emoji are removed, and so are the tags if all
    # of them lie outside the words.
    HINTED = 1
    NUMBERED = 2  # Placeholders, links and entities become numbers, and tags lose their attributes.
    PLAIN = 3  # Glossary terms become numbers too, and all tags are removed.


class _Insertion(NamedTuple):
    """A tag, placeholder or link to put into a translation, and whether to add spaces round it."""

    span: Span  # Its start and end are positions in the translation.
    space_before: bool = False
    space_after: bool = False


class MaskedSentence:
    """A source sentence in which markup and glossary terms are hidden from the model.

    Each hidden part is removed, or replaced with a stand-in that models copy reliably: `Delete %s?`
    becomes `Delete 23?`. The attribute `text` holds this version, for the model to translate.
    `restore` then puts the hidden parts back into the translation.

    Args:
        source: The sentence as the user wrote it.
        spans: The markup and the glossary terms in the sentence, in order.
        level: How much to hide.
    """

    def __init__(self, source: str, spans: Sequence[Span], level: MaskLevel) -> None:
        self._source = source
        self._spans = _merge_adjacent(spans)
        self._stand_ins: dict[Span, str] = {}  # A span that is simply removed has "".
        self.text = source
        if level is not MaskLevel.NONE:
            self._stand_ins = dict(self._choose_stand_ins(level))
            self.text = self._apply_stand_ins()

    def restore(self, translation: str) -> str | None:
        """Returns a translation with the markup that was hidden from the model put back in.

        For example, if the model was shown the stand-in `23` in place of `%s`, then `23 löschen?`
        becomes `%s löschen?`. The result is None if the model dropped a stand-in, or wrote a
        numeric stand-in twice.
        """
        if not self._stand_ins:
            return translation
        located, missing = self._locate(translation)
        other_text = " ".join(between(translation, sorted(located)))
        other_numbers = set(NUMBER.findall(other_text))
        dropped = any(self._stand_ins[span] for span in missing)
        repeated = other_numbers & set(self._stand_ins.values())
        if dropped or repeated:
            return None
        if not located and not missing:
            return translation
        return self._insert_spans(translation, located, missing)

    def count_missing(self, translation: str) -> int:
        """Counts the hidden tags, placeholders and glossary terms that a translation has lost.

        The model saw a stand-in for each, such as `23` for `%s`. An item counts as lost if its
        stand-in is not in the translation, or if it was removed without a stand-in.
        """
        _, missing = self._locate(translation)
        return len(missing)

    def force_restore(self, translation: str) -> str:
        """Puts hidden markup and glossary terms back into a translation, even if it is damaged.

        The model was shown stand-ins for them, such as `23` for `%s`. If the model repeated a
        stand-in, the extra copies are removed. If it dropped a stand-in, the original text is
        inserted at an estimated position. Placeholders such as `%s` end up in the source's order.
        """
        source_numbers = set(NUMBER.findall(self._source))
        seen = set()

        def keep_or_drop(match: re.Match[str]) -> str:
            number = match[0]
            is_first_stand_in = number in self._stand_ins.values() and number not in seen
            seen.add(number)
            return number if is_first_stand_in or number in source_numbers else ""

        if self._stand_ins:
            translation = NUMBER.sub(keep_or_drop, translation)
        translation = " ".join(translation.split())
        located, missing = self._locate(translation)
        return self._insert_spans(translation, located, missing, reorder=True)

    @functools.cached_property
    def _word_starts(self) -> list[int]:
        """The position at which each word of the source sentence starts."""
        return [word.start() for word in _WORD.finditer(_blank_spans(self._source, self._spans))]

    def _choose_stand_ins(self, level: MaskLevel) -> Iterator[tuple[Span, str]]:
        """Yields each piece of markup to hide from the model, with the text to show in its place.

        A higher `level` hides more kinds of markup.
        """
        taken = set(NUMBER.findall(self._source))
        numbers = (str(n) for n in itertools.count(_FIRST_STAND_IN, 3) if str(n) not in taken)
        tags_are_outside_words = all(
            bisect.bisect(self._word_starts, span.start) in (0, len(self._word_starts))
            for span in self._spans
            if span.kind is SpanKind.TAG
        )
        remove_tags = tags_are_outside_words or level is MaskLevel.PLAIN
        for span in self._spans:
            if span.kind is SpanKind.TERM:
                yield span, next(numbers) if level is MaskLevel.PLAIN else span.text
            elif span.kind is SpanKind.EMOJI or (span.kind is SpanKind.TAG and remove_tags):
                yield span, ""
            elif level is MaskLevel.HINTED:
                continue
            elif span.kind is SpanKind.TAG:
                yield span, _bare_tag(span)
            else:
                yield span, next(numbers)

    def _apply_stand_ins(self) -> str:
        """Returns the source sentence as the model is to see it, as `Delete 23?` for `Delete %s?`.

        Each piece of hidden markup is removed, or replaced with the text that was chosen for it.
        """
        text, *rest = between(self._source, list(self._stand_ins))
        for (span, stand_in), following in zip(self._stand_ins.items(), rest, strict=True):
            if span.kind is SpanKind.EMOJI:  # Its place keeps a space only if a word follows.
                text = text.rstrip(" ")
                if following[:1].isalnum():
                    text += " "
            for part in (stand_in, following):
                if text[-1:].isdecimal() and part[:1].isdecimal():
                    text += " "  # Two numbers must not run together.
                text += part
        return " ".join(text.split())

    def _locate(self, translation: str) -> tuple[list[Span], list[Span]]:
        """Searches a translation for the stand-ins that replaced markup, such as `23` for `%s`.

        Returns:
            Two lists. The first has the markup whose stand-in was found, with the stand-in's
            position in the translation. The second has the rest of the hidden markup, with its
            position in the source.
        """
        matches = collections.defaultdict[str, collections.deque[re.Match]](collections.deque)
        for pattern in (_BARE_TAG, NUMBER):
            for match in pattern.finditer(translation):
                matches[match[0]].append(match)
        located = []
        missing = []
        for span, stand_in in self._stand_ins.items():
            if span.kind is SpanKind.TERM and stand_in == span.text:
                continue  # The model saw the term's translation, so there is nothing to put back.
            if matches[stand_in]:
                match = matches[stand_in].popleft()
                located.append(span._replace(start=match.start(), end=match.end()))
            else:
                missing.append(span)
        return located, missing

    def _insert_spans(
        self, translation: str, located: list[Span], missing: list[Span], reorder: bool = False
    ) -> str:
        """Returns a translation with the markup that was hidden from the model written into it.

        Args:
            translation: The model's output.
            located: The markup that goes where the model copied a stand-in for it, such as `23` for
                `%s`. The markup replaces the stand-in.
            missing: The rest of the hidden markup, which is inserted at estimated positions.
            reorder: Whether to put placeholders such as `%s` back in the source's order.
        """
        insertions = [_Insertion(span) for span in located]
        insertions += self._estimate_positions(translation, missing)
        insertions.sort(key=lambda insertion: (insertion.span.start, insertion.span.end))
        spans = [insertion.span for insertion in insertions]
        texts = between(translation, spans)
        for i, (span, space_before, space_after) in enumerate(insertions):
            # A span at an estimated position must not run into the word beside it.
            keep_apart = span.acts_as_word and span.start == span.end
            if space_before or (keep_apart and texts[i][-1:].isalnum()):
                texts[i] += " "
            if space_after or (keep_apart and texts[i + 1][:1].isalnum()):
                texts[i + 1] = " " + texts[i + 1]
        if reorder:
            spans = self._restore_order(spans)
        texts = [regex.sub(" +", " ", text) for text in texts]
        return interleave(texts, (span.text for span in spans)).strip(" ")

    def _estimate_positions(self, translation: str, spans: list[Span]) -> Iterator[_Insertion]:
        """Yields a position in a translation for each tag or placeholder that is missing from it.

        The position is proportional: a tag that follows a third of the source's words goes after a
        third of the translation's words. The inserted items keep the source's order.
        """
        source = self._source
        words = list(_WORD.finditer(_blank_spans(translation, find_spans(translation))))
        blanked = _blank_spans(source, self._spans)
        text_start = len(blanked) - len(blanked.lstrip())
        text_end = len(blanked.rstrip())
        position = 0
        for span in spans:
            source_words_before = bisect.bisect_left(self._word_starts, span.start)
            words_before = round(source_words_before * len(words) / max(len(self._word_starts), 1))
            if span.start <= text_start or not words:
                estimate = 0
            elif span.end >= text_end:
                estimate = len(translation)
            elif span.kind is SpanKind.TAG and not span.is_closing_tag:
                estimate = words[min(words_before, len(words) - 1)].start()
            else:
                estimate = words[max(words_before, 1) - 1].end()
                if not source[span.start - 1].isalnum():  # It goes after the word's punctuation.
                    next_space = translation.find(" ", estimate)
                    estimate = next_space if next_space >= 0 else words[-1].end()
            position = max(position, estimate)
            yield _Insertion(
                span._replace(start=position, end=position),
                space_before=_needs_space(span, neighbour=source[: span.start][-1:]),
                space_after=_needs_space(span, neighbour=source[span.end :][:1]),
            )

    def _restore_order(self, spans: list[Span]) -> list[Span]:
        """Reorders a translation's placeholders and tags, if their order would break the text.

        Placeholders such as `%s` are filled in by position, so they are put in the source's order
        first. If the markup's structure still differs from the source's, as when tags are wrongly
        nested, the tags are put in the source's order too.
        """
        selectors: list[Callable[[Span], bool]] = [
            lambda span: span.is_positional and span.kind is not SpanKind.TAG,
            lambda span: span.is_positional or span.kind is SpanKind.TAG,
        ]
        for is_selected in selectors:
            if not have_same_structure(self._spans, spans):
                in_source_order = filter(is_selected, self._spans)
                spans = [next(in_source_order) if is_selected(span) else span for span in spans]
        return spans


def strip_markup(translation: str, source: str) -> str:
    """Removes all placeholders, tags, entities, links and emoji from a translation.

    Stray characters such as `%` and `<` are removed too, unless the source has them as plain text.
    """
    source_text = "".join(between(source, find_spans(source)))
    while spans := find_spans(translation):  # Removing one span can uncover another.
        translation = " ".join(between(translation, spans))
    stray = {ord(char): " " for char in SYNTAX_CHARACTERS if char not in source_text}
    return translation.translate(stray)


def _bare_tag(tag: Span) -> str:
    """Returns a tag without its attributes, such as `<a>`, or "" for a comment or a declaration."""
    if not tag.tag_name:
        return ""
    return f"</{tag.tag_name}>" if tag.is_closing_tag else f"<{tag.tag_name}>"


def _needs_space(span: Span, neighbour: str) -> bool:
    """Whether to put a space on one side of markup that is inserted into a translation.

    Args:
        span: The markup, such as a tag or a placeholder.
        neighbour: The character on that side of the markup in the source, or "" at either end.
    """
    return neighbour == " " or (span.acts_as_word and neighbour not in ("", "<", ">"))


def _merge_adjacent(spans: Sequence[Span]) -> list[Span]:
    """Merges placeholders, HTML entities and links that have no text between them into one item.

    For example, `%d` and `%%` in `%d%%` become one item, so that a translation cannot part them.
    """
    merged: list[Span] = []
    for span in spans:
        last = merged[-1] if merged else None
        if last and last.end == span.start and {last.kind, span.kind} <= _MERGEABLE_KINDS:
            merged[-1] = last._replace(end=span.end, text=last.text + span.text)
        else:
            merged.append(span)
    return merged


def _blank_spans(text: str, spans: Sequence[Span]) -> str:
    """Overwrites a text's tags and emoji with spaces, and its placeholders and links with zeros.

    For example, `<b>Hi %s` becomes three spaces and `Hi 00`. A placeholder or link then counts as
    one word and a tag as none, while every word keeps its position in the text.
    """
    fillers = (("0" if span.acts_as_word else " ") * (span.end - span.start) for span in spans)
    return interleave(between(text, spans), fillers)
