"""Finds, loads and warms up the version of a model that is to be served."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator, Sequence
from typing import Any

from tfm_paper import cpu
from tfm_paper.config import Config
from tfm_paper.config.settings import SearchConfig
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.inference.alignment import Align, align_by_position
from tfm_paper.inference.engines import WARM_UP_TEXTS, Engine, Hypothesis, ctranslate2_model
from tfm_paper.inference.engines.choice import choose_engine
from tfm_paper.inference.translator import Translator
from tfm_paper.runs import model_card, trust
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.serving.batching import QUEUES
from tfm_paper.storage import checkpoints, files, migration, records
from tfm_paper.storage.run_dir import (
    ASSETS,
    SAVED_MODEL_PARTS,
    VOCABULARY,
    RunDir,
    numbered_versions,
)
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Stamp = tuple[int, ...]  # Numbers that identify a model's files, and change when those do.


@dataclasses.dataclass(frozen=True, eq=False)
class Version:
    """One loaded version of a served model."""

    number: int
    engine: Engine  # Translates single sentences of plain text.
    tokenizer: Tokenizer  # To count what a text costs, and to take a line apart.
    beam_size: int
    source_lang: str
    target_lang: str
    card: dict[str, Any] = dataclasses.field(default_factory=dict)  # With the search as served.
    align: Align = align_by_position
    line_engine: Engine | None = None  # For `:predict`: it takes paragraphs and markup.

    @property
    def predict(self) -> Engine:
        return self.line_engine or self.engine

    def warm_up(self) -> None:
        """Runs each of a SavedModel's graphs, since the first call takes seconds to optimise it."""
        for n_best in {1, self.beam_size}:
            self.predict(WARM_UP_TEXTS, n_best)
        self.engine(WARM_UP_TEXTS)
        self.align([(text, text) for text in WARM_UP_TEXTS])


class Watcher:
    """Watches a model's folder for new versions, and holds the one to serve in `current`.

    That is the newest version that loads without an error.
    """

    def __init__(self, exports: "Exports") -> None:
        self._exports = exports
        self._serving: Stamp = ()
        self._broken: dict[Stamp, str] = {}  # With the causes.
        if not self.refresh():
            cause = next(iter(self._broken.values()), "")
            raise UserError(f"No export in {exports.folder} can be loaded. {cause}")

    def refresh(self) -> bool:
        """Loads a newer version if the folder has one. Returns whether `current` has changed."""
        for stamp in self._exports.stamps():
            if stamp == self._serving:
                break
            if stamp in self._broken:
                continue
            try:
                version = self._exports.load(stamp)
                version.warm_up()
            except Exception as error:  # Half-copied files fail in more ways than can be listed.
                self._broken[stamp] = str(error)
                log.warning("Passing over an export until it changes: %s", error)
                continue
            self.current, self._serving = version, stamp
            return True
        return False


def find_exports(
    model_dir: str, engine: str, batch_size: int, stop_loops: bool = True
) -> "Exports":
    """Returns an object that lists and loads the versions of the model in `model_dir`.

    The versions are numbered SavedModels, or with `engine="ctranslate2"` the run's newest weights.
    Raises `UserError` if the folder holds no model to serve.
    """
    run = RunDir(model_dir)
    try:
        config = Config.for_run(run.path)
    except UserError:  # A SavedModel can be served even if its run's settings are damaged.
        pass
    else:
        trust.check_classes(config)
    exports: Exports
    if engine == "ctranslate2":
        exports = _CTranslate2(run, batch_size, stop_loops)
    else:
        exports = _SavedModels(run.export if run.export_versions() else run.path, stop_loops)
    if exports.stamps():
        return exports
    if run.read_settings() and checkpoints.has_weights(run):
        command = f"python -m trainers.export --model_dir={model_dir}"
        raise UserError(f"{run.path} has no export to serve. Make one with: {command}")
    raise UserError(
        f"{run.path} holds no model. Give --model_dir the folder of a trained run, "
        "or one with SavedModels in folders named 1, 2, …"
    )


class _SavedModels:
    """Lists and loads the SavedModels in a folder, whose subfolders `1`, `2`, … are versions.

    As in TensorFlow Serving, the highest number is the newest version.
    """

    def __init__(self, folder: str, stop_loops: bool) -> None:
        self.folder = folder
        self._stop_loops = stop_loops

    def stamps(self) -> list[Stamp]:
        """Returns a tuple that identifies each complete SavedModel in the folder, newest first.

        The tuple holds the version number, and the sizes and modification times of the files. It
        therefore changes when the files do.
        """
        parts = (*SAVED_MODEL_PARTS, model_card.IN_SAVED_MODEL, f"{ASSETS}/{VOCABULARY}")
        return [
            (number, *_stamp(os.path.join(self.folder, str(number)), *parts))
            for number in reversed(numbered_versions(self.folder))
            if files.exists(os.path.join(self.folder, str(number), SAVED_MODEL_PARTS[0]))
        ]

    def load(self, stamp: Stamp) -> Version:
        number = stamp[0]
        path = os.path.join(self.folder, str(number))
        with _as_load_error(path):
            card = json.loads(files.read(model_card.path_in(path)))
            card = migration.upgrade_model_card(card, path)
            about = card["beam_size"], card["source_lang"], card["target_lang"]
            cpu.choose_kernels_for_decoding(card["d_model"])

        from tfm_paper.inference.engines.saved_model import SavedModelEngine
        from tfm_paper.serving.graph_check import check_saved_model

        with _as_load_error(path):
            if not trust.is_code_trusted():
                check_saved_model(path)
            plain_search = card["stop_loops"] and not self._stop_loops
            engine = SavedModelEngine(path, card["d_model"], plain_search)
            card["stop_loops"] = card["stop_loops"] and self._stop_loops
            sentences = engine.translate_sentences
            align = engine.aligner(card["max_length"], card["recase"])
            return Version(number, sentences, engine.tokenizer, *about, card, align, engine)


@contextlib.contextmanager
def _as_load_error(path: str) -> Iterator[None]:
    """Turns any failure to load a SavedModel into a `UserError` that says to export it again."""
    try:
        yield
    except trust.UntrustedCode:
        raise
    except Exception as error:
        raise UserError(f"{path} does not load ({error}). Export the run again.") from error


class _CTranslate2:
    """Detects new weights in a run's folder, and loads them into CTranslate2 for the server.

    If the run has an export for CTranslate2 that was made from the newest weights, the export is
    loaded instead. The loaded models are numbered as versions 1, 2, 3 and so on.
    """

    def __init__(self, run: RunDir, batch_size: int, stop_loops: bool) -> None:
        self.folder = run.path
        self._run = run
        self._batch_size = batch_size
        self._stop_loops = None if stop_loops else False  # None keeps the run's own setting.
        self._loaded = 0

    def stamps(self) -> list[Stamp]:
        """Returns the sizes and modification times of the run's weights and CTranslate2 export.

        The server compares these numbers with earlier ones to notice a new model. They form a
        single tuple in a list, and the list is empty if the run has neither weights nor an export.
        """
        stamp = _stamp(self._run.ctranslate2, ctranslate2_model.MODEL_FILE)
        for newest in checkpoints.to_translate_with(self._run)[:1]:
            stamp += _stamp(newest.path, "weights.npz")
        return [stamp] if stamp else []

    def load(self, stamp: Stamp) -> Version:
        from tfm_paper.inference.engines import ctranslate2_loading as loading

        run = TrainedRun.open(self.folder, needs_weights=False, stop_loops=self._stop_loops)
        config = run.config
        choose_engine("ctranslate2", ctranslate2_model.obstacles(config))
        card = {}
        if loading.has_current_export(run):
            engine = loading.load_export(run, self._batch_size, callers=len(QUEUES))
            with contextlib.suppress(CorruptFileError):  # The engine works without a card.
                card = records.read_record(f"{self._run.ctranslate2}/{model_card.JSON}", dict)
        else:
            card = model_card.card_of(run)
            engine = loading.load_weights(run, self._batch_size, callers=len(QUEUES))
        self._loaded += 1
        card |= SearchConfig.of(config) | {"max_length": config.max_length}
        card = migration.upgrade_model_card(card, self.folder)
        about = config.beam_size, config.source_lang, config.target_lang
        translator = Translator(engine, engine.tokenizer, config)

        def lines(texts: Sequence[str], n_best: int = 1) -> list[list[Hypothesis]]:
            return translator.n_best(texts, n_best)

        return Version(self._loaded, engine, engine.tokenizer, *about, card, engine.align, lines)


def _stamp(folder: str, *names: str) -> Stamp:
    """Returns the sizes and modification times of the named files in a folder, as one tuple.

    Missing files are skipped. The server compares such tuples to notice that a model has changed.
    """
    paths = filter(files.exists, (os.path.join(folder, name) for name in names))
    return tuple(fact(path) for path in paths for fact in (files.size, files.modified))


Exports = _SavedModels | _CTranslate2
