"""Translates with CTranslate2, with the TensorFlow engine's length limits, bans and scoring."""

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tfm_paper.config import Config
from tfm_paper.data.batching import batches_by_length
from tfm_paper.inference import chunks, engines
from tfm_paper.inference.aligner import Aligner
from tfm_paper.inference.alignment import Align, align_by_position
from tfm_paper.inference.engines import Budget, Hypothesis, Ids
from tfm_paper.inference.length_penalty import length_penalty
from tfm_paper.inference.repetition import Allowance, Repetition
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.text.case import Recaser, in_capitals
from tfm_paper.text.characters import one_line
from tfm_paper.text.languages import joiner
from tfm_paper.text.tokenizer import Tokenizer

Pieces = list[str]  # A source's pieces, without EOS, which CTranslate2 adds.

# CTranslate2 stops once beam size x patience hypotheses have ended, even if the best one is
# still unfinished. With 1 it loses up to 0.25 BLEU against our own search.
_PATIENCE = 1.25


class _Translation(NamedTuple):
    ids: list[int]  # With EOS.
    log_probability: float


class CTranslate2Engine:
    """Translates sentences with CTranslate2: tokenizes them, runs beam search and detokenizes.

    Args:
        rule: The one that the model was converted with, which decides whose attention it returns.
            If it is not known, words are aligned by their positions.
        searches: The number of parts into which a batch is split, to be translated in parallel.
    """

    def __init__(
        self,
        translator: Any,
        tokenizer: Tokenizer,
        config: Config,
        budget: Budget,
        rule: AlignmentRule | None,
        searches: int = 1,
    ) -> None:
        self.translator = translator
        self.tokenizer = tokenizer
        self._config = config
        self._budget = budget
        self._searches = searches
        self._recase = Recaser(tokenizer)
        self._repetition = Repetition(tokenizer)
        self.align: Align = align_by_position
        if rule:
            attend = functools.partial(self._attend, rule)
            self.align = Aligner(attend, tokenizer, config.max_length, config.recase)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self._config.beam_size)
        valid_texts = (text.encode(errors="replace").decode() for text in texts)
        lines = [one_line(self.tokenizer.normalize(text)) for text in valid_texts]
        chunks_of_lines = [self._encode(line) for line in lines]
        found = iter(self._translate(list(itertools.chain(*chunks_of_lines)), n_best))
        return [
            self._join(line, [next(found) for _ in line_chunks], n_best)
            for line, line_chunks in zip(lines, chunks_of_lines, strict=True)
        ]

    def log_probabilities(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        results = self.translator.score_batch(
            [self.tokenizer.to_pieces(ids[:-1]) for ids in sources],
            [self.tokenizer.to_pieces(ids[:-1]) for ids in targets],
            max_batch_size=engines.SCORED_TOKENS,
            batch_type="tokens",
            max_input_length=0,
        )
        return [sum(result.log_probs) for result in results]

    def _attend(
        self, rule: AlignmentRule, sources: Sequence[Ids], targets: Sequence[Ids]
    ) -> list[np.ndarray]:
        """Returns the cross-attention `[target pieces, source pieces]` of given translations.

        CTranslate2's scoring returns none, so this is a greedy search that is forced to write them.
        """
        pending: dict[int, Any] = {}
        lengths = [max(len(target), self._budget.shortest) for target in targets]
        for rows in batches_by_length(lengths, self._budget.pieces):
            results = self.translator.translate_batch(
                [self.tokenizer.to_pieces(sources[row][:-1]) for row in rows],
                target_prefix=[self.tokenizer.to_pieces(targets[row]) for row in rows],
                asynchronous=True,
                max_batch_size=math.ceil(len(rows) / self._searches),
                beam_size=1,
                max_decoding_length=max(len(targets[row]) for row in rows),
                max_input_length=0,
                return_end_token=True,
                return_attention=True,
            )
            pending |= zip(rows, results, strict=True)
        # The search may take a step more than it was forced to.
        by_step = (pending[row].result().attention[0][: len(t)] for row, t in enumerate(targets))
        return [rule.rows_by_piece(np.array(weights, np.float32)) for weights in by_step]

    def _encode(self, line: str) -> list[Pieces]:
        """Tokenizes a line, and returns it as a list of token sequences that each fit the model.

        There are several only if the line is longer than `max_length`. If the line starts with a
        language tag such as `>>fra<<`, so does each sequence. For T5, each starts with its prefix.
        """
        if self._config.recase:
            line = self._recase(line)
        pieces = self.tokenizer.to_pieces(self.tokenizer.encode_bare(line))
        tag = [pieces.pop(0)] if self.tokenizer.split_tag(line)[0] else []
        prefix = self.tokenizer.to_pieces(self.tokenizer.prefix)
        parts = chunks.cut(pieces, self._config.max_length - len(prefix))
        return [prefix + tag + part for part in parts]

    def _join(self, line: str, found: list[list[Hypothesis]], n_best: int) -> list[Hypothesis]:
        """Joins the translations of the parts into which a long line was cut.

        The line's k-th best translation is made of the k-th best translation of each part.
        """
        between = joiner(self._config.target_lang) if len(found) > 1 else ""
        capitals = self._config.recase and self._recase.is_shouted(line)
        hypotheses = []
        for k in range(n_best):
            text = one_line(between.join(chunk[k].text for chunk in found))
            text = in_capitals(text) if capitals else text
            # A model can write nothing but spaces. The source is then more use than an empty line.
            hypotheses.append(Hypothesis(text or line, sum((c[k].score for c in found), 0.0)))
        return hypotheses

    def _translate(self, sources: list[Pieces], n_best: int) -> list[list[Hypothesis]]:
        """Returns the `n_best` translations of each tokenized source sentence.

        If a translation is empty, too long or repetitive, or holds a special token such as padding,
        beam search runs again for that sentence with such output forbidden.
        """
        # The first search has no bans. CTranslate2 would give a banned piece's probability to the
        # others, which would make every score a little too high.
        found = self._search(sources)

        def search_again(rows: list[int], allowance: Allowance | None = None) -> None:
            results = self._search_with_bans([sources[row] for row in rows], allowance)
            for row, translations in zip(rows, results, strict=True):
                found[row] = translations

        rows = range(len(sources))
        if malformed := [
            row for row in rows if not self._are_well_formed(found[row], sources[row])
        ]:
            search_again(malformed)

        repetitive = collections.defaultdict[Allowance, list[int]](list)
        for row in rows if self._config.stop_loops else ():
            source_ids = self.tokenizer.to_ids(sources[row])
            if self._repetition.is_repetitive(source_ids, found[row][0].ids):
                repetitive[self._repetition.allowance(source_ids)].append(row)
        for allowance, repetitive_rows in repetitive.items():
            search_again(repetitive_rows, allowance)

        return [self._decode(translations, n_best) for translations in found]

    def _decode(self, translations: list[_Translation], n_best: int) -> list[Hypothesis]:
        """Converts a sentence's first `n_best` translations from token ids to texts with scores.

        If there are fewer than `n_best` translations, the last is repeated to fill the list.
        """
        best = translations[:n_best]
        hypotheses = [Hypothesis(self.tokenizer.decode(t.ids), self._score(t)) for t in best]
        return hypotheses + hypotheses[-1:] * (n_best - len(hypotheses))

    def _search_with_bans(
        self, sources: list[Pieces], allowance: Allowance | None = None
    ) -> list[list[_Translation]]:
        """Runs a beam search that forbids empty or overlong translations, and special tokens.

        Returns each source sentence's translations, best first.

        Args:
            allowance: If given, limits on repeated tokens and n-grams that the search also obeys.
        """
        sentinels = range(self.tokenizer.writable, len(self.tokenizer))
        banned = [[id_] for id_ in (*Tokenizer.NEVER_WRITTEN, *sentinels)]
        if allowance:
            banned += self._repetition.banned_sequences(allowance)
        pieces = self.tokenizer.pieces
        search = functools.partial(
            self._search,
            min_decoding_length=1,
            suppress_sequences=[[pieces[id_] for id_ in sequence] for sequence in banned],
            no_repeat_ngram_size=allowance.banned_ngram if allowance else 0,
        )
        found = search(sources)
        for row, source in enumerate(sources):
            if max(len(t.ids) for t in found[row]) > self._most_pieces(source):
                (found[row],) = search([source])  # A batch has only one length limit.
        return self._rescore(sources, found)

    def _rescore(
        self, sources: list[Pieces], found: list[list[_Translation]]
    ) -> list[list[_Translation]]:
        """Recomputes the log-probabilities of translations from a search that banned some tokens.

        CTranslate2 shares a banned token's probability among the other tokens, so the scores of
        such a search are too high. EOS is first added to any translation that was cut off. Each
        source's translations are returned best first.
        """
        source_ids, target_ids = [], []
        for source, translations in zip(sources, found, strict=True):
            for ids, _ in translations:
                source_ids.append([*self.tokenizer.to_ids(source), Tokenizer.EOS])
                target_ids.append(ids if ids[-1] == Tokenizer.EOS else [*ids, Tokenizer.EOS])
        rescored = map(_Translation, target_ids, self.log_probabilities(source_ids, target_ids))
        return [self._best_first(next(rescored) for _ in translations) for translations in found]

    def _search(self, sources: list[Pieces], **bans: Any) -> list[list[_Translation]]:
        """Runs CTranslate2's beam search on batches of sources of similar length."""
        lengths = [max(len(source) + 1, self._budget.shortest) for source in sources]
        pending: dict[int, Any] = {}
        for rows in batches_by_length(lengths, self._budget.pieces):
            batch = [sources[row] for row in rows]
            results = self.translator.translate_batch(
                batch,
                asynchronous=True,  # A core that has finished goes on to the next batch.
                max_batch_size=math.ceil(len(batch) / self._searches),
                beam_size=self._config.beam_size,
                num_hypotheses=self._config.beam_size,
                patience=_PATIENCE,
                length_penalty=self._config.alpha,
                max_decoding_length=max(map(self._most_pieces, batch)),
                max_input_length=0,
                return_end_token=True,
                return_scores=True,
                **{"min_decoding_length": 0} | bans,
            )
            pending |= zip(rows, results, strict=True)
        return [self._translations_in(pending[row].result()) for row in range(len(sources))]

    def _translations_in(self, result: Any) -> list[_Translation]:
        """Returns the hypotheses of a `ctranslate2.TranslationResult`, best first."""
        # Its scores are log-probabilities divided by its own length penalty, length^α.
        return self._best_first(
            _Translation(self.tokenizer.to_ids(pieces), score * len(pieces) ** self._config.alpha)
            for pieces, score in zip(result.hypotheses, result.scores, strict=True)
        )

    def _best_first(self, translations: Iterable[_Translation]) -> list[_Translation]:
        """Sorts translations by their scores, with the paper's length penalty."""
        return sorted(translations, key=self._score, reverse=True)

    def _score(self, translation: _Translation) -> float:
        penalty = length_penalty(len(translation.ids), self._config.alpha)
        return translation.log_probability / penalty

    def _most_pieces(self, source: Pieces) -> int:
        """Returns the most tokens that a translation of this source may have, not counting EOS."""
        return self.tokenizer.longest_translation(len(source))

    def _are_well_formed(self, translations: list[_Translation], source: Pieces) -> bool:
        """Whether every translation is non-empty, keeps to the length limit, and ends in EOS.

        A translation with any other special token, such as padding, also makes the result False.
        The exception is a UNK whose letter can be filled in, unless the search is to be plain.
        """
        source_ids = self.tokenizer.to_ids(source)
        for ids, _ in translations:
            *text, last = ids
            if last != Tokenizer.EOS or not 0 < len(text) <= self._most_pieces(source):
                return False
            if self._config.stop_loops and self.tokenizer.is_readable(text, source_ids):
                text = [id_ for id_ in text if id_ != Tokenizer.UNK]
            if min(text, default=0) <= Tokenizer.EOS or max(text) >= self.tokenizer.writable:
                return False
        return True
