"""Finds, loads and warms up the version of a model that is to be served."""

import contextlib
import dataclasses
import json
import logging
import os
from collections.abc import Iterator
from typing import Any

from tfm_paper import cpu
from tfm_paper.config import Config
from tfm_paper.config.settings import SearchConfig
from tfm_paper.errors import CorruptFileError, UserError
from tfm_paper.inference.engines import WARM_UP_TEXTS, Engine
from tfm_paper.runs import model_card, trust
from tfm_paper.runs.trained_run import TrainedRun
from tfm_paper.serving.options import LANES
from tfm_paper.storage import files, records
from tfm_paper.storage.run_dir import (
    ASSETS,
    SAVED_MODEL_PARTS,
    VOCABULARY,
    RunDir,
    numbered_versions,
)
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

Stamp = tuple[int, ...]  # Tells one export from another, and from itself before a change.


@dataclasses.dataclass(frozen=True, eq=False)
class Version:
    number: int
    engine: Engine
    tokenizer: Tokenizer  # To count what a text costs, and to take a line apart.
    beam_size: int
    source_lang: str
    target_lang: str
    card: dict[str, Any] = dataclasses.field(default_factory=dict)  # With the search as served.


class Watcher:
    """Keeps `current` at the newest export that works. A request keeps the one it began with."""

    def __init__(self, exports: "Exports") -> None:
        self._exports = exports
        self._serving: Stamp = ()
        self._broken: dict[Stamp, str] = {}  # With the causes.
        if not self.refresh():
            cause = next(iter(self._broken.values()), "")
            raise UserError(f"No export in {exports.folder} can be loaded. {cause}")

    def refresh(self) -> bool:
        """Looks at the exports once, and returns whether `current` has changed."""
        for stamp in self._exports.stamps():
            if stamp == self._serving:
                break
            if stamp in self._broken:
                continue
            try:
                version = self._exports.load(stamp)
                # Each signature's first call optimises its graph, which no client should wait for.
                for n_best in {1, version.beam_size}:
                    version.engine(WARM_UP_TEXTS, n_best)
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
    """Returns a folder's exports, or says at once that it has none."""
    run, command = RunDir(model_dir), f"python -m trainers.export --model_dir={model_dir}"
    try:
        config = Config.for_run(run.path)
    except UserError:  # A SavedModel needs nothing of its run, whatever has become of that.
        pass
    else:
        trust.check_classes(config)
    exports: Exports
    if engine == "ctranslate2":
        exports, command = (
            _CTranslate2(run, batch_size, stop_loops),
            f"{command} --format=ctranslate2",
        )
    else:
        folder = run.export if run.export_versions() else run.path
        exports = _SavedModels(folder, stop_loops)
    if exports.stamps():
        return exports
    if run.read_settings():
        raise UserError(f"{run.path} has no export to serve. Make one with: {command}")
    raise UserError(
        f"{run.path} holds no model. Give --model_dir the folder of a trained run, "
        "or one with SavedModels in folders named 1, 2, …"
    )


class _SavedModels:
    """A folder of numbered SavedModels. As with TensorFlow Serving, the highest number wins."""

    def __init__(self, folder: str, stop_loops: bool) -> None:
        self.folder, self._stop_loops = folder, stop_loops

    def stamps(self) -> list[Stamp]:
        """Returns a stamp for each export, newest first. One with no graph is still arriving."""
        parts = (*SAVED_MODEL_PARTS, model_card.IN_SAVED_MODEL, f"{ASSETS}/{VOCABULARY}")
        return [
            (n, *_stamp(os.path.join(self.folder, str(n)), *parts))
            for n in reversed(numbered_versions(self.folder))
            if files.exists(os.path.join(self.folder, str(n), SAVED_MODEL_PARTS[0]))
        ]

    def load(self, stamp: Stamp) -> Version:
        number, path = stamp[0], os.path.join(self.folder, str(stamp[0]))
        with _blaming_the_export(path):
            card = json.loads(files.read(model_card.path_in(path)))
            about = card["beam_size"], card["source_lang"], card["target_lang"]
            cpu.choose_kernels_for_decoding(card["d_model"])

        from tfm_paper.inference.engines.saved_model import SavedModelEngine
        from tfm_paper.serving.graph_check import check_saved_model

        with _blaming_the_export(path):
            if not trust.is_code_trusted():
                check_saved_model(path)
            engine = SavedModelEngine(path, card["d_model"], self._stop_loops)
            if self._stop_loops and "stop_loops" not in card:
                log.warning("%s cannot stop loops. For that, export its run again.", path)
            card["stop_loops"] = self._stop_loops and card.get("stop_loops", False)
            return Version(number, engine, engine.tokenizer, *about, card)


@contextlib.contextmanager
def _blaming_the_export(path: str) -> Iterator[None]:
    try:
        yield
    except trust.UntrustedCode:
        raise
    except Exception as error:
        raise UserError(f"{path} does not load ({error}). Export the run again.") from error


class _CTranslate2:
    """A run's one export for CTranslate2. It has no number, so each that loads takes the next."""

    def __init__(self, run: RunDir, batch_size: int, stop_loops: bool) -> None:
        self.folder, self._run, self._batch_size = run.ctranslate2, run, batch_size
        self._loaded, self._search = 0, {} if stop_loops else {"stop_loops": False}

    def stamps(self) -> list[Stamp]:
        return [stamp] if (stamp := _stamp(self.folder, "model.bin")) else []

    def load(self, stamp: Stamp) -> Version:
        from tfm_paper.inference.engines.ctranslate2 import load_engine

        config = Config.for_run(self._run.path, **self._search)
        engine = load_engine(TrainedRun(self._run, config), self._batch_size, callers=len(LANES))
        self._loaded += 1
        about = config.beam_size, config.source_lang, config.target_lang
        card = SearchConfig.of(config)
        with contextlib.suppress(CorruptFileError):  # The engine needs none.
            card = records.read_record(os.path.join(self.folder, model_card.JSON), dict) | card
        return Version(self._loaded, engine, Tokenizer.load(self.folder), *about, card)


def _stamp(folder: str, *names: str) -> Stamp:
    """Changes when an export is made anew in the same place, and while `cp` is writing it."""
    paths = filter(files.exists, (os.path.join(folder, name) for name in names))
    return tuple(fact(path) for path in paths for fact in (files.size, files.modified))


Exports = _SavedModels | _CTranslate2
