"""`Translator`, the Python API for translating with a trained run."""

import itertools
import logging
import math
import os
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Self

from tfm_paper import cpu, log_filter
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.inference.alignment import Align, align_by_position
from tfm_paper.inference.engines import (
    Engine,
    Hypothesis,
    ScoringEngine,
    check_n_best,
    ctranslate2_model,
)
from tfm_paper.inference.engines.choice import choose_engine
from tfm_paper.inference.glossary import Glossary, Terms
from tfm_paper.inference.lines import Line
from tfm_paper.inference.options import Sampling
from tfm_paper.inference.protection import ProtectedEngine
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
from tfm_paper.text.languages import joiner, language_code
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
    """Translates lines of any length: `Translator.load("runs/demo").translate(["你好。"])`."""

    def __init__(
        self,
        engine: ScoringEngine,
        tokenizer: Tokenizer,
        config: Config,
        protect: bool = True,
        sample_counter: SampleCounter | None = None,
    ) -> None:
        self.config = config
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
        run = runs[0]
        obstacles = ctranslate2_model.obstacles(run.config)
        if len(runs) > 1:
            obstacles.append("it takes one run, and no ensemble")
        if top_k:
            obstacles.append("it has no --top_k")

        if choose_engine(engine, obstacles) == "ctranslate2":
            from tfm_paper.inference.engines import ctranslate2_loading as loading

            # Only on request is an export used, since it may be in int8.
            use_export = engine == "ctranslate2" and loading.has_current_export(run)
            load = loading.load_export if use_export else loading.load_weights
            return cls(load(run, batch_size), run.tokenizer, run.config, protect)

        with log_filter.hide_native_logs():
            _check_ensemble(runs)
            cpu.choose_kernels_for_decoding(max(run.config.d_model for run in runs))
            from tfm_paper.inference.engines.sampled import SampledGraph
            from tfm_paper.inference.engines.tensorflow import TranslationGraph, load_for_decoding

            models, tokenizer, config = load_for_decoding(runs)
            rule = run.alignment_rule
            graph: TranslationGraph
            counter = None
            if top_k:
                graph = SampledGraph(models, tokenizer, config, batch_size, sampling, rule)
                counter = SampleCounter(graph.for_occurrence)
            else:
                graph = TranslationGraph(models, tokenizer, config, batch_size, rule)
            graph([""])  # TensorFlow logs more at a graph's first call.
            return cls(graph, tokenizer, config, protect, counter)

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
            n: The number of translations, from 1 up to the beam size. The default is the beam size.
            split_sentences: Translate each sentence of a text separately. The text's score is then
                the sum of its sentences' scores.
            first_line: The line number that warnings give to the first text.
            progress: Called now and then with two numbers: the sentences translated so far, and the
                sentences in all.
        """
        lines = self._translate(texts, n, split_sentences, glossary, first_line, progress)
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
        lines = self._translate(texts, n, split_sentences, glossary, first_line, progress)
        pairs = [line.paired_with(found.text) for line in lines for found in line.translations]
        links = iter(word_links(pairs, self._align, self._tokenizer))
        return [[AlignedHypothesis(*h, next(links)) for h in line.translations] for line in lines]

    def align(self, sources: Iterable[str], targets: Iterable[str]) -> list[list[Link]]:
        """Returns the word alignment of each source and its given translation.

        A link `(i, j)` says that the target's word j translates the source's word i. Words are
        split at white space, and counted from 0. Texts are not split into sentences.
        """

        def as_sentence(text: str) -> str:
            return one_line(self._tokenizer.normalize(text))

        lines = [
            TranslatedLine(source, target, [(as_sentence(source), as_sentence(target))])
            for source, target in zip(*_checked_pairs(sources, targets), strict=True)
        ]
        return word_links(lines, self._align, self._tokenizer)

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

    def _translate(
        self,
        texts: Iterable[str],
        n: int | None,
        split: bool,
        glossary: Terms | None,
        first_line: int,
        progress: Callable[[int, int], None] | None,
    ) -> list[LineResult]:
        n = self.config.beam_size if n is None else n
        check_n_best(n, self.config.beam_size)
        texts = _checked(texts)
        language = self.config.source_lang
        lines = [Line.split(t, self._tokenizer, language, split, self._protect) for t in texts]
        for number, line in enumerate(lines, first_line):
            self._warn_if_long(number, line.sentences)
            self._warn_if_untagged(number, line.sentences)

        untranslated: set[str] = set()
        terms = Glossary(glossary, self._tokenizer) if glossary else None
        engine = self._protected(terms, untranslated.add)
        found = iter(_search(engine, [s for line in lines for s in line.sentences], n, progress))
        results = []
        for number, (text, line) in enumerate(zip(texts, lines, strict=True), first_line):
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

    def _protected(self, terms: Glossary | None, on_untranslated: Callable[[str], None]) -> Engine:
        def protected(engine: Engine) -> Engine:
            return ProtectedEngine(
                engine,
                self._tokenizer,
                self.config.beam_size,
                self._protect,
                terms,
                self._align,
                (self.config.source_lang, self.config.target_lang),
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


def _check_ensemble(runs: Sequence[TrainedRun]) -> None:
    """Raises `UserError` if trained runs cannot translate together as an ensemble.

    That is so if they have different vocabularies, or translate in opposite directions.
    """
    first, *others = runs
    for other in others:
        names = other.config.target_lang, first.config.source_lang, first.config.target_lang
        its_target, source, target = (language_code(name) or name for name in names)
        both = f"{first.folder.path} and {other.folder.path}"
        # Both languages share the vocabulary, so a run in the other direction can have the same.
        if its_target == source != target:
            raise UserError(f"{both} translate in opposite directions, and cannot decode together.")
        if other.tokenizer != first.tokenizer:
            raise UserError(
                f"{both} have different vocabularies, so they cannot decode together. "
                "Train an ensemble's runs on the same data, with other seeds."
            )
