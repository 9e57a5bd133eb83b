"""The `train` command."""

import shlex
import sys

import tfm_paper
from tfm_paper import config as settings
from tfm_paper.run_dir import RunDir
from trainers import command

GROUPS = (
    settings.RunConfig,
    settings.CorpusConfig,
    settings.VocabularyConfig,
    settings.ModelConfig,
    settings.TrainingConfig,
    settings.LearningConfig,
    settings.DeviceConfig,
    settings.SearchConfig,
)


def train(given: command.Given) -> None:
    """Trains a translator and exports it. Repeating the command resumes the run.

    The defaults shown are those of --preset=tiny.
    """
    config = settings.Config.for_run(given.pop("model_dir", ""), **given)
    if not (result := tfm_paper.train(config)):
        return
    folder = RunDir(config.model_dir)
    print(f"Trained for {result.step:,} steps on {result.data}.")
    for name, scores in (("Validation", result.valid), ("Test", result.test)):
        if scores:
            print(f"{name} set, never trained on: {scores}")
    print(
        f"Exported {result.weights} to {folder.export}/{folder.export_versions()[-1]}", flush=True
    )

    flag = shlex.quote(f"--model_dir={folder.path}")
    text = "我爱你" if config.is_demo else "'A sentence.'"
    print(
        "\nNext:\n"
        f"  echo {text} | python -m trainers.translate {flag}\n"
        f"  python -m trainers.explain {flag} --text={text} --output=explain.html\n"
        f"  python -m trainers.serve {flag}\n"
        f"  tensorboard --logdir {shlex.quote(folder.logs)}",
        file=sys.stderr,
    )


def main() -> None:
    command.run(train, *GROUPS)


if __name__ == "__main__":
    main()
