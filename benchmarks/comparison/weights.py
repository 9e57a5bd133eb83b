"""Untrained weights that end every translation at the same step.

Speed does not depend on what the weights are, but the work does depend on when a search stops.
With these, the real `translate` does a known amount of it, and its output shows that it did.
"""

import numpy as np

from tfm_paper.config import Config
from tfm_paper.model import new_model
from tfm_paper.storage import checkpoints
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.tokenizer import Tokenizer


def save_clockwork(config: Config) -> None:
    """Gives a prepared run random weights that write 16 words, and then EOS."""
    run, tokenizer = RunDir(config.model_dir), Tokenizer.load(config.model_dir)
    weights = checkpoints.values(checkpoints.by_name(new_model(config, tokenizer).weights))
    embedding = weights["embedding/embeddings"]

    # Two columns of the positional encoding make a clock: sin(0.205 position) falls below the
    # other, a sine that stays near 0, between positions 15 and 16. Nothing else may write there.
    clock = [config.d_model * 11 // 64, config.d_model - 2]
    embedding[:, clock] = 0
    for name, array in weights.items():
        if name.endswith(("attention_output/kernel", "outer/kernel")):
            array[..., clock] = 0

    # Only pieces that start a word can win, so words count the pieces of a translation.
    embedding[[piece == "▁" or not piece.startswith("▁") for piece in tokenizer.pieces]] = 0
    embedding[Tokenizer.EOS, clock] = np.array([-1, 1]) * 2_000
    checkpoints.Checkpoint.final(run).save({"step": 0}, weights=weights)
