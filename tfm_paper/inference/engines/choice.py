"""Chooses whether CTranslate2 or TensorFlow runs the model when translating.

By default it is CTranslate2, unless there is a GPU or CTranslate2 lacks a feature that is needed.
"""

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
    """Returns the library that is to run the model, "tensorflow" or "ctranslate2".

    Args:
        engine: The value of `--engine`. "auto" gives CTranslate2, unless there is an obstacle or a
            GPU.
        obstacles: The reasons, if any, why CTranslate2 cannot run this model with these options.

    Raises:
        UserError: If `engine` is unknown, or is "ctranslate2" although there is an obstacle.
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
