"""Decides where in a translation each tag goes, from the word alignment.

A pair of tags encloses the run of target words that is best linked to the source words between
them. It is looked for only inside the enclosing pair, so the tags nest as they did.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tfm_paper.inference.alignment import Alignment
from tfm_paper.inference.markup.masking import Hidden
from tfm_paper.inference.markup.nesting import pair_tags
from tfm_paper.text.spans import Span, SpanKind


class Placed(NamedTuple):
    """A tag or an emoji, and its place in a translation."""

    words_before: int
    span: Span


@dataclasses.dataclass
class _Element:
    """A pair of tags with all that it encloses, or a lone tag or emoji."""

    tags: list[Span]
    source: range  # The words that it encloses. For a lone tag it is empty, and marks a place.
    target: range = range(0)
    children: list["_Element"] = dataclasses.field(default_factory=list)


def place_markup(
    markup: Sequence[Hidden], alignment: Alignment, stand_ins: Mapping[int, int]
) -> list[Placed]:
    """Returns a sentence's tags and emoji in the order that its translation is to have them.

    Args:
        stand_ins: For each stand-in, its index among the target's words and among the source's.
            No element gains one, since a link inside another link would break both.
    """
    alignment = alignment.with_links(stand_ins)
    is_stand_in = np.isin(np.arange(len(alignment.target)), list(stand_ins))
    sentence = _Element([], range(len(alignment.source)), range(len(alignment.target)))
    _build_tree(sentence, markup, alignment)
    placed = []
    waiting: list[_Element | Placed] = [sentence]  # No recursion, since tags can nest very deep.
    while waiting:
        item = waiting.pop()
        if isinstance(item, Placed):
            placed.append(item)
            continue
        _place_children(item, alignment, is_stand_in)
        placed += [Placed(item.target.start, tag) for tag in item.tags[:1]]
        waiting += [Placed(item.target.stop, tag) for tag in item.tags[1:]]
        in_order = sorted(item.children, key=lambda child: (child.target.start, child.target.stop))
        waiting += reversed(in_order)
    return placed


def _build_tree(sentence: _Element, markup: Sequence[Hidden], alignment: Alignment) -> None:
    """Gives `sentence` its elements as children, and each of those its own."""
    pairs = pair_tags([hidden.span for hidden in markup])
    closing_tags = set(pairs.values())
    enclosing = [sentence]
    for index, (span, start, _) in enumerate(markup):
        if index in closing_tags:
            enclosing.pop()
        elif index in pairs:
            closing = markup[pairs[index]]
            element = _Element([span, closing.span], alignment.source.within(start, closing.start))
            enclosing[-1].children.append(element)
            enclosing.append(element)
        else:
            enclosing[-1].children.append(_Element([span], alignment.source.within(start, start)))


def _place_children(parent: _Element, alignment: Alignment, is_stand_in: np.ndarray) -> None:
    """Shares out an element's target words among its children, so that no two of them overlap."""
    if not parent.children:
        return
    is_free = np.zeros(len(alignment.target), bool)
    is_free[parent.target.start : parent.target.stop] = True
    # The smaller go first, since a larger element would swallow a word that has moved into it.
    for child in sorted(parent.children, key=lambda child: len(child.source)):
        if child.source == parent.source and is_free.sum() == len(parent.target):
            child.target = parent.target
        elif child.source:
            is_foreign = is_stand_in & ~alignment.is_linked_to(child.source)
            child.target = alignment.translation_of(child.source, is_free & ~is_foreign)
        if child.source:
            is_free[child.target.start : child.target.stop] = False

    # Maps each place between two words of a child to the end of that child.
    ends = {place: child.target.stop for child in parent.children for place in child.target[1:]}
    for child in parent.children:
        if not (child.source and child.target):
            place = _place_of_lone(child, parent, alignment)
            place = ends.get(place, place)
            child.target = range(place, place)


def _place_of_lone(child: _Element, parent: _Element, alignment: Alignment) -> int:
    """Returns how many target words come before an element that encloses none.

    An emoji or a closing tag follows the translation of the word before it. Anything else comes
    before the translation of the word after it.
    """
    following = child.source.start
    if following <= parent.source.start:
        return parent.target.start
    if following >= parent.source.stop:
        return parent.target.stop
    if child.tags[0].kind is SpanKind.EMOJI or child.tags[0].is_closing_tag:
        place = alignment.translation_of(range(following - 1, following)).stop
    else:
        place = alignment.translation_of(range(following, following + 1)).start
    return min(max(place, parent.target.start), parent.target.stop)
