"""What trained a set of weights, and what their figures rest on.

A figure is stored with its basis: digests of the weights and the pairs, and the settings that it
was measured with. It is believed only while those are the same.
"""

import contextlib
import dataclasses
import hashlib
import json
import zlib
from dataclasses import dataclass, field
from typing import Any, Self

from tfm_paper.config import Config
from tfm_paper.config.flags import each
from tfm_paper.config.settings import (
    DROPOUTS,
    CorpusConfig,
    LearningConfig,
    ModelConfig,
    SearchConfig,
)
from tfm_paper.data import splits
from tfm_paper.data.manifest import Manifest
from tfm_paper.errors import CorruptFileError
from tfm_paper.metrics import Scores
from tfm_paper.storage import checkpoints, records
from tfm_paper.storage.records import Arrays, Count
from tfm_paper.storage.run_dir import RunDir

Values = dict[str, str | bool | int | float | None]

RECIPE = (*DROPOUTS, "batch_tokens", *LearningConfig.names(), "seed", "precision")
EDITED = "weights that were changed after training"

MODEL = tuple(name for name in ModelConfig.names() if name not in (*DROPOUTS, "vocab_size"))

_SEARCH = (*SearchConfig.names(), "target_lang")
_FLAGS = {
    "validation": ("valid_file", "valid_source", "valid_target"),
    "test": ("test_file", "test_source", "test_target"),
}
_RESTS_ON = {
    "valid_loss": ("weights", *MODEL, "validation"),
    "valid": ("weights", *MODEL, "validation", *_SEARCH),
    "test": ("weights", *MODEL, "test", *_SEARCH),
}


@dataclass
class Stage:
    """A stretch of training on one corpus with one recipe."""

    data: str
    updates: Count
    recipe: Values

    @classmethod
    def of(cls, config: Config, data: str, updates: int = 0, loss: str = "") -> Self:
        """`loss` is the name of a user's own."""
        # The linear schedule's rates depend on the run's length.
        names = (*RECIPE, "train_steps") if config.schedule == "linear" else RECIPE
        names += ("corpus_weights",) if config.corpus_weights else ()
        recipe = {name: getattr(config, name) for name in names}
        return cls(data, updates, recipe | ({"loss": loss} if loss else {}))

    @property
    def loss(self) -> str:
        return str(self.recipe.get("loss", ""))

    def has_the_recipe_of(self, other: Self) -> bool:
        return self.whole_recipe == other.recipe

    @property
    def whole_recipe(self) -> Values:
        """A setting that is newer than this stage had its default."""
        defaults = Config.defaults()
        return {name: defaults[name] for name in RECIPE} | self.recipe


@dataclass(frozen=True)
class Origin:
    """The pretrained model that weights descend from. Its terms pass on with them."""

    name: str
    license: str
    credit: str
    card: str  # Its own, in its makers' words.


@dataclass(frozen=True)
class Figures:
    """Each is None if there was no time for it, or no such set."""

    valid_loss: float | None
    valid: Scores | None
    test: Scores | None


@dataclass(frozen=True)
class Provenance:
    """What any `state.json` says of its weights. Only `final/` has `weights` to `untouched`."""

    step: Count
    data: str = ""
    history: list[Stage] = field(default_factory=list)  # From those of `init_from` on.
    basis: Values = field(default_factory=dict)
    weights: str | None = None
    valid_loss: float | None = None
    valid: Scores | None = None
    test: Scores | None = None
    overlap: dict[str, Count] = field(default_factory=dict)  # By set: sources also in training.
    untouched: Figures | None = None  # Those of the weights that fine-tuning started from.
    origin: Origin | None = None

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Self:
        return records.convert(state, cls)

    def completed(self, run: RunDir) -> Self:
        """Format 1 stored no history and no basis. The folder's settings and data stand in."""
        if self.origin or self.basis.keys() >= set(splits.NAMES):
            return self
        config = Config.for_run(run.path)
        basis = basis_of(run, config)
        if manifest := Manifest.read(run):
            basis["vocabulary"] = manifest.vocabulary
        overlap = self.overlap or (manifest.report.overlap if manifest else {})
        history = self.history or [Stage.of(config, self.data, self.step)]
        return dataclasses.replace(self, history=history, basis=basis | self.basis, overlap=overlap)

    def checked(self, weights: Arrays, basis: Values) -> Self:
        """Returns this without the figures that rest on other weights, or on another basis."""
        # Where the folder has lost a set, only its flags are left to go by.
        lost = {name: "lost" for name, flags in _FLAGS.items() if differ(self.basis, basis, *flags)}
        basis = lost | basis | {"weights": digest(weights)}
        figures = (figure for figure, keys in _RESTS_ON.items() if differ(self.basis, basis, *keys))
        stale: dict[str, Any] = dict.fromkeys(figures)
        for figure, name in (("valid", "validation"), ("test", "test")):  # All that format 1 tells.
            scores = getattr(self, figure)
            if scores and basis.get(f"{name}_pairs", scores.sentences) != scores.sentences:
                stale[figure] = None
        if differ(self.basis, basis, "weights"):
            stale["weights"] = EDITED
        return dataclasses.replace(self, **stale)


def basis_of(run: RunDir, config: Config) -> Values:
    """Returns what a figure would rest on now. A set that the folder lacks is left out."""
    settings = (*MODEL, *_SEARCH, "label_smoothing", "average_checkpoints")
    basis = {name: getattr(config, name) for name in settings}
    for name in splits.NAMES:
        basis |= {flag: ",".join(each(getattr(config, flag))) for flag in _FLAGS[name]}
        with contextlib.suppress(CorruptFileError):
            pairs = splits.read_stored(run.data, name)
            basis[name] = hashlib.sha256(json.dumps(pairs).encode()).hexdigest()
            basis[f"{name}_pairs"] = len(pairs)
    return basis


def name_of(loss: object) -> str:
    """Returns what a run notes of a user's loss, whose code it cannot hold."""
    return "" if loss is None else getattr(loss, "__name__", type(loss).__name__)


def digest(weights: Arrays) -> str:
    checksums = sorted((name, zlib.crc32(array.tobytes())) for name, array in weights.items())
    return hashlib.sha256(repr(checksums).encode()).hexdigest()


def differ(then: Values, now: Values, *keys: str) -> bool:
    """What only one side knows is no evidence of a change."""
    return any(then[key] != now[key] for key in keys if key in then and key in now)


def rewound(history: list[Stage], updates: int) -> list[Stage]:
    """Returns the history of the weights that were there so many updates before its end."""
    left, stages = sum(stage.updates for stage in history) - updates, []
    for stage in history:
        if left > 0 and stage.updates:
            stages.append(dataclasses.replace(stage, updates=min(stage.updates, left)))
        left -= stage.updates
    return stages


def write_down(run: RunDir, config: Config) -> None:
    """Completes a format-1 run's states on disk, before `config` changes its settings or data."""
    for checkpoint in checkpoints.to_translate_with(run):
        with contextlib.suppress(CorruptFileError):  # Whoever needs that one warns of it.
            found = checkpoint.state(Provenance.from_state)
            if (whole := found.completed(run)) is found:
                continue
            # If its sets were deleted, other flags bring back others, and so may the same flags.
            same_corpus = CorpusConfig.of(config) == CorpusConfig.of(Config.for_run(run.path))
            lost = not same_corpus or (found.weights and checkpoints.saved_steps(run))
            basis = (dict.fromkeys(splits.NAMES, "lost") if lost else {}) | whole.basis
            added = {"history": dataclasses.asdict(whole)["history"], "basis": basis}
            added |= {"overlap": whole.overlap} if found.weights else {}
            checkpoint.write_state(checkpoint.state(dict) | added)
