"""CTranslate2 as an engine. It answers as `TranslationGraph` does, and loads no TensorFlow."""

import hashlib
import io
import itertools
import logging
import os
import zipfile
from collections.abc import Sequence
from typing import Any

from tfm_paper import checkpoints, runtime, storage
from tfm_paper.config import Config
from tfm_paper.data.vocabulary import load_vocabulary
from tfm_paper.errors import UserError, require_extra
from tfm_paper.inference.engine import (
    BATCH_SIZE,
    LONGEST_WORD,
    TOKENS_A_SENTENCE,
    Engine,
    Hypothesis,
    check_n_best,
    joiner,
    length_penalty,
    one_line,
)
from tfm_paper.run_dir import RunDir
from tfm_paper.tokens import BOS, EXTRA_LENGTH, PAD, UNK

log = logging.getLogger(__name__)

FINGERPRINT_FILE = "weights.fingerprint"  # In an export: which weights it was made from.

Pieces = list[str]


def load_engine(config: Config, batch_size: int = BATCH_SIZE) -> Engine:
    """Opens the export in a run's `ctranslate2` folder, on a GPU if there is one."""
    require_extra("ctranslate2", "ctranslate2")
    import ctranslate2

    run = RunDir(config.model_dir)
    folder, marker = run.ctranslate2, os.path.join(run.ctranslate2, FINGERPRINT_FILE)
    command = f"python -m trainers.export --model_dir={run.path} --format=ctranslate2"
    if not storage.exists(marker):
        raise UserError(f"{run.path} has no model for CTranslate2. Make one with: {command}")
    if (current := weights_fingerprint(run)) and current.encode() != storage.read(marker):
        log.warning("%s is older than the run's weights. Renew it with: %s", folder, command)

    runtime.keep_freed_memory()
    files = None
    if storage.is_remote(folder):
        names = storage.list_dir(folder)
        files = {name: io.BytesIO(storage.read(os.path.join(folder, name))) for name in names}
    try:
        translator = ctranslate2.Translator(folder, "auto", files=files)
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        raise UserError(
            f"CTranslate2 cannot open {folder} ({error}). Make it anew with: {command}"
        ) from error
    return _Engine(translator, load_vocabulary(RunDir(folder)), config, batch_size)


def weights_fingerprint(run: RunDir) -> str:
    """Tells a run's newest weights from any others, by the checksums that their archive lists.

    Dates would not survive a copy of the folder. Returns "" if the run has no readable weights.
    """
    newest = checkpoints.Checkpoint(run.final)
    if not newest.is_finished() and (steps := checkpoints.saved_steps(run)):
        newest = checkpoints.Checkpoint.at(run, steps[-1])
    try:
        with storage.open_file(os.path.join(newest.path, "weights.npz"), "r") as file:
            checksums = sorted((m.filename, m.CRC) for m in zipfile.ZipFile(file).infolist())
    except (OSError, ValueError, NotImplementedError, zipfile.BadZipFile):
        return ""
    return hashlib.sha256(repr(checksums).encode()).hexdigest()


def cut(pieces: Pieces, max_length: int) -> list[Pieces]:
    """Cuts a text into parts that the model can take, where `TranslationGraph` cuts it."""
    if len(pieces) < max_length:
        return [pieces] if pieces else []
    parts: dict[int, Pieces] = {}
    word = 0  # Where the current word starts.
    for place, piece in enumerate(pieces):
        if piece.startswith("▁") or place - word == LONGEST_WORD:
            word = place
        parts.setdefault(word // (max_length - LONGEST_WORD), []).append(piece)
    return list(parts.values())


class _Engine:
    def __init__(self, translator: Any, vocabulary: Any, config: Config, batch_size: int) -> None:
        self.translator, self.vocabulary = translator, vocabulary
        self.config, self.batch_size = config, batch_size

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        check_n_best(n_best, self.config.beam_size)
        lines = [one_line(text.encode(errors="replace").decode()) for text in texts]
        parts = [
            cut(self.vocabulary.encode_as_pieces(line), self.config.max_length) for line in lines
        ]
        found = iter(self._search_in_batches(list(itertools.chain(*parts)), n_best))
        return [
            self._join(line, list(itertools.islice(found, len(own))), n_best)
            for line, own in zip(lines, parts, strict=True)
        ]

    def _join(self, line: str, parts: list[list[Hypothesis]], n_best: int) -> list[Hypothesis]:
        """Makes a line's k-th best translation of the k-th best of each of its parts."""
        between = joiner(self.config.target_lang)
        return [
            Hypothesis(
                # A model can write nothing but spaces. The source is then of more use.
                text=one_line(between.join(part[k].text for part in parts)) or line,
                score=sum((part[k].score for part in parts), 0.0),
            )
            for k in range(n_best)
        ]

    def _search_in_batches(self, parts: list[Pieces], n_best: int) -> list[list[Hypothesis]]:
        """Translates parts of similar length together, and returns them in their order."""
        waiting = sorted(range(len(parts)), key=lambda row: -len(parts[row]))
        found: dict[int, list[Hypothesis]] = {}
        while waiting:
            longest = max(len(parts[waiting[0]]) + 1, TOKENS_A_SENTENCE)
            size = max(self.batch_size * TOKENS_A_SENTENCE // longest, 1)
            rows, waiting = waiting[:size], waiting[size:]
            results = dict(zip(rows, self._search([parts[row] for row in rows]), strict=True))
            # CTranslate2 has one limit for a batch. What overran its own goes again, with its like.
            overran = [r for r in rows if max(map(len, results[r].hypotheses)) > _limit(parts[r])]
            for _, group in itertools.groupby(overran, key=lambda row: len(parts[row])):
                again = list(group)
                results.update(zip(again, self._search([parts[r] for r in again]), strict=True))
            found |= {row: self._rank(result, n_best) for row, result in results.items()}
        return [found[row] for row in range(len(parts))]

    def _search(self, sources: list[Pieces]) -> list[Any]:
        return self.translator.translate_batch(
            sources,
            beam_size=self.config.beam_size,
            num_hypotheses=self.config.beam_size,
            length_penalty=self.config.alpha,
            suppress_sequences=[[self.vocabulary.id_to_piece(id_)] for id_ in (PAD, UNK, BOS)],
            min_decoding_length=1,
            max_decoding_length=max(map(_limit, sources)),
            max_input_length=0,
            return_end_token=True,
            return_scores=True,
        )

    def _rank(self, result: Any, n_best: int) -> list[Hypothesis]:
        """Trades CTranslate2's length penalty, length^α, for the paper's, and keeps the best."""
        alpha = self.config.alpha
        scored = [
            (score * len(pieces) ** alpha / length_penalty(len(pieces), alpha), pieces)
            for pieces, score in zip(result.hypotheses, result.scores, strict=True)
        ]
        scored.sort(key=lambda pair: -pair[0])
        return [Hypothesis(self.vocabulary.decode(pieces), s) for s, pieces in scored[:n_best]]


def _limit(source: Pieces) -> int:
    """Returns the most pieces in a translation. Neither side's end mark is counted."""
    return len(source) + EXTRA_LENGTH
