"""A line taken apart: the sentences that go to an engine, and what stays round them."""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Self

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.sentences import joined, sentences_of
from tfm_paper.text.characters import BLANKS, INVISIBLE, LINE_BREAKS, one_line
from tfm_paper.text.spans import Kind, Span, between, counted, find_spans, has_words, interleave
from tfm_paper.text.tokenizer import Tokenizer

# Even text with no sentence end reaches the engine in bounded stretches, cut at a space if any.
_STRETCH = re.compile(r"[^ ].{0,19999}(?= |$)|[^ ]{20000}")
_INK = re.compile(f"(?!{BLANKS}|{INVISIBLE}).")
_BREAKS = re.compile(f"(?:(?!\t){LINE_BREAKS.removesuffix('+')})+")
# No sentence goes on across these.
_BLOCKS = {
    *("p", "div", "br", "hr", "li", "ul", "ol", "dl", "dt", "dd", "table", "tr", "td", "th"),
    *("h1", "h2", "h3", "h4", "h5", "h6", "title", "head", "body", "html", "script", "style"),
    *("blockquote", "pre", "section", "article", "option", "caption", "figcaption"),
}


@dataclasses.dataclass(frozen=True)
class Line:
    sentences: list[str]  # Each starts with the line's language tag, if that has one.
    gaps: list[str | None]  # Before each and after the last. None is the language's own joiner.

    @classmethod
    def of(cls, text: str, tokenizer: Tokenizer, language: str, split: bool, protect: bool) -> Self:
        """With `protect`, no cut falls inside a span, and the gaps hold all that has no words."""
        tag, body = tokenizer.split_tag(one_line(text))
        if not (protect and body):
            plain = one_line(tokenizer.normalize(body))
            parts = _sentences(plain, [], language, split) or [""] * bool(tag)
            return cls([tag + part for part in parts], _gaps("", len(parts)))

        body = body.lstrip() if tag else _on_one_line(text)
        spans, sentences, gaps = find_spans(body), list[str](), _gaps("", 0)
        for block, markup in _blocks(body, spans if split else []):
            before, block, after = _edges(block)
            plain = _normalized(block, tokenizer)
            if has_words(plain, spans := find_spans(plain)):
                parts = _sentences(plain, spans, language, split)
                sentences += [tag + part for part in parts]
                gaps[-1:] = _gaps(f"{gaps[-1]}{before}", len(parts))
                before = block = ""
            gaps[-1] = f"{gaps[-1]}{before}{block}{after}{markup}"
        return cls(sentences, gaps)

    def framed(self, found: Sequence[list[Hypothesis]]) -> list[list[Hypothesis]]:
        """Adds the gaps to each sentence's translations, but for the joiners."""
        afters = [gap or "" for gap in self.gaps[1:]]
        befores = itertools.chain([self.gaps[0] or ""], itertools.repeat(""))
        return [
            [Hypothesis(before + text + after, score) for text, score in own]
            for own, after, before in zip(found, afters, befores, strict=False)
        ]

    def joined(self, found: Sequence[list[Hypothesis]], joiner: str, n: int) -> list[Hypothesis]:
        """Returns the `n` best translations of the line, given those of its sentences."""
        lines = joined(found, [joiner if gap is None else gap for gap in self.gaps], n)
        if joiner or None not in self.gaps:
            return lines
        # Without a space, the next sentence can become part of a link.
        apart = joined(found, [" " if gap is None else gap for gap in self.gaps], n)
        return [
            a if counted(find_spans(a.text)) == counted(find_spans(b.text)) else b
            for a, b in zip(lines, apart, strict=True)
        ]


def _gaps(first: str, sentences: int) -> list[str | None]:
    return [first, *[None] * (sentences - 1), ""] if sentences else [first]


def _edges(text: str) -> tuple[str, str, str]:
    """Returns the blanks at the start, the rest, and the blanks at the end."""
    start = _INK.search(text)
    if not start:
        return text, "", ""
    end = len(text) - next(_INK.finditer(text[::-1])).start()
    return text[: start.start()], text[start.start() : end], text[end:]


def _on_one_line(text: str) -> str:
    """Unlike `one_line`, it keeps tabs, and the spaces at the edges."""
    if text.isprintable():
        return text
    start, middle, end = _edges(text)
    return (
        _BREAKS.sub("", start) + _BREAKS.sub(" ", middle) + _BREAKS.sub("", end) if middle else ""
    )


def _blocks(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    """Yields each stretch of text, with the tag that ends it."""
    ends = [span for span in spans if span.tag_name in _BLOCKS]
    return zip(between(text, ends), [*(span.text for span in ends), ""], strict=True)


def _normalized(text: str, tokenizer: Tokenizer) -> str:
    spans = find_spans(text)
    plain = [re.sub("\t+", " ", tokenizer.normalize(own)) for own in between(text, spans)]
    return interleave(plain, (span.text for span in spans)).strip(" ")


def _sentences(text: str, spans: Sequence[Span], language: str, split: bool) -> list[str]:
    """Splits the text as a reader sees it: with no tag or emoji, and a digit for any other span."""
    texts, marks = between(text, spans), ["0" * span.is_read for span in spans]
    seen = interleave(texts, marks)
    sentences = sentences_of(seen, language) if split else [seen]
    parts = [part for sentence in sentences for part in _STRETCH.findall(sentence)]
    if not spans:
        return parts

    places = [*range(len(texts[0]))]  # In the text, of each character that is seen.
    for span, mark, after in zip(spans, marks, texts[1:], strict=True):
        places += [*[span.start] * len(mark), *range(span.end, span.end + len(after))]
    # Between two sentences, what closes stays with the first, and what opens goes with the second.
    openings = [*(s.start for s in spans if s.kind is Kind.TAG and not s.closes), len(text)]
    cuts, end = [0], 0
    for part, following in itertools.pairwise(parts):
        end = seen.index(part, end) + len(part)
        opening = openings[bisect.bisect(openings, places[end - 1])]
        cuts.append(min(opening, places[seen.index(following, end)]))
    return [text[start:end].strip(" ") for start, end in itertools.pairwise([*cuts, len(text)])]
