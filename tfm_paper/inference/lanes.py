"""Several searches side by side, for a CPU on which each op has only one thread."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import TypeVar

import tensorflow as tf

Answer = TypeVar("Answer")


def lane_count() -> int:
    threading = tf.config.threading
    if threading.get_intra_op_parallelism_threads() != 1:
        return 1
    return max(threading.get_inter_op_parallelism_threads(), 1)


def in_lanes(answer: Callable[[list[str]], list[Answer]], texts: Sequence[str]) -> list[Answer]:
    """Returns `answer(texts)`, for which each lane's thread answers a share of the texts."""
    if (lanes := min(lane_count(), len(texts))) < 2:
        return answer(list(texts))
    # Dealt out in order of length, so that each lane has the same work.
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    shares = [order[lane::lanes] for lane in range(lanes)]
    with ThreadPoolExecutor(lanes) as pool:
        answers = pool.map(answer, [[texts[row] for row in share] for share in shares])
        found = dict(zip(chain(*shares), chain(*answers), strict=True))
    return [found[row] for row in range(len(texts))]
