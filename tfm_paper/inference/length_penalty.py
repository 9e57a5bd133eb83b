"""The length penalty (section 6.1), by which every engine ranks its hypotheses."""

from typing import Any


def length_penalty(length: Any, alpha: float) -> Any:
    """Returns the number by which a translation's log-probability is divided to give its score.

    `length` counts EOS, and may be a tensor.
    """
    return ((5 + length) / 6) ** alpha
