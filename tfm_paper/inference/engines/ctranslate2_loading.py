"""Loads a trained model into CTranslate2, from the run's weights or from its exported copy."""

import io
import json
import logging
import os
import tempfile
from typing import Any

import ctranslate2

from tfm_paper import cpu
from tfm_paper.errors import UserError
from tfm_paper.inference.engines import Budget
from tfm_paper.inference.engines.ctranslate2 import CTranslate2Engine
from tfm_paper.inference.engines.ctranslate2_model import DIGEST_FILE, RULE_FILE, write_model
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.storage import checkpoints, files, migration, records
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_MOST_SEARCHES = 8  # In parallel, for one batch. More would leave each too few sentences.


def load_weights(
    run: TrainedRun, batch_size: int | None = None, callers: int = 1
) -> CTranslate2Engine:
    """Converts a run's newest weights in float32, and returns a CTranslate2 engine that uses them.

    The converted model goes into a temporary folder, so nothing is written to the run's folder.

    Args:
        callers: The number of threads that may use the engine at the same time.
    """
    with tempfile.TemporaryDirectory(prefix="tfm-paper-") as folder:
        write_model(run, folder)
        run.free_weights()
        return _load(folder, run, run.tokenizer, run.alignment_rule, batch_size, callers)


def load_export(
    run: TrainedRun, batch_size: int | None = None, callers: int = 1
) -> CTranslate2Engine:
    """Loads the model that was exported to a run's `ctranslate2` folder, and returns its engine.

    The exported weights are used as they are, whether in float32 or quantised to int8.
    """
    folder = run.folder.ctranslate2
    remedy = f"Make it anew with: {_export_command(run.folder)}"
    files.check_utf8_name(folder)
    tokenizer = Tokenizer.load(folder)
    rule = None
    if files.exists(rule_path := os.path.join(folder, RULE_FILE)):
        rule = records.read_record(rule_path, lambda stored: records.convert(stored, AlignmentRule))
    else:
        log.warning("%s cannot align words, so tags are placed by position. %s", folder, remedy)
    try:
        pieces = json.loads(files.read(os.path.join(folder, "shared_vocabulary.json")))
        engine = _load(folder, run, tokenizer, rule, batch_size, callers)
    except (OSError, RuntimeError, ValueError, IndexError, MemoryError) as error:
        raise UserError(f"CTranslate2 cannot open {folder} ({error}). {remedy}") from error
    if tokenizer.pieces != pieces:
        raise UserError(f"{RunDir(folder).vocabulary} is not this export's. {remedy}")
    return engine


def has_current_export(run: TrainedRun) -> bool:
    """Whether a run has an export for CTranslate2 that was made from the run's newest weights.

    The result is also True if the run has an export and no weights to compare it with. A run with
    no export and no weights raises `UserError`.
    """
    digest_path = os.path.join(run.folder.ctranslate2, DIGEST_FILE)
    has_export = files.exists(digest_path)
    candidates = checkpoints.to_translate_with(run.folder)
    if not (has_export or candidates):
        raise UserError(f"{run.folder.path} holds no trained model, and no export for CTranslate2.")
    if not (has_export and candidates):
        return has_export
    stored = files.read(digest_path).decode(errors="replace")
    if stored == run.digest or migration.upgrade_export_digest(stored, run.weights) == run.digest:
        return True
    log.warning(
        "%s is older than the run's weights, so those are used, in float32. Renew it with: %s",
        run.folder.ctranslate2,
        _export_command(run.folder),
    )
    return False


def _load(
    folder: str,
    run: TrainedRun,
    tokenizer: Tokenizer,
    rule: AlignmentRule | None,
    batch_size: int | None,
    callers: int,
) -> CTranslate2Engine:
    """Loads a CTranslate2 model's folder, and returns an engine that translates with the model.

    The model runs on a GPU if CTranslate2 can use one, and otherwise on the CPU.
    """
    config = run.config
    if cpu.is_claimed():
        cpu.keep_freed_memory()
    if ctranslate2.get_cuda_device_count():
        try:
            translator = _open(folder, "cuda", inter_threads=callers)
        except RuntimeError as error:  # It needs the system's CUDA 12, and does not find pip's.
            log.warning("CTranslate2 cannot use the GPU (%s), so it takes the CPU.", error)
        else:
            budget = Budget.of(batch_size, config.beam_size, on_gpu=True)
            return CTranslate2Engine(translator, tokenizer, config, budget, rule)

    # A narrow model's ops are over before a second thread has woken, so it is faster to give each
    # core its own part of a batch.
    if config.d_model <= cpu.NARROW:
        searches, threads_a_search = min(cpu.cores(), _MOST_SEARCHES), 1
    else:
        searches, threads_a_search = 1, 0  # 0 is CTranslate2's default.
    translator = _open(
        folder, "cpu", inter_threads=callers * searches, intra_threads=threads_a_search
    )
    budget = Budget.of(batch_size, config.beam_size, on_gpu=False)
    return CTranslate2Engine(translator, tokenizer, config, budget, rule, searches)


def _open(folder: str, device: str, **threads: int) -> Any:
    contents = None
    if files.is_remote(folder):
        names = files.list_dir(folder)
        contents = {name: io.BytesIO(files.read(os.path.join(folder, name))) for name in names}
    translator = ctranslate2.Translator(folder, device, files=contents, **threads)
    # It reads its settings and loads cuBLAS only at the first search, so failures show here.
    translator.translate_batch([["a"]], max_decoding_length=1)
    return translator


def _export_command(run: RunDir) -> str:
    return f"python -m trainers.export --model_dir={run.path} --format=ctranslate2"
