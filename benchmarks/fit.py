"""Trains with Keras's `fit` on the batches of a finished run of `train`, and compares the two.

    python -m benchmarks.fit RUN NEW_FOLDER

`RUN` must have the paper's recipe, as `tiny` does, and a test set.
"""

import argparse
import dataclasses
import json
import math
import statistics
import time
from pathlib import Path
from typing import Any

import keras

import tfm_paper
from tfm_paper import metrics
from tfm_paper.data import splits
from tfm_paper.runs.trained_run import TrainedRun


class StopAtUpdate(keras.callbacks.Callback):
    """Stops after a number of updates, and keeps their time and the last weights."""

    def __init__(self, updates: int) -> None:
        super().__init__()
        self.updates = updates
        self.times: list[float] = []

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self.times.append(time.perf_counter())
        if len(self.times) == self.updates:
            self.model.stop_training = True
            self.last_weights = self.model.get_weights()  # `fit` ends by taking their average.


def bleu(run: TrainedRun) -> str:
    """Scores a run on its validation and test sets, as `train` does."""
    translator = tfm_paper.Translator.load(run.folder.path, engine="tensorflow", protect=False)
    scores = []
    for name in splits.NAMES:
        sources, references = zip(*splits.read_stored(run.folder.data, name), strict=True)
        translations = translator.translate(sources, split_sentences=False)
        score = metrics.score(translations, references, run.config.target_lang)
        scores.append(f"{name} BLEU {score.bleu:.2f}")
    return ", ".join(scores)


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("run")
    parser.add_argument("folder")
    arguments = parser.parse_args()
    run = TrainedRun.open(arguments.run)
    updates = run.provenance.step
    rows = map(json.loads, Path(run.folder.metrics).read_text().splitlines())
    logged = [row for row in rows if "target_tokens" in row]
    tokens = logged[-1]["target_tokens"]

    data = tfm_paper.prepare(dataclasses.replace(run.config, model_dir=arguments.folder))
    keras.utils.set_random_seed(data.config.seed)
    model = tfm_paper.build_transformer(data.config)
    schedule = tfm_paper.TransformerSchedule.of(data.config)
    adam = keras.optimizers.Adam(schedule, 0.9, 0.98, 1e-9, use_ema=True, ema_momentum=0.998)
    model.compile(
        adam, tfm_paper.TokenCrossentropy(data.config.label_smoothing), metrics=["accuracy"]
    )
    epochs, stop = math.ceil(updates / len(data.train)), StopAtUpdate(updates)
    model.fit(data.train, epochs=epochs, callbacks=[stop], verbose=2, shuffle=False)

    speeds = [row["target_tokens_per_second"] for row in logged[1:]]  # The first has the start.
    print(f"{updates:,} updates, {tokens:,} target tokens")
    print(f"train: {statistics.harmonic_mean(speeds):,.0f} tokens/s, {bleu(run)}")
    print(f"fit: {tokens / (stop.times[-1] - stop.times[0]):,.0f} tokens/s")
    for name, weights in {"last": stop.last_weights, "averaged": model.get_weights()}.items():
        model.set_weights(weights)
        tfm_paper.save_model(model, arguments.folder, overwrite=name == "averaged")
        print(f"fit, {name} weights: {bleu(TrainedRun.open(arguments.folder))}")


if __name__ == "__main__":
    main()
