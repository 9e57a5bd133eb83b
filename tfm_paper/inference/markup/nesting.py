"""Works out how the tags of a text are nested."""

import collections
from collections.abc import Sequence

from tfm_paper.text.spans import Span, SpanKind


def pair_tags(spans: Sequence[Span]) -> dict[int, int]:
    """Maps the index in `spans` of each opening tag to that of the tag which closes it.

    The pairs never cross. A tag may have no partner: `<br>` needs none, the partner may be in
    another sentence, or the tags may be badly nested.
    """
    pairs = {}
    open_tags: list[int] = []
    open_names = collections.Counter[str]()
    for index, span in enumerate(spans):
        name = span.tag_name
        if span.is_opening_tag:
            open_tags.append(index)
            open_names[name] += 1
        elif span.is_closing_tag and open_names[name]:
            while spans[opening := open_tags.pop()].tag_name != name:
                open_names[spans[opening].tag_name] -= 1
            open_names[name] -= 1
            pairs[opening] = index
    return pairs


def tag_structure(spans: Sequence[Span]) -> collections.Counter[tuple[str, str, int]]:
    """Returns a summary of how tags are nested, which a translation must share with its source.

    For each tag it notes the tag that encloses it, and how many tags without a partner come before
    it. Neighbouring elements may therefore swap places, but not across a tag such as a lone `</b>`,
    which ends an element of an earlier sentence.
    """
    tags = [span for span in spans if span.kind is SpanKind.TAG]
    pairs = pair_tags(tags)
    closing_tags = set(pairs.values())
    structure = collections.Counter[tuple[str, str, int]]()
    enclosing = [""]
    unpaired = 0
    for index, tag in enumerate(tags):
        structure[tag.text, enclosing[-1], unpaired] += 1
        if index in pairs:
            enclosing.append(tag.text)
        elif index in closing_tags:
            enclosing.pop()
        elif not tag.text.endswith("/>"):
            unpaired += 1
    return structure
