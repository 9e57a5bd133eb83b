"""The errors for mistakes that a user can correct, and helpers that word them."""

import functools
import importlib.util
import logging

log = logging.getLogger(__name__)


class UserError(ValueError):
    """A mistake in a setting, a file or a folder. The message names the cause and the remedy.

    The commands print it without a traceback and exit with status 2.

    Example:
        >>> try:
        ...     tfm_paper.Config(num_layers=0)
        ... except tfm_paper.UserError as error:
        ...     print(error)
        --num_layers=0 must be at least 1.
    """


class CorruptFileError(UserError):
    """The error for a file in a run's folder, such as a checkpoint, that is missing or damaged.

    Callers catch it to use an older file instead, or to tell the user how to repair the run.
    """

    def __init__(self, path: str, cause: object) -> None:
        super().__init__(f"{path} is damaged ({ascii(str(cause)[:200])[1:-1]}).")


@functools.lru_cache(maxsize=1024)
def warn_once(message: str) -> None:
    """Logs a warning, unless the same message has been logged already.

    The code that reads a corpus uses it, since each file is read several times.
    """
    log.warning("%s", message)


def how_to_install(extra: str) -> str:
    # By path: the project is not on PyPI, where its name could fetch a stranger's package.
    return (
        f"Install tfm-paper again from its wheel or git URL with [{extra}], "
        f"or in a clone run: pip install -e '.[{extra}]'"
    )


def require_extra(extra: str, *modules: str) -> None:
    """Raises a `UserError` that says which optional extra to install, if a module is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UserError(
                f"This needs the package {module}, which comes with the '{extra}' extra. "
                + how_to_install(extra)
            )
