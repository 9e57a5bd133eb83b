"""Which words of a pair translate each other, judged by how often they meet in the corpus."""

import numpy as np
import regex

from tfm_paper.data.shards import Shard
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.tokenizer import Tokenizer

_MOST_MEETINGS = 3_000_000  # Of two words in a pair. They are all held at once.
_LEAST_MEETINGS = 5
_LEAST_DICE = 0.25


class Lexicon:
    """Knows only the words that are one piece. They are frequent, so their counts are sound."""

    def __init__(self, shard: Shard, tokenizer: Tokenizer) -> None:
        def pieces_like(pattern: str) -> np.ndarray:
            return np.array([*map(bool, map(regex.compile(pattern).match, tokenizer.pieces))])

        opens = pieces_like(rf"(▁\p{{L}}|{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}]*$")
        goes_on = pieces_like(rf"(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\d_'’-]|<0x")
        self._sides = []  # The ids, with 0 for all but words, and where each sentence starts.
        for ids, lengths in (shard[:2], shard[2:]):
            is_word = opens[ids] & ~goes_on[np.roll(ids, -1)]
            self._sides.append((ids * is_word, np.append(0, np.cumsum(lengths))))
        self._translations = self._learn(len(shard.source_lengths), len(tokenizer))
        self.words = [tokenizer.decode([i]) for pair in self._translations.items() for i in pair]

    def links(self, row: int) -> list[tuple[int, int]]:
        """Returns the places, in a pair's source and target, of words that translate each other."""
        source, target = self._words(row)
        return [
            (place, target.index(translation))
            for place, word in enumerate(source)
            if (translation := self._translations.get(word))
            and source.count(word) == target.count(translation) == 1
        ]

    def _words(self, row: int) -> list[list[int]]:
        return [ids[starts[row] : starts[row + 1]].tolist() for ids, starts in self._sides]

    def _learn(self, pairs: int, size: int) -> dict[int, int]:
        """Links two words if each is the other's best by Dice's coefficient."""
        seen: tuple[list[int], list[int]] = [], []
        meetings: list[int] = []
        for row in np.random.RandomState(0).permutation(pairs).tolist():
            source, target = (set(side) - {0} for side in self._words(row))
            seen[0].extend(source)
            seen[1].extend(target)
            meetings += [s * size + t for s in source for t in target]
            if len(meetings) > _MOST_MEETINGS:
                break
        both, counts = np.unique(np.array(meetings, np.int64), return_counts=True)
        sources, targets = np.divmod(both, size)
        alone = [np.bincount(np.array(side, np.int64), minlength=size) for side in seen]
        dice = 2 * counts / (alone[0][sources] + alone[1][targets])
        sound = np.flatnonzero((counts >= _LEAST_MEETINGS) & (dice >= _LEAST_DICE))
        rising = sound[np.argsort(dice[sound], kind="stable")]
        candidates = list(zip(sources[rising].tolist(), targets[rising].tolist(), strict=True))
        best_source = {t: s for s, t in candidates}
        return {s: t for s, t in dict(candidates).items() if best_source[t] == s}
