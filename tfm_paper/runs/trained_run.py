"""Opens a trained run for translating, exporting or fine-tuning."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any, Self

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.runs import trust
from tfm_paper.runs.alignment_rule import AlignmentRule
from tfm_paper.runs.provenance import Provenance, current_inputs
from tfm_paper.storage import checkpoints
from tfm_paper.storage.arrays import Arrays, weights_digest
from tfm_paper.storage.checkpoints import EMBEDDINGS
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.model import Transformer


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    """A run's settings, tokenizer and newest weights. Each is read when it is first needed."""

    folder: RunDir
    config: Config

    @classmethod
    def open(
        cls, model_dir: str | os.PathLike[str], *, needs_weights: bool = True, **settings: Any
    ) -> Self:
        """Returns a folder's `TrainedRun`, or raises `UserError` if it holds no trained model.

        Args:
            needs_weights: Whether the folder must have a checkpoint or final weights. Pass False to
                accept a folder that has only the run's settings and an exported model.
            settings: Values to use in place of the saved settings. A value of None is ignored.
        """
        folder = RunDir(model_dir)
        if not folder.read_settings() or (needs_weights and not checkpoints.has_weights(folder)):
            raise UserError(
                f"{folder.path} holds no trained model. Give --model_dir the folder of a run, "
                "or make one with: python -m trainers.train --model_dir=FOLDER"
            )
        given = {name: value for name, value in settings.items() if value is not None}
        config = Config.for_run(folder.path, **given)
        trust.check_classes(config)
        return cls(folder, config)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        """The run's tokenizer. Raises `UserError` if the weights were trained with another one."""
        tokenizer = Tokenizer.load(self.folder.path)
        candidates = checkpoints.to_translate_with(self.folder)
        state = checkpoints.first_state(candidates, Provenance.from_state)
        if state and state.inputs.get("vocabulary", tokenizer.digest) != tokenizer.digest:
            raise self._wrong_vocabulary()
        return tokenizer

    @property
    def weights(self) -> Arrays:
        """The newest intact weights, as NumPy arrays by name."""
        return self._newest[1]

    @functools.cached_property
    def digest(self) -> str:
        """A hash that identifies the run's newest weights."""
        return weights_digest(self.weights)

    @functools.cached_property
    def provenance(self) -> Provenance:
        """The record of how the newest weights were trained, and how well they scored.

        A score is left out if the weights, settings or data that it was measured on have changed.
        """
        inputs = current_inputs(self.folder, self.config) | {"weights": self.digest}
        return self._newest[0].without_stale_metrics(inputs)

    @property
    def alignment_rule(self) -> AlignmentRule:
        """Which attention aligns words: the one chosen for these weights, or else a fixed one."""
        chosen = self.provenance.alignment
        fits = chosen and chosen.layer < self.config.depths[1]
        return chosen if chosen and fits else AlignmentRule.default(self.config)

    def load_model(self) -> "Transformer":
        """Returns the Keras model with its trained weights, in float32 however it was trained."""
        weights = self.weights  # Read first, so that damage is reported before TensorFlow loads.

        from tfm_paper.model import new_model

        model = new_model(self.config, self.tokenizer)
        checkpoints.assign(checkpoints.by_name(model.weights), weights)
        return model

    def free_weights(self) -> None:
        """Drops the cached weight arrays to save memory. `provenance` can still be read cheaply."""
        self.provenance  # noqa: B018  (It is cached while the weights are still there.)
        vars(self).pop("_newest", None)

    @functools.cached_property
    def _newest(self) -> tuple[Provenance, Arrays]:
        """The newest undamaged weights' training record, and the weights themselves.

        Both are read in one go so that they match, even if another process is still training the
        run and saving newer checkpoints.
        """
        vocabulary_size = len(self.tokenizer)
        candidates = checkpoints.to_translate_with(self.folder)
        state, (weights,) = checkpoints.load_first_intact(
            candidates, Provenance.from_state, "weights"
        )
        if EMBEDDINGS not in weights:
            raise UserError(f"The weights in {self.folder.path} are not a model's. Restore them.")
        if weights[EMBEDDINGS].shape[:1] != (vocabulary_size,):
            raise self._wrong_vocabulary()
        return state, weights

    def _wrong_vocabulary(self) -> UserError:
        path = self.folder.vocabulary
        return UserError(f"{path} is not the one that this run trained with. Restore it.")


def load_model(model_dir: str | os.PathLike[str]) -> "Transformer":
    """Returns a run's functional Keras model, which maps `[source, target]` ids to logits.

    Example:
        >>> model = tfm_paper.load_model("runs/demo")
        >>> tokenizer = tfm_paper.Tokenizer.load("runs/demo")
        >>> logits = model([np.array([tokenizer.encode("我爱你。")]), np.array([[tokenizer.BOS]])])
        >>> tokenizer.decode(np.argmax(logits[0], axis=-1))  # The likeliest first piece.
        'I'
    """
    return TrainedRun.open(model_dir).load_model()
