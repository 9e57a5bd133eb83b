"""Progress of long work: a bar on a terminal, plain lines in a log file."""

import io
import sys

from tqdm import tqdm


class _Lines(io.TextIOBase):
    """Turns each redraw of a bar into a line of its own."""

    def write(self, text: str) -> int:
        if line := text.strip():
            print(line, file=sys.stderr, flush=True)
        return len(text)


def progress_bar(description: str, unit: str, total: int | None = None, done: int = 0) -> tqdm:
    """Returns a tqdm bar on standard error. Work that ends quickly shows none."""
    terminal = sys.stderr.isatty()
    of_total, remaining = ("/{total_fmt}", "<{remaining}") if total else ("", "")
    counts = "{n_fmt}" + of_total + " {unit} [{elapsed}" + remaining
    return tqdm(
        desc=description,
        unit=unit,
        total=total,
        initial=done,
        file=sys.stderr if terminal else _Lines(),
        bar_format=("{l_bar}{bar}| " if terminal and total else "{desc}: ") + counts + "{postfix}]",
        delay=1 if terminal else 30,
        mininterval=0.2 if terminal else 30,
        maxinterval=60,
        miniters=0,
        dynamic_ncols=terminal,
        leave=False,
    )
