"""The `prepare` command."""

from tfm_paper.config import Config
from tfm_paper.run_dir import RunDir
from trainers import command, train


def prepare(given: command.Given) -> None:
    """Does the data work of `train` ahead of time, and prints the corpus report.

    It takes all the flags of `train` and saves them, so that one recipe serves both commands.
    """
    from tfm_paper.data.prepare import check_corpus  # NumPy would slow --help down.
    from tfm_paper.training import checks
    from tfm_paper.training.train import prepare_run

    config = Config.for_run(given.pop("model_dir", ""), **given)
    run = RunDir(config.model_dir)
    check_corpus(run, config)
    with run.lock():
        checks.check_run(run, config)
        data = prepare_run(run, config)
    print(data.report.full())


def main() -> None:
    command.run(prepare, *train.GROUPS)


if __name__ == "__main__":
    main()
