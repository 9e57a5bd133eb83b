"""The learning rate (section 5.3). Steps count from 1."""

import math

from tfm_paper.config import Config


def learning_rate(step: int, config: Config) -> float:
    """Rises in a straight line until `warmup_steps`, and then falls as 1 / √step.

    The linear schedule rises to the same peak, and falls in a straight line that ends when the
    steps do. It falls no faster than it rose, so a short run turns back halfway.
    """
    warmup = config.warmup_steps
    peak = config.learning_rate_scale * (config.d_model * warmup) ** -0.5
    if config.schedule == "paper":
        falling = math.sqrt(warmup / step)
    elif end := config.train_steps:
        falling = (end + 1 - step) / max(end + 1 - warmup, warmup)
    else:  # The clock has not chosen the end yet.
        falling = 1
    return peak * min(step / warmup, falling)
