"""Splits a line into the sentences that go to the model, and rebuilds it from their translations.

White space at the line's edges, block-level HTML tags such as `<p>`, and stretches without words
never reach the model. These parts, called gaps, are copied unchanged into the translated line.
"""

import bisect
import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Self

from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.sentences import join_translations, sentences_of
from tfm_paper.text.characters import BLANKS, DIRECTION_MARK, INVISIBLE, LINE_BREAKS, one_line
from tfm_paper.text.spans import (
    Span,
    SpanKind,
    between,
    change_outside_spans,
    count_spans,
    find_spans,
    has_words,
    interleave,
    is_format_string,
    with_percent_doubled,
)
from tfm_paper.text.tokenizer import Tokenizer

# Cuts text with no sentence end into chunks of at most 20,000 characters, at a space if possible.
_CHUNK = re.compile(r"[^ ].{0,19999}(?= |$)|[^ ]{20000}")
_VISIBLE = re.compile(f"(?!{BLANKS}|{INVISIBLE}).")
_ESCAPE = re.compile(r"\\.")
_FINAL_MARKS = tuple(".!?:。！？：")
_BREAKS_BUT_TABS = re.compile(f"(?:(?!\t){LINE_BREAKS.removesuffix('+')})+")


@dataclasses.dataclass(frozen=True)
class Line:
    """A line of text, split into the sentences to translate and the gaps to copy unchanged.

    For example, `<p>Hello. Goodbye.</p>` has the sentences `["Hello.", "Goodbye."]` and the gaps
    `["<p>", None, "</p>"]`.

    Attributes:
        sentences: The model's inputs. If the line starts with a language tag such as `>>deu<<`,
            so does each sentence.
        gaps: The text before each sentence, and after the last. None stands for whatever the target
            language puts between sentences: a space, or nothing.
        is_format_string: Whether the line has a placeholder such as `%s`, and no plain `%`. A
            percent sign in the translation of any of its sentences is then written `%%`.
    """

    sentences: list[str]
    gaps: list[str | None]
    is_format_string: bool = dataclasses.field(default=False, compare=False)

    @classmethod
    def split(
        cls, text: str, tokenizer: Tokenizer, language: str, split: bool, protect: bool
    ) -> Self:
        """Splits a line into the sentences to translate, and the text to copy unchanged round them.

        Args:
            text: The line.
            tokenizer: The run's tokenizer. It normalises the text, and recognises a language tag
                such as `>>deu<<` at the start of the line.
            language: The source language, whose rules say where a sentence ends.
            split: Whether to split at sentence ends, and at block-level HTML tags such as `<p>`.
            protect: Whether to keep markup intact. If True, no cut falls inside a tag, a link or a
                placeholder. White space at the line's edges and stretches without words are then
                copied, and not translated.
        """
        tag, body = tokenizer.split_tag(one_line(text))
        if not (protect and body):
            plain = one_line(tokenizer.normalize(body))
            parts = _split_sentences(plain, [], language, split)
            if tag and not parts:
                parts = [""]
            if not parts:
                return cls([], [""])
            return cls([tag + part for part in parts], ["", *_separators(parts), ""])

        body = body.lstrip() if tag else _remove_line_breaks(text)
        sentences: list[str] = []
        gaps: list[str | None] = []
        gap = ""  # All the text since the last sentence.
        all_spans = find_spans(body, language)
        for block, block_tag in _split_blocks(body, all_spans if split else []):
            leading, content, trailing = _split_edges(block)
            plain = _normalize_outside_spans(content, tokenizer)
            spans = find_spans(plain, language)
            if has_words(plain, spans) or any(span.kind is SpanKind.CHOICE for span in spans):
                # Direction marks go, since the target's script may run the other way.
                leading, trailing = (re.sub(DIRECTION_MARK, "", s) for s in (leading, trailing))
                parts = _split_sentences(plain, spans, language, split)
                sentences += [tag + part for part in parts]
                gaps += [gap + leading, *_separators(parts)]
                gap = trailing + block_tag
            else:
                gap += block + block_tag
        return cls(sentences, [*gaps, gap], is_format_string(body, all_spans))

    def add_gaps(self, translations: Sequence[list[Hypothesis]]) -> list[list[Hypothesis]]:
        """Attaches a line's untranslated text, such as `<p>`, to the translations of its sentences.

        For `<p>Hello. Goodbye.</p>`, the translations `Hallo.` and `Tschüss.` become `<p>Hallo.`
        and `Tschüss.</p>`. The ordinary space between two sentences is not added, since only some
        target languages have it.
        """
        results = []
        before = self.gaps[0] or ""
        for hypotheses, gap in zip(self._safe(translations), self.gaps[1:], strict=True):
            after = gap or ""
            results.append([Hypothesis(before + text + after, score) for text, score in hypotheses])
            before = ""
        return results

    def join(
        self, translations: Sequence[list[Hypothesis]], joiner: str, n: int
    ) -> list[Hypothesis]:
        """Combines the translations of a line's sentences into the best translations of the line.

        Args:
            translations: The translations of each sentence, best first.
            joiner: What the target language puts between sentences: a space, or nothing.
            n: How many translations of the line to return.
        """
        safe = self._safe(translations)

        def join_with(separator: str) -> list[Hypothesis]:
            gaps = [separator if gap is None else gap for gap in self.gaps]
            return join_translations(safe, gaps, n)

        lines = join_with(joiner)
        if joiner or None not in self.gaps:
            return lines
        # Without a space, the next sentence can become part of a link. Such a line gets spaces.
        return [
            unspaced if _have_same_spans(unspaced.text, spaced.text) else spaced
            for unspaced, spaced in zip(lines, join_with(" "), strict=True)
        ]

    def _safe(self, translations: Sequence[list[Hypothesis]]) -> Sequence[list[Hypothesis]]:
        """Doubles the percent signs in a format string, where a single one would break it."""
        if not self.is_format_string:
            return translations
        return [
            [Hypothesis(with_percent_doubled(text), score) for text, score in found]
            for found in translations
        ]


def _have_same_spans(text: str, other: str) -> bool:
    return count_spans(find_spans(text)) == count_spans(find_spans(other))


def _separators(sentences: Sequence[str]) -> list[None]:
    """Returns a list with one None for each boundary between two consecutive sentences.

    None stands for what the target language puts between sentences: a space, or nothing.
    """
    return [None] * (len(sentences) - 1)


def _split_edges(text: str) -> tuple[str, str, str]:
    """Splits a text into its leading white space, its content, and its trailing white space."""
    first_visible = _VISIBLE.search(text)
    if not first_visible:
        return text, "", ""
    start = first_visible.start()
    end = len(text) - next(_VISIBLE.finditer(text[::-1])).start()
    return text[:start], text[start:end], text[end:]


def _remove_line_breaks(text: str) -> str:
    """Replaces the line breaks and control characters inside a text with spaces.

    At the start and the end of the text, such characters are deleted instead. Tabs and ordinary
    spaces are left as they are.
    """
    if text.isprintable():
        return text
    leading, content, trailing = _split_edges(text)
    if not content:
        return ""
    return (
        _BREAKS_BUT_TABS.sub("", leading)
        + _BREAKS_BUT_TABS.sub(" ", content)
        + _BREAKS_BUT_TABS.sub("", trailing)
    )


def _split_blocks(text: str, spans: Sequence[Span]) -> Iterator[tuple[str, str]]:
    r"""Splits a text at block-level HTML tags, and yields each part with the tag that ends it.

    An escape such as `\n` counts as such a tag if it follows the end of a sentence.
    """
    tags = [
        span
        for span in spans
        if span.is_block_tag
        or (_ESCAPE.fullmatch(span.text) and text.endswith(_FINAL_MARKS, 0, span.start))
    ]
    endings = [tag.text for tag in tags] + [""]
    return zip(between(text, tags), endings, strict=True)


def _normalize_outside_spans(text: str, tokenizer: Tokenizer) -> str:
    """Normalises a text's Unicode and turns its tabs into spaces, except inside its markup.

    Tags, links, placeholders and other markup stay exactly as they are.
    """
    plain = change_outside_spans(text, lambda part: re.sub("\t+", " ", tokenizer.normalize(part)))
    return plain.strip(" ")


def _split_sentences(text: str, spans: Sequence[Span], language: str, split: bool) -> list[str]:
    """Splits a text into sentences, and never cuts inside a tag, a link or a placeholder.

    So that punctuation inside markup cannot end a sentence, the ends are looked for in a copy of
    the text. That copy has no tags or emoji, and has `0` in place of each link or placeholder. If
    `split` is False, the text is cut only if it has more than 20,000 characters.
    """
    stretches = between(text, spans)
    stand_ins = ["0" if span.acts_as_word else "" for span in spans]
    simplified = interleave(stretches, stand_ins)
    sentences = sentences_of(simplified, language) if split else [simplified]
    parts = [chunk for sentence in sentences for chunk in _CHUNK.findall(sentence)]
    if not spans:
        return parts

    positions = list(range(len(stretches[0])))  # Maps indices in `simplified` to those in `text`.
    for span, stand_in, following in zip(spans, stand_ins, stretches[1:], strict=True):
        if stand_in:
            positions.append(span.start)
        positions += range(span.end, span.end + len(following))

    # Between two sentences, closing tags stay with the first, and opening tags go with the second.
    opening_tags = [
        span.start for span in spans if span.kind is SpanKind.TAG and not span.is_closing_tag
    ]
    opening_tags.append(len(text))
    cuts = [0]
    part_end = 0
    for part, next_part in itertools.pairwise(parts):
        part_end = simplified.index(part, part_end) + len(part)
        next_opening_tag = opening_tags[bisect.bisect(opening_tags, positions[part_end - 1])]
        next_part_start = positions[simplified.index(next_part, part_end)]
        cuts.append(min(next_opening_tag, next_part_start))
    cuts.append(len(text))
    return [text[start:end].strip(" ") for start, end in itertools.pairwise(cuts)]
