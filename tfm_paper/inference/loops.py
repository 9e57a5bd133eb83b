"""What a loop is: pieces that stand several times in a row, as none do in the source.

Only a sentence whose best translation has one is searched again, under a ban, so no other changes.
`graph_loops.py` does this inside a graph.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tfm_paper.text.tokenizer import Tokenizer

LONGEST_UNIT = 32  # Pieces that are repeated as one.
LONG_UNIT = 4  # A shorter one may stand twice, as in "that that" and "die die".
FREE_TIMES = 7  # More for digits and punctuation, as where "a billion" becomes "1000000000".
BANNED_RUN = 3  # Where the source repeats nothing, so many pieces may not come again.

_TWICE = re.compile(rf"(.{{1,{LONGEST_UNIT}}})\1", re.DOTALL)


class Repeat(NamedTuple):
    start: int
    unit: int  # Its length.
    times: int
    has_letters: bool


class Loops:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self.has_letters = [any(map(str.isalpha, piece)) for piece in tokenizer.pieces]

    def allowed(self, source: Sequence[int]) -> tuple[int, int]:
        """Returns how many times a unit may stand in a row: one without letters, and one with."""
        found = [Repeat(0, 1, 1, True), *self._repeats(source)]
        with_letters = [r for r in found if r.has_letters]
        return max(r.times for r in found) + FREE_TIMES, max(r.times for r in with_letters)

    def first(self, source: Sequence[int], target: Sequence[int]) -> Repeat | None:
        """Returns a loop of the shortest unit. A translation may repeat once more than allowed."""
        for repeat in self._repeats(target):
            allowed = self.allowed(source)[repeat.has_letters]
            if repeat.times > allowed + (allowed > 1 or repeat.unit < LONG_UNIT):
                return repeat
        return None

    def cut_out(self, source: Sequence[int], target: list[int]) -> list[int]:
        while loop := self.first(source, target):
            kept = self.allowed(source)[loop.has_letters]
            end_of_kept, end = (loop.start + times * loop.unit for times in (kept, loop.times))
            target = target[:end_of_kept] + target[end:]
        return target

    def _repeats(self, ids: Sequence[int]) -> Iterator[Repeat]:
        if not _TWICE.search("".join(map(chr, ids))):  # As in nearly every sentence.
            return
        for unit in range(1, LONGEST_UNIT + 1):
            start = 0
            for same, run in itertools.groupby(map(int.__eq__, ids, ids[unit:])):
                length = len([*run])
                if same and length >= unit:
                    letters = any(self.has_letters[i] for i in ids[start : start + unit])
                    yield Repeat(start, unit, 1 + length // unit, letters)
                start += length
