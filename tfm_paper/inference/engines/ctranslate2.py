"""Translates with CTranslate2, by the same rules as the TensorFlow engine."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from tfm_paper.config import Config
from tfm_paper.config.settings import EXTRA_LENGTH
from tfm_paper.data.batching import batches_by_length
from tfm_paper.inference import chunks, engines
from tfm_paper.inference.engines import Budget, Hypothesis, Ids
from tfm_paper.inference.length_penalty import length_penalty
from tfm_paper.inference.repetition import Repetition
from tfm_paper.text.case import Recaser, in_capitals, is_in_capitals
from tfm_paper.text.characters import one_line
from tfm_paper.text.languages import joiner
from tfm_paper.text.tokenizer import Tokenizer

Pieces = list[str]  # A source's pieces, without EOS, which CTranslate2 adds.


class _Translation(NamedTuple):
    ids: list[int]  # With EOS.
    log_probability: float


class CTranslate2Engine:
    """Tokenizes sentences, searches with a `ctranslate2.Translator`, and returns their texts.

    Args:
        searches: The number of parts into which a batch is split, to be searched in parallel.
    """

    def __init__(
        self,
        translator: Any,
        tokenizer: Tokenizer,
        config: Config,
        budget: Budget,
        searches: int = 1,
    ) -> None:
        self.translator = translator
        self.tokenizer = tokenizer
        self._config = config
        self._budget = budget
        self._searches = searches
        self._recase = Recaser(tokenizer)
        self._repetition = Repetition(tokenizer)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self._config.beam_size)
        valid_texts = (text.encode(errors="replace").decode() for text in texts)
        lines = [one_line(self.tokenizer.normalize(text)) for text in valid_texts]
        chunks_of_lines = [self._encode(line) for line in lines]
        found = iter(self._search_in_batches(list(itertools.chain(*chunks_of_lines)), n_best))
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

    def _encode(self, line: str) -> list[Pieces]:
        """Splits a line into chunks of pieces, usually one. Each starts with any language tag."""
        if self._config.recase:
            line = self._recase(line)
        pieces = self.tokenizer.to_pieces(self.tokenizer.encode(line)[:-1])
        tag = [pieces.pop(0)] if self.tokenizer.split_tag(line)[0] else []
        return [tag + chunk for chunk in chunks.cut(pieces, self._config.max_length)]

    def _join(self, line: str, found: list[list[Hypothesis]], n_best: int) -> list[Hypothesis]:
        """Makes a line's k-th best translation from the k-th best of each of its chunks."""
        between = joiner(self._config.target_lang) if len(found) > 1 else ""
        capitals = self._config.recase and is_in_capitals(line)
        hypotheses = []
        for k in range(n_best):
            text = one_line(between.join(chunk[k].text for chunk in found))
            text = in_capitals(text) if capitals else text
            # A model can write nothing but spaces. The source is then more use than an empty line.
            hypotheses.append(Hypothesis(text or line, sum((c[k].score for c in found), 0.0)))
        return hypotheses

    def _search_in_batches(self, sources: list[Pieces], n_best: int) -> list[list[Hypothesis]]:
        """Translates sources of similar length together, and returns the results in their order."""
        lengths = [max(len(source) + 1, self._budget.shortest) for source in sources]
        found: dict[int, list[Hypothesis]] = {}
        for rows in batches_by_length(lengths, self._budget.pieces):
            batch = [sources[row] for row in rows]
            for row, translations in zip(rows, self._search(batch), strict=True):
                best = self._corrected(sources[row], translations)[:n_best]
                best += best[-1:] * (n_best - len(best))
                found[row] = [
                    Hypothesis(self.tokenizer.decode(t.ids), self._score(t)) for t in best
                ]
        return [found[row] for row in range(len(sources))]

    def _corrected(self, source: Pieces, translations: list[_Translation]) -> list[_Translation]:
        """Searches a source again, with bans, if its first translations break one of our rules.

        The first search has no bans, because CTranslate2 gives a banned piece's probability to the
        others, which would make every score a little too high.
        """
        if not all(_is_well_formed(t.ids, _most_pieces(source)) for t in translations):
            translations = self._search_with_bans(source)
        source_ids = self.tokenizer.to_ids(source)
        repetition = self._repetition
        if self._config.stop_loops and repetition.is_repetitive(source_ids, translations[0].ids):
            allowance = repetition.allowance(source_ids)
            sequences = repetition.banned_sequences(allowance)
            translations = self._search_with_bans(source, sequences, allowance.banned_ngram)
        return translations

    def _search_with_bans(
        self, source: Pieces, sequences: Sequence[Ids] = (), ngram_size: int = 0
    ) -> list[_Translation]:
        """Searches one source so that every translation is well formed, and then scores them."""
        banned = [*([id_] for id_ in Tokenizer.NEVER_WRITTEN), *sequences]
        pieces = self.tokenizer.pieces
        (found,) = self._search(
            [source],
            min_decoding_length=1,
            suppress_sequences=[[pieces[id_] for id_ in sequence] for sequence in banned],
            no_repeat_ngram_size=ngram_size,
        )
        # A translation that was cut off at the length limit has no EOS yet.
        targets = [[*(i for i in t.ids if i != Tokenizer.EOS), Tokenizer.EOS] for t in found]
        sources = [[*self.tokenizer.to_ids(source), Tokenizer.EOS]] * len(targets)
        translations = map(_Translation, targets, self.log_probabilities(sources, targets))
        return sorted(translations, key=self._score, reverse=True)

    def _search(self, sources: list[Pieces], **bans: Any) -> list[list[_Translation]]:
        """Runs CTranslate2's beam search, and ranks its results by the paper's length penalty."""
        alpha = self._config.alpha
        results = self.translator.translate_batch(
            sources,
            max_batch_size=math.ceil(len(sources) / self._searches),
            beam_size=self._config.beam_size,
            num_hypotheses=self._config.beam_size,
            length_penalty=alpha,
            max_decoding_length=max(map(_most_pieces, sources)),
            max_input_length=0,
            return_end_token=True,
            return_scores=True,
            **{"min_decoding_length": 0} | bans,
        )
        ranked = []
        for result in results:
            # Its scores are log-probabilities divided by its own length penalty, length^α.
            translations = [
                _Translation(self.tokenizer.to_ids(pieces), score * len(pieces) ** alpha)
                for pieces, score in zip(result.hypotheses, result.scores, strict=True)
            ]
            ranked.append(sorted(translations, key=self._score, reverse=True))
        return ranked

    def _score(self, translation: _Translation) -> float:
        penalty = length_penalty(len(translation.ids), self._config.alpha)
        return translation.log_probability / penalty


def _most_pieces(source: Pieces) -> int:
    """Returns the length limit of a source's translation, not counting EOS."""
    return len(source) + EXTRA_LENGTH


def _is_well_formed(ids: list[int], most_pieces: int) -> bool:
    """Whether a translation is some text within the length limit, followed by EOS."""
    text = ids[:-1]
    return 0 < len(text) <= most_pieces and min(text) > Tokenizer.EOS and ids[-1] == Tokenizer.EOS
