"""Chooses the engine that translates: CTranslate2 where it can do the job, and else TensorFlow."""

from collections.abc import Sequence
from typing import Any

from tfm_paper.config.flags import setting
from tfm_paper.errors import UserError

ENGINES = ("auto", "tensorflow", "ctranslate2")


def engine_setting() -> Any:
    """Declares the `--engine` flag that `translate`, `evaluate` and `score` share."""
    return setting(
        "auto",
        "auto takes CTranslate2, which starts in a second. It takes TensorFlow for a GPU, an "
        "ensemble, --top_k, or a model that CTranslate2 cannot express.",
        choices=ENGINES,
    )


def choose_engine(engine: str, obstacles: Sequence[str]) -> str:
    """Returns "tensorflow" or "ctranslate2" for a value of `--engine`.

    Args:
        obstacles: The reasons why CTranslate2 cannot serve this run or this request, if any.
    """
    if engine not in ENGINES:
        raise UserError(f"--engine={engine} is not one of: {', '.join(ENGINES)}.")
    if engine == "ctranslate2" and obstacles:
        raise UserError(
            f"CTranslate2 cannot do this: {'; '.join(obstacles)}. Use --engine=tensorflow."
        )
    if engine != "auto":
        return engine
    if obstacles:
        return "tensorflow"

    import ctranslate2

    # On a GPU, CTranslate2 needs the system's CUDA libraries, while TensorFlow finds those of pip.
    return "tensorflow" if ctranslate2.get_cuda_device_count() else "ctranslate2"
