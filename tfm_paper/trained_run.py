"""A trained run, opened once for whatever is done with it. Only `load_model` loads TensorFlow."""

import dataclasses
import functools
import os
from typing import TYPE_CHECKING, Any, Self

from tfm_paper import checkpoints
from tfm_paper.config import Config
from tfm_paper.errors import UserError
from tfm_paper.run_dir import RunDir
from tfm_paper.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.model import Transformer


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    folder: RunDir
    config: Config

    @classmethod
    def open(
        cls, model_dir: str | os.PathLike[str], *, needs_weights: bool = True, **search: Any
    ) -> Self:
        """Says at once if the folder holds no model. `search` overrides all that is not None."""
        folder = RunDir(model_dir)
        if not folder.read_settings() or (needs_weights and not checkpoints.has_weights(folder)):
            raise UserError(
                f"{folder.path} holds no trained model. Give --model_dir the folder of a run, "
                "or make one with: python -m trainers.train --model_dir=FOLDER"
            )
        given = {name: value for name, value in search.items() if value is not None}
        return cls(folder, Config.for_run(folder.path, **given))

    @functools.cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer.load(self.folder.path)

    def load_model(self) -> "Transformer":
        """Returns the model with its trained weights, in float32 however it was trained."""
        tokenizer, weights = self.tokenizer, checkpoints.trained_weights(self.folder)

        from tfm_paper.model import new_model

        model = new_model(self.config, tokenizer)
        checkpoints.assign(checkpoints.by_name(model.weights), weights)
        return model
