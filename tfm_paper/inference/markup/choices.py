"""Translates the branches of an ICU message's choice, and leaves its keywords as they are.

In `{n, plural, one {a dog} other {# dogs}}`, the branches are `a dog` and `# dogs`. The sentence
round the choice sees it as one placeholder.
"""

from collections.abc import Iterable

import regex

from tfm_paper.text.span_patterns import CHOICE_BRANCH
from tfm_paper.text.spans import between, change_outside_spans, find_spans, interleave

_BRANCH = regex.compile(CHOICE_BRANCH)
_COUNT = "{#}"  # A branch's `#` stands for the count. In this form it is a placeholder.
_QUOTING = regex.compile("'(?=[{}#])")


def branches_of(choice: str) -> list[str]:
    """Returns the text of each of a choice's branches, ready to be translated as a sentence."""
    return [_as_sentence(branch) for branch in _BRANCH.findall(choice[1:-1])]


def with_branches(choice: str, translations: Iterable[str]) -> str:
    """Returns a choice in which each branch is replaced with its translation, given in order."""
    remaining = iter(translations)

    def translated(branch: regex.Match[str]) -> str:
        content = branch[0][1:-1]
        translation = without_new_quoting(_as_branch(next(remaining)) + "}", content + "}")[:-1]
        return "{" + content.replace(content.strip(), translation, 1) + "}"

    return "{" + _BRANCH.sub(translated, choice[1:-1]) + "}"


def without_new_quoting(translation: str, source: str) -> str:
    """Curls an apostrophe before a brace, as in French `d'{n}`, which ICU would read as a quote."""
    return translation if _QUOTING.search(source) else _QUOTING.sub("’", translation)


def _as_sentence(branch: str) -> str:
    return change_outside_spans(branch[1:-1].strip(), lambda part: part.replace("#", _COUNT))


def _as_branch(translation: str) -> str:
    """Undoes `_as_sentence`, and removes any stray brace, which would end the branch."""
    spans = find_spans(translation)
    stretches = [regex.sub("[{}]", "", stretch) for stretch in between(translation, spans)]
    return interleave(stretches, ("#" if span.text == _COUNT else span.text for span in spans))
