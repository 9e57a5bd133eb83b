"""Shows the progress of long tasks, as a bar on a terminal or as plain lines in a log file."""

import io
import sys

from tqdm import tqdm


class _LineWriter(io.TextIOBase):
    """A stream that prints each redraw of a progress bar as a separate line, to suit log files."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)


def progress_bar(description: str, unit: str, total: int | None = None, done: int = 0) -> tqdm:
    """Returns a tqdm progress bar that writes to standard error.

    On a terminal it appears after a second. In a log file it prints a line every 30 seconds, so a
    short task prints nothing.

    Args:
        description: The label in front of the bar.
        unit: What is being counted, such as "lines".
        total: How many units there are in all, if that is known.
        done: How many units are already done, as when a run resumes.
    """
    terminal = sys.stderr.isatty()
    label = "{l_bar}{bar}| " if terminal and total else "{desc}: "
    if total:
        counts = "{n_fmt}/{total_fmt} {unit} [{elapsed}<{remaining}{postfix}]"
    else:
        counts = "{n_fmt} {unit} [{elapsed}{postfix}]"
    return tqdm(
        desc=description,
        unit=unit,
        total=total,
        initial=done,
        file=sys.stderr if terminal else _LineWriter(),
        bar_format=label + counts,
        delay=1 if terminal else 30,
        mininterval=0.2 if terminal else 30,
        maxinterval=60,
        miniters=0,
        dynamic_ncols=terminal,
        leave=False,
    )
