"""Runs several beam searches in parallel threads, for the TensorFlow engine.

With a small model, a single search cannot keep all the processor's cores busy.
"""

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
    """Sets up the process's memory allocator and TensorFlow's threads for fast translation.

    glibc is told to keep freed memory for reuse. On a CPU, a model with a small `d_model` also gets
    one thread for each TensorFlow op. These settings affect the whole process, so they are made
    only in this package's command-line tools. In any other program, this function does nothing.
    """
    if not cpu.is_claimed():
        return
    cpu.keep_freed_memory()
    if d_model <= cpu.NARROW and not tf.config.list_physical_devices("GPU"):
        cpu.set_threads(within_op=1, across_ops=cpu.cores())


def thread_count(texts: int) -> int:
    """Returns how many beam searches to run in parallel threads for a given number of texts.

    If TensorFlow gives each op a single thread, there is up to one search for each core. Otherwise
    there are at most two searches: each op then uses all the cores, and the second search only
    fills the pauses between the first search's ops.
    """
    threading = tf.config.threading
    if threading.get_intra_op_parallelism_threads() == 1:
        return min(threading.get_inter_op_parallelism_threads(), texts)
    command_on_cpu = cpu.is_claimed() and not tf.config.list_physical_devices("GPU")
    return min(cpu.cores(), 2) if command_on_cpu and texts >= _ENOUGH_FOR_TWO else 1


def in_threads(graph: Graph, texts: Sequence[str]) -> list[list[Hypothesis]]:
    """Translates texts with a graph, splitting them among parallel threads where that is faster."""
    found: list[list[Hypothesis]] = [[] for _ in texts]

    def translate(rows: range) -> None:
        encoded = np.array([texts[row].encode(errors="replace") for row in rows], object)
        translations, scores = (np.asarray(output).tolist() for output in graph(encoded))
        for row, row_texts, row_scores in zip(rows, translations, scores, strict=True):
            found[row] = [
                Hypothesis(t.decode(), s) for t, s in zip(row_texts, row_scores, strict=True)
            ]

    threads = thread_count(len(texts))
    if threads < 2:
        translate(range(len(texts)))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(translate, [range(i, len(texts), threads) for i in range(threads)]))
    return found
