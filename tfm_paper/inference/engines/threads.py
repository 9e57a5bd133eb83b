"""Several searches side by side, so that no core of a CPU waits for a small op of another."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from tfm_paper import cpu
from tfm_paper.inference.engines import Hypothesis

# Maps strings `[batch]` to translations and their scores, each `[batch, n_best]`.
Graph = Callable[[np.ndarray], Sequence[np.ndarray | tf.Tensor]]

_ENOUGH_FOR_TWO = 32  # Sentences. With fewer, each search would spend its time reading the weights.


def tune_for_decoding(d_model: int) -> None:
    """Tunes the allocator, and gives a narrow model a whole search on each core of a CPU.

    Both hold for the whole process, so a program that uses us as a library is left as it is.
    """
    if not cpu.is_claimed():
        return
    cpu.keep_freed_memory()
    if d_model <= cpu.NARROW and not tf.config.list_physical_devices("GPU"):
        cpu.set_threads(within_op=1, across_ops=cpu.cores())


def thread_count(texts: int) -> int:
    """Returns one for each core if an op has one thread. Otherwise a second fills the gaps."""
    threading = tf.config.threading
    if threading.get_intra_op_parallelism_threads() == 1:
        return min(threading.get_inter_op_parallelism_threads(), texts)
    own_cpu = cpu.is_claimed() and not tf.config.list_physical_devices("GPU")
    return min(cpu.cores(), 2) if own_cpu and texts >= _ENOUGH_FOR_TWO else 1


def in_threads(graph: Graph, texts: Sequence[str]) -> list[list[Hypothesis]]:
    """Returns an engine's answer, for which each thread has `graph` translate some of the texts."""
    found: list[list[Hypothesis]] = [[] for _ in texts]

    def translate(rows: list[int]) -> None:
        text = np.array([texts[row].encode(errors="replace") for row in rows], object)
        for row, *own in zip(rows, *(np.asarray(x).tolist() for x in graph(text)), strict=True):
            found[row] = [Hypothesis(t.decode(), score) for t, score in zip(*own, strict=True)]

    # Dealt out in order of length, so that each thread has the same work.
    order = sorted(range(len(texts)), key=lambda row: len(texts[row]))
    if (threads := thread_count(len(texts))) < 2:
        translate(order)
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(translate, [order[i::threads] for i in range(threads)]))
    return found
