"""Lays out a translation for the translator page, which shows each sentence's alternatives."""

import bisect
from collections.abc import Mapping

from tfm_paper.documents.document import Document
from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.lines import Line
from tfm_paper.serving.protocol import Json
from tfm_paper.text.spans import find_spans


def is_html(text: str) -> bool:
    """Whether a pasted text is HTML, and not lines that only have a tag such as `<b>` in them."""
    tags = [span for span in find_spans(text) if span.text.startswith("<")]
    if any(tag.is_block_tag or "\n" in tag.text for tag in tags):
        return True
    is_one_piece = text.lstrip().startswith("<") or "\n" not in text.strip()
    return is_one_piece and any(tag.is_closing_tag and tag.tag_name.isalpha() for tag in tags)


def sentences_of_line(line: Line, translations: list[list[Hypothesis]], n_best: int) -> list[Json]:
    """Returns each sentence of a translated line with its translations."""
    sources = line.sentences
    translations = line.add_gaps(translations)
    if not sources and (text := line.gaps[0]):  # A line without words is its own translation.
        sources = [text]
        translations = [[Hypothesis(text, 0.0)] * n_best]
    return [_entry(*pair) for pair in zip(sources, translations, strict=True)]


def parts_of_document(
    document: Document, translations: Mapping[str, list[Hypothesis]], n_best: int
) -> list[Json]:
    """Cuts a document after each segment, and returns each part with its translations."""
    by_rank = [
        document.edited({text: found[rank].text for text, found in translations.items()})
        for rank in range(n_best)
    ]
    positions = [segment.position for segment in document.segments]
    cuts = [0]
    for stretch, _ in list(by_rank[0].stretches())[1::2]:  # Those that are edited.
        before, within = (bisect.bisect_left(positions, at) for at in (cuts[-1], stretch.stop))
        if before < within < len(positions):
            cuts.append(stretch.stop)

    entries = []
    for start, end in zip(cuts, [*cuts[1:], len(document.source)], strict=True):
        first, stop = (bisect.bisect_left(positions, at) for at in (start, end))
        segments = document.segments[first:stop]
        hypotheses = [
            Hypothesis(
                "".join(text for _, text in edited.stretches(slice(start, end))),
                sum(translations[segment.text][rank].score for segment in segments),
            )
            for rank, edited in enumerate(by_rank)
        ]
        source = " ".join(segment.readable(segment.text) for segment in segments)
        entries.append(_entry(source or document.source[start:end], hypotheses))
    return entries


def _entry(source: str, hypotheses: list[Hypothesis]) -> Json:
    return {"source": source, "translations": [hypothesis._asdict() for hypothesis in hypotheses]}
