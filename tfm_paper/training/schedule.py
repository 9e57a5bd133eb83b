"""The learning rate (section 5.3). Steps count from 1."""

import math

from tfm_paper.config import Config


def learning_rate(step: int, config: Config) -> float:
    """Returns the learning rate at a step. It rises linearly until `warmup_steps`, and then falls.

    With `--schedule=paper`, it falls as 1 / √step. With `--schedule=linear`, it falls in a straight
    line to 0 at the end of `train_steps`. That line is never steeper than the warm-up, so in a run
    shorter than two warm-ups the rate starts to fall halfway through.
    """
    warmup = config.warmup_steps
    peak = config.learning_rate_scale * (config.d_model * warmup) ** -0.5
    if config.schedule == "paper":
        falling = math.sqrt(warmup / step)
    elif end := config.train_steps:
        falling = (end + 1 - step) / max(end + 1 - warmup, warmup)
    else:  # The run's length has not been chosen yet.
        falling = 1
    return peak * min(step / warmup, falling)
