"""CTranslate2 as an engine. It answers as `TranslationGraph` does, and loads no TensorFlow."""

import dataclasses
import hashlib
import io
import itertools
import json
import logging
import math
import os
import zipfile
from collections.abc import Sequence
from typing import Any

from tfm_paper import cpu
from tfm_paper.config import Config
from tfm_paper.config.settings import EXTRA_LENGTH
from tfm_paper.errors import UserError, require_extra
from tfm_paper.inference import engines
from tfm_paper.inference.engines import Budget, Hypothesis, Ids
from tfm_paper.inference.engines.parts import Parts, Pieces
from tfm_paper.inference.length_penalty import length_penalty
from tfm_paper.inference.loops import BANNED_RUN, Loops
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

FINGERPRINT_FILE = "weights.fingerprint"  # In an export: which weights it was made from.


def load_engine(
    trained: TrainedRun, batch_size: int | None = None, callers: int = 1
) -> engines.ScoringEngine:
    """Opens the export in a run's `ctranslate2` folder, on a GPU if one works.

    So many `callers` can search side by side.
    """
    require_extra("ctranslate2", "ctranslate2")
    import ctranslate2

    run = trained.folder
    folder, marker = run.ctranslate2, os.path.join(run.ctranslate2, FINGERPRINT_FILE)
    command = f"python -m trainers.export --model_dir={run.path} --format=ctranslate2"
    files.check_native(folder)
    if not files.exists(marker):
        raise UserError(f"{run.path} has no model for CTranslate2. Make one with: {command}")
    if (current := weights_fingerprint(run)) and current.encode() != files.read(marker):
        log.warning("%s is older than the run's weights. Renew it with: %s", folder, command)

    if cpu.is_claimed():
        cpu.keep_freed_memory()
    # Teams of threads for each caller would spend longer on waking than on a narrow model's ops.
    narrow = trained.config.d_model <= cpu.NARROW
    shares, team = (cpu.cores(), 1) if narrow and callers > 1 else (1, 0)
    try:
        on_gpu = _on_a_gpu(folder, callers) if ctranslate2.get_cuda_device_count() else None
        translator = on_gpu or _open(
            folder, "cpu", inter_threads=callers * shares, intra_threads=team
        )
        pieces = json.loads(files.read(os.path.join(folder, "shared_vocabulary.json")))
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        raise UserError(
            f"CTranslate2 cannot open {folder} ({error}). Make it anew with: {command}"
        ) from error
    if (tokenizer := Tokenizer.load(folder)).pieces != pieces:
        raise UserError(
            f"{RunDir(folder).vocabulary} is not this export's. Renew it with: {command}"
        )
    budget = Budget.of(batch_size, trained.config.beam_size, bool(on_gpu))
    return _Engine(translator, tokenizer, trained.config, budget, 1 if on_gpu else shares)


def _on_a_gpu(folder: str, callers: int) -> Any:
    try:
        return _open(folder, "cuda", inter_threads=callers)
    except RuntimeError as error:  # It needs the system's CUDA 12, and does not find pip's.
        log.warning("CTranslate2 cannot use the GPU (%s), so it takes the CPU.", error)
        return None


def _open(folder: str, device: str, **threads: int) -> Any:
    import ctranslate2

    contents = None
    if files.is_remote(folder):
        names = files.list_dir(folder)
        contents = {name: io.BytesIO(files.read(os.path.join(folder, name))) for name in names}
    translator = ctranslate2.Translator(folder, device, files=contents, **threads)
    # Only now does it read its config, and load cuBLAS.
    translator.translate_batch([["a"]], max_decoding_length=1)
    return translator


def weights_fingerprint(run: RunDir) -> str:
    """Tells a run's newest weights from any others, by the checksums that their archive lists.

    Dates would not survive a copy of the folder. Returns "" if the run has no readable weights.
    """
    try:
        newest, *_ = checkpoints.to_translate_with(run)
        with files.open_file(os.path.join(newest.path, "weights.npz"), "r") as file:
            checksums = sorted((m.filename, m.CRC) for m in zipfile.ZipFile(file).infolist())
    except (OSError, ValueError, RuntimeError, zipfile.BadZipFile):
        return ""
    return hashlib.sha256(repr(checksums).encode()).hexdigest()


@dataclasses.dataclass
class _Engine:
    translator: Any
    tokenizer: Tokenizer
    config: Config
    budget: Budget
    shares: int  # The parts of a batch that are searched side by side.

    def __post_init__(self) -> None:
        self._loops, self._parts = Loops(self.tokenizer), Parts(self.tokenizer, self.config)

    def __call__(self, texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
        engines.check_n_best(n_best, self.config.beam_size)
        return self._parts.translate(texts, n_best, self._search_in_batches)

    def log_probabilities(self, sources: Sequence[Ids], targets: Sequence[Ids]) -> list[float]:
        results = self.translator.score_batch(
            *([self._pieces(ids) for ids in side] for side in (sources, targets)),
            max_batch_size=engines.SCORED_TOKENS,
            batch_type="tokens",
            max_input_length=0,
        )
        return [sum(result.log_probs) for result in results]

    def _pieces(self, ids: Ids) -> Pieces:
        return self.tokenizer.to_pieces(ids[:-1])  # CTranslate2 adds EOS.

    def _search_in_batches(self, parts: list[Pieces], n_best: int) -> list[list[Hypothesis]]:
        """Translates parts of similar length together, and returns them in their order."""
        waiting = sorted(range(len(parts)), key=lambda row: -len(parts[row]))
        found: dict[int, list[Hypothesis]] = {}
        while waiting:
            longest = max(len(parts[waiting[0]]) + 1, self.budget.shortest)
            size = max(self.budget.pieces // longest, 1)
            rows, waiting = waiting[:size], waiting[size:]
            results = dict(zip(rows, self._search([parts[row] for row in rows]), strict=True))
            # CTranslate2 has one limit for a batch. What overran its own goes again, with its like.
            overran = [r for r in rows if max(map(len, results[r].hypotheses)) > _limit(parts[r])]
            for _, group in itertools.groupby(overran, key=lambda row: len(parts[row])):
                again = list(group)
                results.update(zip(again, self._search([parts[r] for r in again]), strict=True))
            found |= {row: self._best(parts[row], results[row], n_best) for row in rows}
        return [found[row] for row in range(len(parts))]

    def _best(self, source: Pieces, result: Any, n_best: int) -> list[Hypothesis]:
        ranked, ids = self._rank(result), self.tokenizer.to_ids(source)
        if self.config.stop_loops and self._loops.first(ids, ranked[0][1]):
            # CTranslate2 has one kind of ban, which suits no source that repeats itself, and lets
            # a few loops through. Those are cut out.
            if self._loops.allowed(ids)[True] == 1:
                ranked = self._rank(*self._search([source], banned_run=BANNED_RUN))
            ranked = [(score, self._loops.cut_out(ids, target)) for score, target in ranked]
        return [Hypothesis(self.tokenizer.decode(target), s) for s, target in ranked[:n_best]]

    def _search(self, sources: list[Pieces], banned_run: int = 0) -> list[Any]:
        return self.translator.translate_batch(
            sources,
            max_batch_size=math.ceil(len(sources) / self.shares),
            beam_size=self.config.beam_size,
            num_hypotheses=self.config.beam_size,
            length_penalty=self.config.alpha,
            suppress_sequences=[self.tokenizer.to_pieces([i]) for i in Tokenizer.NEVER_WRITTEN],
            no_repeat_ngram_size=banned_run,
            min_decoding_length=1,
            max_decoding_length=max(map(_limit, sources)),
            max_input_length=0,
            return_end_token=True,
            return_scores=True,
        )

    def _rank(self, result: Any) -> list[tuple[float, list[int]]]:
        """Trades CTranslate2's length penalty, length^α, for the paper's. The best comes first."""
        alpha = self.config.alpha
        scored = [
            (score * len(pieces) ** alpha / length_penalty(len(pieces), alpha), pieces)
            for pieces, score in zip(result.hypotheses, result.scores, strict=True)
        ]
        scored.sort(key=lambda pair: -pair[0])
        return [(score, self.tokenizer.to_ids(pieces)) for score, pieces in scored]


def _limit(source: Pieces) -> int:
    """Returns the most pieces in a translation. Neither side's EOS is counted."""
    return len(source) + EXTRA_LENGTH
