"""Time and peak memory of `translate`, on a file and on that file ten times over.

    python -m benchmarks.translate --model_dir=RUN --input=FILE

Any other flag goes to `translate`.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tfm_paper.text.reading import read_lines


def measure(lines: list[str], flags: list[str]) -> None:
    """Translates `lines` in a process of its own, and prints a row of the table."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input.txt")
        path.write_bytes("".join(f"{line}\r\n" for line in lines).encode())
        argv = [sys.executable, "-m", "trainers.translate", f"--input={path}", *flags]
        start = time.perf_counter()
        with subprocess.Popen(argv, stdout=subprocess.PIPE) as process:
            assert process.stdout
            times = [time.perf_counter() - start for _ in process.stdout]
            _, status, usage = os.wait4(process.pid, 0)
    if status or len(times) != len(lines):
        sys.exit(f"translate failed: {len(lines):,} lines in, and {len(times):,} out.")
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = times[-1] - times[0]
    print(
        f"| {len(times):,} | {times[0]:.1f} s | {seconds:.1f} s | {megabytes:.0f} MB |", flush=True
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--input", required=True, help="source text, a sentence a line")
    args, flags = parser.parse_known_args()
    lines = list(read_lines(args.input))
    print("| Lines | To the first line | From there to the last | Peak memory |\n|---|---|---|---|")
    for repeats in (1, 10):
        measure(lines * repeats, flags)


if __name__ == "__main__":
    main()
