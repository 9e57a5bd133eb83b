"""The hardware that every contender gets."""

import os


def cores() -> int:
    """Returns the number of cores that this process may use, which `taskset` can lower."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def device() -> str:
    """Returns "cuda" if the comparison has lent this process a GPU, and otherwise "cpu"."""
    return "cuda" if os.environ.get("CUDA_VISIBLE_DEVICES") else "cpu"
