"""Opens a run's model for inference."""

import dataclasses
from collections.abc import Sequence

from tfm_paper import checkpoints
from tfm_paper.config import Config
from tfm_paper.data.vocabulary import load_vocabulary
from tfm_paper.errors import UserError
from tfm_paper.inference.engine import BATCH_SIZE
from tfm_paper.inference.graph import TranslationGraph
from tfm_paper.model import Transformer
from tfm_paper.run_dir import RunDir


def new_model(config: Config, precision: str = "float32") -> Transformer:
    """Builds a run's model with fresh weights. `vocab_size` was a ceiling: the vocabulary decides."""
    pieces = len(load_vocabulary(RunDir(config.model_dir)))
    return Transformer(dataclasses.replace(config, vocab_size=pieces), dtype=precision)


def load_model(config: Config) -> Transformer:
    """Returns a run's model with its trained weights, in float32 however it was trained."""
    _, weights = checkpoints.trained_weights(RunDir(config.model_dir))
    model = new_model(config)
    checkpoints.assign(checkpoints.by_name(model.weights), weights)
    return model


def load_graph(configs: Sequence[Config], batch_size: int = BATCH_SIZE) -> TranslationGraph:
    """Returns the graph of one run, or of an ensemble. The first run's search settings hold."""
    first, *others = (load_vocabulary(RunDir(c.model_dir)).serialized_model_proto() for c in configs)
    for config, vocabulary in zip(configs[1:], others, strict=True):
        if vocabulary != first:
            raise UserError(
                f"{config.model_dir} and {configs[0].model_dir} have different vocabularies, so they "
                "cannot decode together. Train an ensemble's runs on the same data, with other seeds."
            )
    shared = dataclasses.replace(configs[0], max_length=min(c.max_length for c in configs))
    return TranslationGraph([load_model(config) for config in configs], first, shared, batch_size)
