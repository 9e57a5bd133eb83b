"""The `train` command, which trains a model and prints its scores."""

import shlex
import sys

import tfm_paper
from tfm_paper.config import Config, settings
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.training import tpu_runtime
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
    if given.get("strategy") == "tpu" and given.get("tpu", "local") == "local":
        tpu_runtime.select_pjrt()  # Already here, since a bucket is read with TensorFlow.
    config = Config.for_run(given.pop("model_dir", ""), **given)
    if not (result := tfm_paper.train(config)):
        return

    from tfm_paper.runs.model_card import current_export  # NumPy would slow --help down.
    from tfm_paper.runs.trained_run import TrainedRun

    run = TrainedRun(folder := RunDir(config.model_dir), config)
    print(f"Trained for {result.step:,} step{'s' * (result.step != 1)} on {result.data}.")
    unseen = "not trained on in this run" if config.init_from else "never trained on"
    for name, scores in (("validation", result.valid), ("test", result.test)):
        if scores:
            about = unseen
            if seen := run.provenance.overlap.get(name):
                about = f"with {seen:,} of its source sentences in the training set"
            print(f"{name.capitalize()} set, {about}: {scores}")
    if before := run.provenance.parent:
        gain = "" if before.valid_loss != result.valid_loss else ", which brought no gain"
        print(f"Before and after fine-tuning{gain}:")
        print(f"  {'Validation loss':<26}{before.valid_loss:.3f} → {result.valid_loss:.3f}")
        sets = {
            "Validation": (before.valid, result.valid),
            "Test": (before.test, result.test),
            "Parent's validation": (before.parent_valid, run.provenance.parent_valid),
        }
        for name, (old, new) in sets.items():
            if old and new:
                print(f"  {name + ' BLEU':<26}{old.bleu:.2f} → {new.bleu:.2f}")
                print(f"  {name + ' chrF':<26}{old.chrf:.2f} → {new.chrf:.2f}")
    if export := current_export(run):
        print(f"Exported {result.weights} to {export}")
    sys.stdout.flush()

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
