"""The hardware that every contender gets."""

import os


def device() -> str:
    """Returns "cuda" if the comparison has lent this process a GPU, and otherwise "cpu"."""
    return "cuda" if os.environ.get("CUDA_VISIBLE_DEVICES") else "cpu"
