"""The `prepare` command, which turns a corpus into token ids without training on it."""

from tfm_paper.config import Config
from trainers import command, train


def prepare(given: command.Given) -> None:
    """Does the data work of `train` ahead of time, and prints the corpus report.

    It takes all the flags of `train` and saves them, so that one flagfile serves both commands.
    """
    from tfm_paper.runs.setup import prepare_run  # NumPy would slow --help down.

    config = Config.for_run(given.pop("model_dir", ""), **given)
    print(prepare_run(config).report.full(config.weights))


def main() -> None:
    command.run(prepare, *train.GROUPS)


if __name__ == "__main__":
    main()
