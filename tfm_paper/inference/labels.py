"""Keeps a model that was trained on sentences from adding a full stop to a label such as `Save`."""

import regex

from tfm_paper.text.languages import UNSPACED_SCRIPTS

_MOST_WORDS = 10  # A longer text is probably a sentence whose writer left the full stop out.
# Thai has no full stop, and Chinese often leaves it out, so there its absence says nothing.
_LABEL_END = regex.compile(rf"(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\p{{N}}]\)?$")
# Not the last of several, as in `…`, `U.S.` or `z. B.`
_FULL_STOP = regex.compile(r"(?<!\.|\. ?\p{L}) ?[.。]$")


def without_added_full_stop(translation: str, source: str) -> str:
    """Removes a translation's final full stop, if its source is short and has no final mark."""
    is_label = _LABEL_END.search(source[-2:]) and source.count(" ") < _MOST_WORDS
    return (_FULL_STOP.sub("", translation) or translation) if is_label else translation
