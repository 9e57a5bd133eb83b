"""Plots validation BLEU against minutes, from the TensorBoard logs of unbroken runs.

    python -m benchmarks.curves OUTPUT.png 'TITLE=RUN,RUN' 'TITLE=RUN' ...

Each title is a panel, and each run a line that is named after its preset.
"""

import argparse

import matplotlib.pyplot as plt
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.util.tensor_util import make_ndarray

from tfm_paper.storage.run_dir import RunDir


def curve(run: RunDir) -> tuple[list[float], list[float]]:
    """Returns the minutes since the first update, and the BLEU of each validation."""
    events = EventAccumulator(run.logs, size_guidance={"tensors": 0}).Reload()
    validations = events.Tensors("valid/bleu")
    minutes = [(event.wall_time - events.FirstEventTimestamp()) / 60 for event in validations]
    return minutes, [make_ndarray(event.tensor_proto).item() for event in validations]


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("output")
    parser.add_argument("panels", nargs="+")
    arguments = parser.parse_args()

    count = len(arguments.panels)
    figure, (row,) = plt.subplots(
        1, count, figsize=(3.6 * count, 3), squeeze=False, layout="constrained"
    )
    for axes, panel in zip(row, arguments.panels, strict=True):
        title, _, folders = panel.partition("=")
        for run in map(RunDir, folders.split(",")):
            axes.plot(*curve(run), marker=".", label=run.read_settings()["preset"])
        axes.set(title=title, xlabel="Minutes", xlim=0)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    row[0].set_ylabel("Validation BLEU, greedy search")
    figure.savefig(arguments.output, dpi=110)


if __name__ == "__main__":
    main()
