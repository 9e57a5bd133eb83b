"""A trained run as a translator of text. TensorFlow loads only if it is the engine."""

import dataclasses
import itertools
import logging
import os
import re
from collections.abc import Iterable, Sequence
from typing import Self

from tfm_paper.checkpoints import require_trained
from tfm_paper.config import Config
from tfm_paper.data.vocabulary import load_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.inference.engine import (
    BATCH_SIZE,
    ENGINES,
    Engine,
    Hypothesis,
    check_n_best,
    one_line,
)
from tfm_paper.inference.sentences import joined, sentences_of
from tfm_paper.run_dir import RunDir

log = logging.getLogger(__name__)

Folder = str | os.PathLike[str]

_HUGE_LINE = 2_000  # Pieces. No paragraph is as long: the text has probably lost its line ends.
_SURROGATES = re.compile("[\ud800-\udfff]")  # A Python string can hold them, and UTF-8 cannot.


class Translator:
    """Translates lines of any length: `Translator.load("runs/demo").translate(["你好。"])`."""

    def __init__(self, engine: Engine, config: Config) -> None:
        self.config = config
        self._engine = engine
        self._vocabulary = load_vocabulary(RunDir(config.model_dir))

    @classmethod
    def load(
        cls,
        model_dir: Folder | Sequence[Folder],
        *,
        engine: str = "tensorflow",
        beam_size: int | None = None,
        alpha: float | None = None,
        batch_size: int = BATCH_SIZE,
    ) -> Self:
        """Opens a run, or several that share a vocabulary as an ensemble.

        Args:
            engine: "tensorflow", or "ctranslate2" for a run that was exported in that format.
            beam_size: Hypotheses kept at each step. Like `alpha`, it defaults to the first run's.
            alpha: The exponent of the length penalty.
            batch_size: Sentences searched together.
        """
        if engine not in ENGINES:
            raise UserError(f"--engine={engine} is not one of: {', '.join(ENGINES)}.")
        if batch_size < 1:
            raise UserError(f"--batch_size={batch_size} must be at least 1.")
        search = {"beam_size": beam_size, "alpha": alpha}
        given = {name: value for name, value in search.items() if value is not None}
        folders = [model_dir] if isinstance(model_dir, str | os.PathLike) else model_dir
        runs = [RunDir(folder) for folder in folders or [""]]
        for run in runs:
            # A run that is deployed for CTranslate2 may have left its checkpoints behind.
            if engine == "tensorflow" or not run.read_settings():
                require_trained(run)
        configs = [Config.for_run(run.path, **given) for run in runs]
        _check_ensemble(configs, engine)

        if engine == "ctranslate2":
            from tfm_paper.inference.ctranslate2 import load_engine

            return cls(load_engine(configs[0], batch_size), configs[0])

        from tfm_paper.inference.loading import load_graph

        graph = load_graph(configs, batch_size)
        return cls(graph, dataclasses.replace(configs[0], max_length=graph.config.max_length))

    def translate(self, texts: Iterable[str], split_sentences: bool = True) -> list[str]:
        """Returns one line for each text: an empty one for a blank text, and for no other."""
        return [best.text for (best,) in self.n_best(texts, 1, split_sentences)]

    def n_best(
        self,
        texts: Iterable[str],
        n: int | None = None,
        split_sentences: bool = True,
        *,
        first_line: int = 1,
    ) -> list[list[Hypothesis]]:
        """Returns `n` translations of each text with their scores, best first.

        Args:
            n: At most the beam's size, which is the default.
            split_sentences: Translate each sentence of a text alone. Their scores add up.
            first_line: The number by which warnings know the first text.
        """
        n = self.config.beam_size if n is None else n
        check_n_best(n, self.config.beam_size)
        if isinstance(texts, str | bytes):
            raise TypeError("Give a list of texts, such as translator.translate([text]).")
        lines = [self._sentences(text, split_sentences) for text in texts]
        for number, sentences in enumerate(lines, first_line):
            self._warn_if_long(number, sentences)
        found = iter(self._engine([*itertools.chain(*lines)], n) if any(lines) else [])
        language = self.config.target_lang
        return [joined([next(found) for _ in sentences], language, n) for sentences in lines]

    def _sentences(self, text: str, split: bool) -> list[str]:
        text = one_line(_SURROGATES.sub("\ufffd", text))
        if split:
            return sentences_of(text, self.config.source_lang)
        return [text] if text else []

    def _warn_if_long(self, number: int, sentences: list[str]) -> None:
        lengths = [len(self._vocabulary.encode(sentence)) for sentence in sentences]
        if max(lengths, default=0) >= self.config.max_length or sum(lengths) > _HUGE_LINE:
            log.warning(
                "Line %d is too long to translate at once (%s pieces, where the model takes %d), "
                "so it is translated in parts.",
                number,
                f"{sum(lengths):,}",
                self.config.max_length - 1,
            )


def _check_ensemble(configs: Sequence[Config], engine: str) -> None:
    first, *others = configs
    if others and engine != "tensorflow":
        raise UserError(f"--engine={engine} takes one run. An ensemble needs --engine=tensorflow.")
    for other in others:
        # Both languages share the vocabulary, so a run in the other direction can have the same.
        if other.target_lang == first.source_lang != first.target_lang:
            raise UserError(
                f"{first.model_dir} and {other.model_dir} translate in opposite directions, so "
                "they cannot decode together."
            )
