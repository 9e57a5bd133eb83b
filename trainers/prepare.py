"""The `prepare` command."""

from tfm_paper import config as settings
from tfm_paper import storage
from tfm_paper.run_dir import RunDir
from trainers import command


def prepare(given: command.Given) -> None:
    """Does the data work of `train` ahead of time, and prints the corpus report.

    It takes all the flags of `train` and saves them, so that one recipe serves both commands.
    """
    from tfm_paper.data import preparation  # NumPy would slow --help down.

    config = settings.Config.for_run(given.pop("model_dir", ""), **given)
    preparation.check_corpus(config)
    run = RunDir(config.model_dir)
    with run.lock():
        frozen = bool(storage.list_dir(run.checkpoints))
        data = preparation.prepare(config, frozen=frozen)
        config.save()
    print(data.report.full())


def main() -> None:
    command.run(
        prepare,
        settings.RunConfig,
        settings.CorpusConfig,
        settings.VocabularyConfig,
        settings.ModelConfig,
        settings.TrainingConfig,
        settings.DeviceConfig,
        settings.SearchConfig,
    )


if __name__ == "__main__":
    main()
