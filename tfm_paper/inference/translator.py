"""`Translator`, the Python API for translating with a trained run."""

import itertools
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from tfm_paper.config import Config
from tfm_paper.data import demo
from tfm_paper.documents.document import Document
from tfm_paper.errors import UserError
from tfm_paper.inference.alignment import Align, align_by_position
from tfm_paper.inference.engines import (
    Engine,
    Hypothesis,
    ScoringEngine,
    check_n_best,
)
from tfm_paper.inference.glossary import Glossary, Terms
from tfm_paper.inference.lines import Line
from tfm_paper.inference.loading import load_engine
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.protection import ProtectedEngine
from tfm_paper.inference.review import Reviewer
from tfm_paper.inference.sample_counter import SampleCounter
from tfm_paper.inference.word_links import (
    AlignedHypothesis,
    LineResult,
    Link,
    TranslatedLine,
    word_links,
)
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.text.characters import SURROGATES, one_line, truncate
from tfm_paper.text.languages import joiner
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Folder = str | os.PathLike[str]

_HUGE_LINE = 2_000  # Pieces. No paragraph is as long: the text has probably lost its line ends.
_CHARACTERS_BETWEEN_REPORTS = 150_000


class PairScore(NamedTuple):
    """How likely the model finds a given translation, and the translation's length."""

    log_probability: float  # Of the target, given the source. It has no length penalty.
    pieces: int  # The target's, with EOS.


class Translator:
    """Translates lines of any length, and documents, with a trained run.

    Example:
        >>> translator = tfm_paper.Translator.load("runs/demo")
        >>> translator.translate(["我爱你。"])
        ['I love you.']
    """

    def __init__(
        self,
        engine: ScoringEngine,
        tokenizer: Tokenizer,
        config: Config,
        protect: bool = True,
        sample_counter: SampleCounter | None = None,
    ) -> None:
        self.config = config
        self._languages = config.source_lang, config.target_lang
        self._engine = engine
        self._align: Align = getattr(engine, "align", align_by_position)
        self._tokenizer = tokenizer
        self._protect = protect
        self._sample_counter = sample_counter  # Only with an engine that samples.
        self._warned_of_tags = False

    @classmethod
    def load(
        cls,
        model_dir: Folder | Sequence[Folder],
        *,
        engine: str = "auto",
        beam_size: int | None = None,
        alpha: float | None = None,
        batch_size: int | None = None,
        protect: bool = True,
        stop_loops: bool | None = None,
        recase: bool | None = None,
        top_k: int | None = None,
        temperature: float = 1.0,
        seed: int = 1,
    ) -> Self:
        """Loads a trained run. Several runs that share a vocabulary are loaded as an ensemble.

        Args:
            engine: "ctranslate2", "tensorflow" or "auto". "auto" takes CTranslate2, unless there is
                a GPU or CTranslate2 cannot run this model with these options.
            beam_size: Hypotheses kept at each step. This, `alpha`, `stop_loops` and `recase`
                default to the first run's settings.
            alpha: The exponent of the length penalty.
            batch_size: Sentences translated together. The default depends on their length and on
                the device.
            protect: Keep placeholders, tags, links, emoji and the spaces at a line's edges.
            stop_loops: If a translation repeats itself, search again with repeated n-grams banned.
            recase: Give a line in capitals or Title Case its usual case before the model sees it.
            top_k: Sample each token from the `top_k` likeliest, in place of beam search.
            temperature: Above 1 the samples vary more, and below 1 less.
            seed: The same seed gives the same samples.
        """
        sampling = Sampling(top_k=top_k, temperature=temperature, seed=seed)
        if batch_size is not None and batch_size < 1:
            raise UserError(f"--batch_size={batch_size} must be at least 1.")
        folders = [model_dir] if isinstance(model_dir, str | os.PathLike) else model_dir
        runs = [
            TrainedRun.open(
                folder,
                needs_weights=engine != "ctranslate2",  # A deployed run may have only its export.
                beam_size=beam_size,
                alpha=alpha,
                stop_loops=stop_loops,
                recase=recase,
            )
            for folder in folders or [""]
        ]
        loaded = load_engine(runs, engine, batch_size, sampling)
        return cls(loaded.engine, loaded.tokenizer, loaded.config, protect, loaded.sample_counter)

    def translate(
        self, texts: Iterable[str], split_sentences: bool = True, *, glossary: Terms | None = None
    ) -> list[str]:
        """Returns the best translation of each text. It is empty only if the text is blank.

        Args:
            split_sentences: Translate each sentence of a text separately.
            glossary: Maps source words or phrases to the translations that they must get. A word or
                phrase that is mapped to None stays untranslated.
        """
        return [best.text for (best,) in self.n_best(texts, 1, split_sentences, glossary=glossary)]

    def n_best(
        self,
        texts: Iterable[str],
        n: int | None = None,
        split_sentences: bool = True,
        *,
        glossary: Terms | None = None,
        first_line: int = 1,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[list[Hypothesis]]:
        """Returns `n` translations of each text with their scores, best first.

        Args:
            n: The number of translations, which is the beam size by default. Only sampling can
                give more than that.
            split_sentences: Translate each sentence of a text separately. The text's score is then
                the sum of its sentences' scores.
            first_line: The line number that warnings give to the first text.
            progress: Called now and then with two numbers: the sentences translated so far, and the
                sentences in all.
        """
        numbers = itertools.count(first_line)
        lines = self.results(texts, n, split_sentences, glossary, numbers, progress)
        return [line.translations for line in lines]

    def aligned(
        self,
        texts: Iterable[str],
        n: int = 1,
        split_sentences: bool = True,
        *,
        glossary: Terms | None = None,
        first_line: int = 1,
        progress: Callable[[int, int], None] | None = None,
    ) -> list[list[AlignedHypothesis]]:
        """Translates as `n_best` does, and gives each translation its word alignment too."""
        numbers = itertools.count(first_line)
        return self.with_links(self.results(texts, n, split_sentences, glossary, numbers, progress))

    def translate_document(self, text: str, format: str, *, glossary: Terms | None = None) -> str:
        """Translates a whole document, and returns it in the same format.

        Args:
            format: "html", "markdown", "po", "xliff", "json", "srt" or "vtt".
        """
        document = Document(text, format, self._languages)
        line_of = document.texts
        results = self.results(line_of, 1, True, glossary, line_of.values(), protect=True)
        return document.translated({line.source: line.translations[0].text for line in results})

    def review(
        self, sources: Iterable[str], targets: Iterable[str], *, glossary: Terms | None = None
    ) -> list[list[str]]:
        """Returns, for each source and its given translation, why a person should check it.

        The list is empty if nothing seems wrong. Texts are not split into sentences.
        """
        return self.reviewer(glossary, align=True)(self._given_lines(sources, targets))

    def align(self, sources: Iterable[str], targets: Iterable[str]) -> list[list[Link]]:
        """Returns the word alignment of each source and its given translation.

        A link `(i, j)` says that the target's word j translates the source's word i. Words are
        split at white space, and counted from 0. Texts are not split into sentences.
        """
        return word_links(self._given_lines(sources, targets), self._align, self._tokenizer)

    def score(
        self, sources: Iterable[str], targets: Iterable[str], *, first_line: int = 1
    ) -> list[PairScore]:
        """Returns how likely the model finds each target, as the translation of its source.

        Each result holds the target's log-probability and its length in tokens. Texts are not split
        into sentences. If a source or a target is too long for the model, the log-probability is
        -inf and a warning is logged.
        """

        def encode(texts: Iterable[str], target: bool) -> list[list[int]]:
            lines = (one_line(self._tokenizer.normalize(text)) for text in texts)
            return self._tokenizer.encode_batch(lines, target)

        sources, targets = _checked_pairs(sources, targets)
        source_ids, target_ids = encode(sources, target=False), encode(targets, target=True)
        longest_source, longest_target = self.config.max_length, self.config.max_positions
        rows_that_fit = []
        for row, (source, target) in enumerate(zip(source_ids, target_ids, strict=True)):
            if len(source) <= longest_source and len(target) <= longest_target:
                rows_that_fit.append(row)
            else:
                log.warning(
                    "Line %d scores -inf: it has %d and %d pieces, and the model takes %d and %d.",
                    first_line + row,
                    len(source),
                    len(target),
                    longest_source,
                    longest_target,
                )
        log_probabilities = self._engine.log_probabilities(
            [source_ids[row] for row in rows_that_fit], [target_ids[row] for row in rows_that_fit]
        )
        found = dict(zip(rows_that_fit, log_probabilities, strict=True))
        return [
            PairScore(found.get(row, -math.inf), len(ids)) for row, ids in enumerate(target_ids)
        ]

    def results(
        self,
        texts: Iterable[str],
        n: int | None,
        split: bool,
        glossary: Terms | None,
        line_numbers: Iterable[int],
        progress: Callable[[int, int], None] | None = None,
        protect: bool = False,
    ) -> list[LineResult]:
        """Translates as `n_best` does, and also keeps the translations of each text's sentences.

        Args:
            line_numbers: What warnings call the texts.
            protect: Keep markup even if the translator was loaded with `protect=False`.
        """
        protect = protect or self._protect
        n = self.config.beam_size if n is None else n
        if n < 1 or not self._sample_counter:  # Sampling has no beam to limit it.
            check_n_best(n, self.config.beam_size)
        texts = _checked(texts)
        language = self.config.source_lang
        lines = [Line.split(t, self._tokenizer, language, split, protect) for t in texts]
        numbers = list(itertools.islice(line_numbers, len(lines)))
        for number, line in zip(numbers, lines, strict=True):
            self._warn_if_long(number, line.sentences)
            self._warn_if_untagged(number, line.sentences)
        if self.config.knows_only_the_demo:
            _warn_if_outside_the_demo(numbers, lines)

        untranslated: set[str] = set()
        engine = self._protected(protect, self._glossary(glossary), untranslated.add)
        found = iter(_search(engine, [s for line in lines for s in line.sentences], n, progress))
        results = []
        for number, text, line in zip(numbers, texts, lines, strict=True):
            by_sentence = [next(found) for _ in line.sentences]
            translations = line.join(by_sentence, joiner(self.config.target_lang), n)
            results.append(LineResult(text, line.sentences, by_sentence, translations))
            if untranslated.intersection(line.sentences):
                log.warning(
                    "Line %d has a sentence that stays untranslated: no translation kept its "
                    "markup working. If it has several placeholders such as %%s, number them.",
                    number,
                )
        return results

    def with_links(self, lines: Sequence[LineResult]) -> list[list[AlignedHypothesis]]:
        """Gives each translation in some `results` its word alignment."""
        pairs = [line.paired_with(found.text) for line in lines for found in line.translations]
        links = iter(word_links(pairs, self._align, self._tokenizer))
        return [[AlignedHypothesis(*h, next(links)) for h in line.translations] for line in lines]

    def reviewer(self, glossary: Terms | None, align: bool) -> Reviewer:
        """Returns a reviewer of this model's translations. `align` costs a pass of the model."""
        terms = self._glossary(glossary)
        return Reviewer(self._tokenizer, self._languages, terms, self._align if align else None)

    def _given_lines(self, sources: Iterable[str], targets: Iterable[str]) -> list[TranslatedLine]:
        def as_sentence(text: str) -> str:
            return one_line(self._tokenizer.normalize(text))

        return [
            TranslatedLine(source, target, [(as_sentence(source), as_sentence(target))])
            for source, target in zip(*_checked_pairs(sources, targets), strict=True)
        ]

    def _glossary(self, terms: Terms | None) -> Glossary | None:
        return Glossary(terms, self._tokenizer) if terms else None

    def _protected(
        self, protect: bool, terms: Glossary | None, on_untranslated: Callable[[str], None]
    ) -> Engine:
        def protected(engine: Engine) -> Engine:
            return ProtectedEngine(
                engine,
                self._tokenizer,
                self.config.beam_size,
                protect,
                terms,
                self._align,
                self._languages,
                on_untranslated,
            )

        if self._sample_counter:
            return self._sample_counter.engine(protected)
        return protected(self._engine)

    def _warn_if_untagged(self, number: int, sentences: list[str]) -> None:
        tags = self._tokenizer.tags
        if (
            len(tags) > 1
            and sentences
            and not (self._warned_of_tags or sentences[0].startswith(tags))
        ):
            self._warned_of_tags = True
            log.warning(
                "Line %d names no target language, so the model picks one. Start each line with "
                "one of: %s",
                number,
                truncate(" ".join(sorted(tags)), 2_000),
            )

    def _warn_if_long(self, number: int, sentences: list[str]) -> None:
        max_length = self.config.max_length - len(self._tokenizer.prefix)
        if len(" ".join(["", *sentences]).encode()) < max_length:
            return  # A piece is a byte at least.
        lengths = [len(self._tokenizer.encode_bare(sentence)) for sentence in sentences]
        if max(lengths, default=0) >= max_length or sum(lengths) > _HUGE_LINE:
            log.warning(
                "Line %d is too long to translate at once (%s pieces, where the model takes %d), "
                "so it is translated in parts.",
                number,
                f"{sum(lengths):,}",
                max_length - 1,
            )


def _warn_if_outside_the_demo(numbers: list[int], lines: list[Line]) -> None:
    """Gives one warning for all the lines that the demo model cannot have learnt to translate."""
    outside = [
        number
        for number, line in zip(numbers, lines, strict=True)
        if not all(map(demo.is_in_grammar, line.sentences))
    ]
    if outside:
        log.warning(
            "Line %d%s is outside the demo's grammar, so its translation may be nonsense. The demo "
            "knows only sentences such as 我爱你 and 她下周会在咖啡厅喝茶。 For real text, train "
            "on a corpus or convert a pretrained model.",
            outside[0],
            f", like {len(outside) - 1:,} more," if outside[1:] else "",
        )


def _search(
    engine: Engine, sentences: list[str], n: int, progress: Callable[[int, int], None] | None
) -> list[list[Hypothesis]]:
    """Returns `n` translations of each sentence, and reports its progress if asked to.

    If `progress` is given, the sentences are translated in groups. After each group, `progress` is
    called with the number of sentences done and the total number.
    """
    if not progress:
        return engine(sentences, n)
    found: list[list[Hypothesis]] = []
    ends = itertools.accumulate(map(len, sentences))
    for _, group in itertools.groupby(ends, lambda end: end // _CHARACTERS_BETWEEN_REPORTS):
        start, count = len(found), len(list(group))
        found += engine(sentences[start : start + count], n)
        progress(len(found), len(sentences))
    return found


def _checked(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str | bytes):
        raise TypeError("Give a list of texts, such as translator.translate([text]).")
    return [SURROGATES.sub("\ufffd", text) for text in texts]


def _checked_pairs(sources: Iterable[str], targets: Iterable[str]) -> tuple[list[str], list[str]]:
    sources, targets = _checked(sources), _checked(targets)
    if len(sources) != len(targets):
        raise UserError(f"There are {len(sources):,} sources for {len(targets):,} targets.")
    return sources, targets
