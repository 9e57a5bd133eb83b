"""Translates subtitles in SRT and WebVTT, which webvtt-py parses. Only the cues' text changes.

A sentence is translated whole, even if it runs over several lines or cues. Its translation is then
shared out over them in the same proportions.
"""

import bisect
import html
import io
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import regex
import webvtt
from webvtt.errors import MalformedCaptionError, MalformedFileError

from tfm_paper.documents.edits import DocumentError, Edit, Job, Segment
from tfm_paper.documents.inline import CODE, CodedText, Kind, Token, as_edit_parts, is_unchanged
from tfm_paper.text.languages import UNSPACED_SCRIPTS

_LINE_WIDTH = 42  # Characters, as subtitlers' style guides have it.
_LONGEST_PAUSE = 1_500  # Milliseconds between two cues of one sentence.
_MOST_CUES = 4  # In a sentence. Automatic captions have no punctuation, and would be all one.

_TAG = r"</?(?P<name>\w+)[^<>\n]*>|\{\\[^{}\n]*\}"  # <i>, <v Anna>, <00:01.500> or {\an8}
_SPEAKER = r"(?:[-‐–—]|>>|&gt;&gt;)"
_LEAD = regex.compile(rf"(?:{_TAG}|(?P<speaker>{_SPEAKER})|[ \t♪])*")
_TRAIL = regex.compile(rf"(?r)(?:{_TAG}|[ \t♪])*")
_LIKE_TIMING = re.compile(r"^(?=.*-->|[ \t]*\d+:\d\d[:.,\d]++[^\w\n]+\d+:\d\d[:.,]\d).*\n", re.M)
_SPACE_AFTER_TIMING = re.compile(r"^(?=.*-->)(.*\n)[ \t]+\n(?!.*-->|.*\n.*-->)", re.MULTILINE)
_HAS_TEXT = re.compile(r".*\S")
# Where a line may be broken: at a space, or between two characters of a script without spaces.
_WRAP = regex.compile(rf" (?![-–—!?:;»])|(?<={UNSPACED_SCRIPTS}|[，。！？])(?={UNSPACED_SCRIPTS})")


class _Turn(NamedTuple):
    """What one speaker says in one cue, without the dash and the tags round it."""

    start: int
    end: int
    cue: webvtt.Caption
    is_new_speaker: bool


class _Escaping(NamedTuple):
    escape: Callable[[str], str]
    unescape: Callable[[str], str]


def edits(source: str, job: Job, is_vtt: bool) -> Iterator[Edit]:
    """Yields an edit for each speaker's text in each cue."""
    escaping = _Escaping(_escape_vtt, html.unescape) if is_vtt else _Escaping(_escape_srt, str)
    turns = [t for start, cue in _cues(source, is_vtt) for t in _turns(source, start, cue)]
    sentence: list[_Turn] = []
    for turn in turns:
        if sentence and not _continues(source, sentence, turn):
            yield from _translate(source, sentence, job, escaping)
            sentence = []
        sentence.append(turn)
    if sentence:
        yield from _translate(source, sentence, job, escaping)


def _cues(source: str, is_vtt: bool) -> Iterator[tuple[int, webvtt.Caption]]:
    """Yields each cue that has text, and where that starts in the source."""
    name = "WebVTT" if is_vtt else "SRT"
    # The parser stumbles over spaces after a cue's number, and over YouTube's line of one space.
    tidy = re.sub(r"(?m)(?<=\S)[ \t]+$", "", _SPACE_AFTER_TIMING.sub(r"\1", source)).lstrip()
    try:
        parsed = webvtt.from_buffer(io.StringIO(tidy), format="vtt" if is_vtt else "srt")
    except (MalformedFileError, MalformedCaptionError):
        first = "the line WEBVTT" if is_vtt else "a cue's number, and then its times"
        raise DocumentError(0, f"is not {name}, which starts with {first}.") from None
    # The parser passes over a cue whose times it cannot read, so each is looked for.
    cues = (cue for cue in parsed.captions if cue.lines)
    for timing in _LIKE_TIMING.finditer(source):
        padded = _SPACE_AFTER_TIMING.match(source, timing.start())
        start = (padded or timing).end()
        if not _HAS_TEXT.match(source, start):
            continue
        cue = next(cues, None)
        if not (cue and "-->" in timing[0] and source.startswith(cue.lines[0], start)):
            raise DocumentError(
                timing.start(), f"does not have a cue's times as {name} writes them."
            )
        yield start, cue


def _turns(source: str, position: int, cue: webvtt.Caption) -> Iterator[_Turn]:
    """Yields the turns of the cue whose text starts at `position`."""
    turns: list[_Turn] = []
    for line in cue.lines:
        start = source.index(line, position)
        position = start + len(line)
        lead, trail = _LEAD.match(line), _TRAIL.match(line)
        if lead.end() >= trail.start():
            continue
        is_new_speaker = bool(lead["speaker"]) or "v" in lead.captures("name")
        if turns and not is_new_speaker:
            turns[-1] = turns[-1]._replace(end=start + trail.start())
        else:
            turns.append(_Turn(start + lead.end(), start + trail.start(), cue, is_new_speaker))
    yield from turns


def _continues(source: str, sentence: Sequence[_Turn], turn: _Turn) -> bool:
    """Whether a turn goes on with the sentence of the cue before it."""
    last = sentence[-1]
    before, after = source[last.start : last.end], source[turn.start : turn.end]
    pause = turn.cue.start_time.in_milliseconds() - last.cue.end_time.in_milliseconds()
    return (
        len(sentence) < _MOST_CUES
        and not turn.is_new_speaker
        and 0 <= pause <= _LONGEST_PAUSE
        and (before[-1].isalnum() or before[-1] == ",")
        and after[0].islower()
        and not regex.search(_TAG, before + after)  # A tag cannot move to another cue.
    )


def _translate(
    source: str, turns: Sequence[_Turn], job: Job, escaping: _Escaping
) -> Iterator[Edit]:
    texts = [source[turn.start : turn.end] for turn in turns]
    coded = CodedText(list(_tokens(" ".join(" ".join(texts).split()), escaping)))
    if not any(map(str.isalpha, CODE.sub("", coded.text))):
        return
    translation = job.translate(Segment(turns[0].start, coded.text, coded.readable))
    if is_unchanged(coded.text, translation):
        return

    shares = _share_out(translation, [len(text) for text in texts])
    # If there are fewer words than cues, the last words stay on the screen.
    shares += shares[-1:] * (len(turns) - len(shares))
    for turn, text, share in zip(turns, texts, shares, strict=True):
        is_too_wide = len(turn.cue.lines) == 1 and len(text) <= _LINE_WIDTH < _width(share)
        lines = _share_out(share, [1] * (text.count("\n") + 1 + is_too_wide))
        parts = coded.decode("\n".join(lines), escaping.escape)
        yield Edit(turn.start, turn.end, as_edit_parts(parts))


def _tokens(text: str, escaping: _Escaping) -> Iterator[Token]:
    position = 0
    for tag in regex.finditer(_TAG, text):
        yield Token(
            Kind.TEXT, position, tag.start(), escaping.unescape(text[position : tag.start()])
        )
        kind = Kind.CLOSE if tag[0].startswith("</") else Kind.OPEN
        yield Token(kind, tag.start(), tag.end(), tag["name"] or "", rewritten=tag[0])
        position = tag.end()
    yield Token(Kind.TEXT, position, len(text), escaping.unescape(text[position:]))


def _width(text: str) -> int:
    return len(CODE.sub("", text))


def _share_out(text: str, weights: Sequence[int]) -> list[str]:
    """Cuts a text between words into parts whose lengths are in proportion to `weights`.

    There are fewer parts if it has too few words.
    """
    gaps = [gap.span() for gap in _WRAP.finditer(text) if gap.start() > 0 and gap.end() < len(text)]
    total = sum(weights)
    parts = []
    position = 0
    first_free = 0
    for index, weight in enumerate(itertools.accumulate(weights[:-1])):
        if first_free == len(gaps):
            break
        last_free = max(first_free, len(gaps) - (len(weights) - 1 - index))
        ideal = len(text) * weight / total
        after = bisect.bisect(gaps, (ideal,), first_free, last_free)
        near = range(max(after - 3, first_free), min(after + 2, last_free) + 1)
        costs = {i: abs(gaps[i][0] - ideal) - _pause_before(text, gaps[i][0]) for i in near}
        nearest = min(near, key=costs.__getitem__)
        parts.append(text[position : gaps[nearest][0]])
        position, first_free = gaps[nearest][1], nearest + 1
    return [*parts, text[position:]]


def _pause_before(text: str, position: int) -> int:
    """Returns how many characters of imbalance it is worth to cut here, at a comma or the like."""
    return 8 if text[position - 1] in ",.;:!?，。！？" else 0


def _escape_vtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SRT has no escapes, so what would be read as a tag or as times gets a look-alike."""
    return re.sub(r"<(?=/?\w)", "‹", text).replace("-->", "→").replace("{\\", "{ \\")
