"""Records a profile of a few training steps for TensorBoard, as `--profile_step` asks."""

import contextlib

import tensorflow as tf

_PROFILED_STEPS = 5


class Profiler:
    """Runs TensorFlow's profiler for five steps from `first_step` on, or never if that is 0."""

    def __init__(self, log_dir: str, first_step: int) -> None:
        self._log_dir = log_dir
        self._first_step = first_step
        self._profile = contextlib.ExitStack()

    def before_steps(self, next_step: int, count: int) -> None:
        """Starts or stops the profile, given that up to `count` steps are about to be taken."""
        steps_to_wait = self._first_step - next_step
        if steps_to_wait <= -_PROFILED_STEPS:
            self.close()
        elif 0 <= steps_to_wait < count:
            self.close()
            self._profile.enter_context(tf.profiler.experimental.Profile(self._log_dir))

    def close(self) -> None:
        self._profile.close()
