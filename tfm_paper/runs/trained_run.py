"""A trained run, opened once for whatever is done with it. Only `load_model` loads TensorFlow."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any, Self

from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.runs import trust
from tfm_paper.runs.provenance import Provenance, basis_of
from tfm_paper.storage import checkpoints
from tfm_paper.storage.checkpoints import EMBEDDINGS
from tfm_paper.storage.records import Arrays
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.model import Transformer


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    folder: RunDir
    config: Config

    @classmethod
    def open(
        cls, model_dir: str | os.PathLike[str], *, needs_weights: bool = True, **settings: Any
    ) -> Self:
        """Says at once if the folder holds no model. `settings` override the run's, unless None."""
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
        """Refuses a vocabulary that the weights were not trained with."""
        tokenizer, folder = Tokenizer.load(self.folder.path), self.folder
        state = checkpoints.first_state(
            checkpoints.to_translate_with(folder), Provenance.from_state
        )
        if state and state.completed(folder).basis.get("vocabulary") not in (
            None,
            tokenizer.digest,
        ):
            raise self._foreign_vocabulary()
        return tokenizer

    @property
    def weights(self) -> Arrays:
        return self._newest[1]

    @functools.cached_property
    def provenance(self) -> Provenance:
        """That of `weights`, with the figures that hold for these settings and the run's data."""
        state, weights = self._newest
        return state.completed(self.folder).checked(weights, basis_of(self.folder, self.config))

    def load_model(self) -> "Transformer":
        """Returns the model with its trained weights, in float32 however it was trained."""
        weights = self.weights

        from tfm_paper.model import new_model

        model = new_model(self.config, self.tokenizer)
        checkpoints.assign(checkpoints.by_name(model.weights), weights)
        return model

    def let_go_of_weights(self) -> None:
        """Frees their arrays, and keeps their `provenance`."""
        self.provenance  # noqa: B018
        vars(self).pop("_newest", None)

    @functools.cached_property
    def _newest(self) -> tuple[Provenance, Arrays]:
        """Read together and once, since the run may still be training."""
        pieces, candidates = len(self.tokenizer), checkpoints.to_translate_with(self.folder)
        state, (weights,) = checkpoints.first_good(candidates, Provenance.from_state, "weights")
        if EMBEDDINGS not in weights:
            raise UserError(f"The weights in {self.folder.path} are not a model's. Restore them.")
        if weights[EMBEDDINGS].shape[:1] != (pieces,):  # All that format 1 may have to go by.
            raise self._foreign_vocabulary()
        return state, weights

    def _foreign_vocabulary(self) -> UserError:
        path = self.folder.vocabulary
        return UserError(f"{path} is not the one that this run trained with. Restore it.")


def load_model(model_dir: str | os.PathLike[str]) -> "Transformer":
    """Returns a run's functional Keras model, from `[source, target]` ids to logits."""
    return TrainedRun.open(model_dir).load_model()
