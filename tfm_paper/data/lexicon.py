"""Learns which words translate each other, from how often they occur in the same sentence pair."""

import numpy as np
import regex

from tfm_paper.data.shards import Shard
from tfm_paper.text.languages import UNSPACED_SCRIPTS
from tfm_paper.text.tokenizer import Tokenizer

_MAX_COOCCURRENCES = 3_000_000  # No more are counted, since all are held in memory.
_MIN_COUNT = 5
_MIN_DICE = 0.25


class Lexicon:
    """A bilingual dictionary that is learnt from the token ids of some training sentence pairs.

    It has only words that are a single subword token. Those are frequent enough to count reliably.
    """

    def __init__(self, shard: Shard, tokenizer: Tokenizer) -> None:
        def pieces_like(pattern: str) -> np.ndarray:
            compiled = regex.compile(pattern)
            return np.array([bool(compiled.match(piece)) for piece in tokenizer.pieces])

        starts_a_word = pieces_like(rf"(▁\p{{L}}|{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}]*$")
        continues_a_word = pieces_like(rf"(?!{UNSPACED_SCRIPTS})[\p{{L}}\p{{M}}\d_'’-]|<0x")
        # For each side: its ids, with 0 for all but whole words, and its sentence offsets.
        self._sides = []
        for ids, lengths in (shard[:2], shard[2:]):
            is_word = starts_a_word[ids] & ~continues_a_word[np.roll(ids, -1)]
            self._sides.append((ids * is_word, np.append(0, np.cumsum(lengths))))
        self._translations = self._learn(len(shard.source_lengths), len(tokenizer))
        self.words = [tokenizer.decode([i]) for pair in self._translations.items() for i in pair]

    def links(self, row: int) -> list[tuple[int, int]]:
        """Returns the words that translate each other in the sentence pair with the index `row`.

        Each item is a word's token position in the source, and its translation's in the target.
        """
        source, target = self._words(row)
        links = []
        for position, word in enumerate(source):
            translation = self._translations.get(word)
            if translation and source.count(word) == target.count(translation) == 1:
                links.append((position, target.index(translation)))
        return links

    def _words(self, row: int) -> list[list[int]]:
        return [ids[starts[row] : starts[row + 1]].tolist() for ids, starts in self._sides]

    def _learn(self, pairs: int, size: int) -> dict[int, int]:
        """Returns a dictionary from the token id of a source word to the id of its translation.

        Two words are scored by how often they share a sentence pair, relative to how often each
        occurs (Dice's coefficient). They are kept if each is the other's best match.
        """
        seen: tuple[list[int], list[int]] = [], []
        cooccurrences: list[int] = []
        for row in np.random.RandomState(0).permutation(pairs).tolist():
            source, target = (set(side) - {0} for side in self._words(row))
            seen[0].extend(source)
            seen[1].extend(target)
            cooccurrences += [s * size + t for s in source for t in target]
            if len(cooccurrences) > _MAX_COOCCURRENCES:
                break
        both, counts = np.unique(np.array(cooccurrences, np.int64), return_counts=True)
        sources, targets = np.divmod(both, size)
        frequencies = [np.bincount(np.array(side, np.int64), minlength=size) for side in seen]
        dice = 2 * counts / (frequencies[0][sources] + frequencies[1][targets])
        reliable = np.flatnonzero((counts >= _MIN_COUNT) & (dice >= _MIN_DICE))
        ascending = reliable[np.argsort(dice[reliable], kind="stable")]
        candidates = list(
            zip(sources[ascending].tolist(), targets[ascending].tolist(), strict=True)
        )
        # A later candidate has a higher score, and so replaces an earlier one in these dicts.
        best_target = dict(candidates)
        best_source = {t: s for s, t in candidates}
        return {s: t for s, t in best_target.items() if best_source[t] == s}
