"""Standard error as users should see it."""

import contextlib, logging


@contextlib.contextmanager
def quiet_tensorflow():
    log = logging.getLogger("tfm_paper")
    log.addHandler(logging.StreamHandler())
    log.setLevel("INFO")
    log.propagate = False
    yield
