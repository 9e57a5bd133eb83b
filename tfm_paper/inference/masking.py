"""Shows a model a sentence with stand-ins for its spans, and puts the spans into its answer."""

import bisect
import collections
import enum
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence

import regex

from tfm_paper.inference.digits import NUMBER
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.spans import Kind, Span, are_in_order, between, find_spans, interleave

_WORD = regex.compile(rf"{UNSPACED_SCRIPTS}|(?:(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\p{{N}}_'’])+")
_BARE_TAG = re.compile(r"</?[\w:.-]+>")
_VALUES = {Kind.PLACEHOLDER, Kind.ENTITY, Kind.LINK}
_FIRST_NUMBER = 23  # Smaller ones are often written out.
SYNTAX = "%{}<>"  # One of these left over can break a format string or a page.


class Level(enum.IntEnum):
    """Each hides more from the model than the one before."""

    AS_IT_IS = 0
    HINTED = 1  # Terms are in the target language. Emoji, and tags round it all, are left out.
    NUMBERED = 2  # Placeholders, links and entities are numbers, and tags have no attributes.
    PLAIN = 3  # Terms are numbers too, and no tag is left.


class Masked:
    def __init__(self, source: str, spans: Sequence[Span], level: Level) -> None:
        self._source, self._spans = source, _grouped(spans)
        self._hidden = dict(self._stand_ins(level) if level else [])  # "" if it is left out.
        self.text = self._with_stand_ins() if level else source

    def restored(self, answer: str) -> str | None:
        """Returns the answer with the spans in it, or None if a stand-in is lost or doubled."""
        if not self._hidden:
            return answer
        slots, lost = self._slots(answer)
        spare = set(NUMBER.findall(" ".join(between(answer, sorted(slots)))))
        if any(self._hidden[span] for span in lost) or spare & set(self._hidden.values()):
            return None
        return self._filled(answer, slots, lost) if slots or lost else answer

    def lost_in(self, answer: str) -> int:
        return len(self._slots(answer)[1])

    def forced(self, answer: str) -> str:
        """Returns any answer with the spans in it, and without the junk in their place."""
        numbers, seen = set(NUMBER.findall(self._source)), set()

        def once(number: re.Match[str]) -> str:
            wanted = number[0] in self._hidden.values() and number[0] not in seen
            seen.add(number[0])
            return number[0] if wanted or number[0] in numbers or not self._hidden else ""

        answer = " ".join(NUMBER.sub(once, answer).split())
        return self._filled(answer, *self._slots(answer), reorder=True)

    @functools.cached_property
    def _words(self) -> list[int]:
        """Where the source's words start."""
        return [word.start() for word in _WORD.finditer(_blanked(self._source, self._spans))]

    def _with_stand_ins(self) -> str:
        text, *rest = between(self._source, [*self._hidden])
        for (span, stand_in), after in zip(self._hidden.items(), rest, strict=True):
            if span.kind is Kind.EMOJI:
                text = text.rstrip(" ") + " " * after[:1].isalnum()
            for part in (stand_in, after):  # Two numbers must not run together.
                text += " " * (text[-1:].isdecimal() and part[:1].isdecimal()) + part
        return " ".join(text.split())

    def _stand_ins(self, level: Level) -> Iterator[tuple[Span, str]]:
        taken = set(NUMBER.findall(self._source))
        numbers = (n for n in map(str, itertools.count(_FIRST_NUMBER, 3)) if n not in taken)
        tags = [span for span in self._spans if span.kind is Kind.TAG]
        outer = all(bisect.bisect(self._words, t.start) in (0, len(self._words)) for t in tags)
        for span in self._spans:
            if span.kind is Kind.TERM:
                yield span, next(numbers) if level is Level.PLAIN else span.text
            elif span.kind is Kind.EMOJI or (
                span.kind is Kind.TAG and (outer or level is Level.PLAIN)
            ):
                yield span, ""
            elif level is Level.HINTED:
                continue
            elif span.kind is Kind.TAG:
                yield span, f"<{'/' * span.closes}{span.tag_name}>" if span.tag_name else ""
            else:
                yield span, next(numbers)

    def _slots(self, answer: str) -> tuple[list[Span], list[Span]]:
        """Returns the spans at the places of their stand-ins, and those that have none."""
        places = collections.defaultdict[str, collections.deque[re.Match]](collections.deque)
        for found in (*_BARE_TAG.finditer(answer), *NUMBER.finditer(answer)):
            places[found[0]].append(found)
        slots, lost = [], []
        for span, stand_in in self._hidden.items():
            if span.kind is Kind.TERM and stand_in == span.text:
                continue
            if places[stand_in]:
                found = places[stand_in].popleft()
                slots.append(span._replace(start=found.start(), end=found.end()))
            else:
                lost.append(span)
        return slots, lost

    def _filled(
        self, answer: str, slots: list[Span], lost: list[Span], reorder: bool = False
    ) -> str:
        padded = [(slot, ("", "")) for slot in slots] + [*self._placed(answer, lost)]
        padded.sort(key=lambda pair: pair[0][:2])
        slots = [slot for slot, _ in padded]
        texts = between(answer, slots)
        for i, (slot, (before, after)) in enumerate(padded):
            if slot.is_read and slot.start == slot.end:  # It was placed, and must not join a word.
                before += " " * texts[i][-1:].isalnum()
                after += " " * texts[i + 1][:1].isalnum()
            texts[i], texts[i + 1] = texts[i] + before, after + texts[i + 1]
        spans = self._in_order(slots) if reorder else slots
        texts = [regex.sub(" +", " ", text) for text in texts]
        return interleave(texts, (span.text for span in spans)).strip(" ")

    def _placed(self, answer: str, lost: list[Span]) -> Iterator[tuple[Span, tuple[str, str]]]:
        """Puts each span as far into the answer as it is into the source, with its spaces."""
        source, words = self._source, [*_WORD.finditer(_blanked(answer, find_spans(answer)))]
        blank, place = _blanked(source, self._spans), 0
        first, last = len(blank) - len(blank.lstrip()), len(blank.rstrip())
        for span in lost:
            count = round(
                bisect.bisect_left(self._words, span.start) * len(words) / max(len(self._words), 1)
            )
            if span.start <= first or not words:
                new = 0
            elif span.end >= last:
                new = len(answer)
            elif span.kind is Kind.TAG and not span.closes:
                new = words[min(count, len(words) - 1)].start()
            else:
                new = words[max(count, 1) - 1].end()
                if not source[span.start - 1].isalnum():  # It follows the word's punctuation.
                    new = answer.find(" ", new) if " " in answer[new:] else words[-1].end()
            place = max(place, new)
            neighbours = source[: span.start][-1:], source[span.end :][:1]
            before, after = (
                " " * (c == " " or (span.is_read and c not in "<>")) for c in neighbours
            )
            yield Span(place, place, span.kind, span.text), (before, after)

    def _in_order(self, slots: list[Span]) -> list[Span]:
        """Swaps spans that a program needs in the source's order, and as few kinds as will do."""
        kinds: list[Callable[[Span], bool]] = [
            lambda span: span.is_filled_by_position and span.kind is not Kind.TAG,
            lambda span: span.is_filled_by_position or span.kind is Kind.TAG,
        ]
        for is_bound in kinds:
            if not are_in_order(self._spans, slots):
                right = filter(is_bound, self._spans)
                slots = [next(right) if is_bound(slot) else slot for slot in slots]
        return slots


def without_markup(answer: str, source: str) -> str:
    """Removes all spans, and the characters of `SYNTAX` that the source's own text lacks."""
    own = "".join(between(source, find_spans(source)))
    while spans := find_spans(answer):
        answer = " ".join(between(answer, spans))
    return answer.translate({ord(char): " " for char in SYNTAX if char not in own})


def _grouped(spans: Sequence[Span]) -> list[Span]:
    """Makes one of such as `%d%%` and `%s&nbsp;%s`, so that no model can part them."""
    groups: list[Span] = []
    for span in spans:
        if groups and groups[-1].end == span.start and {groups[-1].kind, span.kind} <= _VALUES:
            groups[-1] = groups[-1]._replace(end=span.end, text=groups[-1].text + span.text)
        else:
            groups.append(span)
    return groups


def _blanked(text: str, spans: Sequence[Span]) -> str:
    """Returns a text as long, in which tags and emoji are spaces and other spans are words."""
    fillers = (("0" if span.is_read else " ") * (span.end - span.start) for span in spans)
    return interleave(between(text, spans), fillers)
