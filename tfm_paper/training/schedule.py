"""The learning rate (section 5.3). Steps count from 1."""

import math

from tfm_paper.config import Config


def learning_rate(step: int, config: Config) -> float:
    """Returns the learning rate, which rises until `warmup_steps` and then falls as 1 / √step.

    The linear schedule rises to the same peak, and then falls linearly to 0 at `train_steps`. It
    never falls faster than it rose, so in a very short run it peaks halfway.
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
