"""The errors that a user can mend."""

import importlib.util


class UserError(ValueError):
    """A mistake in a setting, a file or a folder. The message names the cause and the remedy.

    The commands print it without a traceback and exit with status 2.
    """


def require_extra(extra: str, *modules: str) -> None:
    """Says what to install if one of `modules`, which the `extra` brings, is missing."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise UserError(
                f"This needs the package {module}, which comes with the '{extra}' extra. "
                f"Run: pip install 'tfm-paper[{extra}]'"
            )
