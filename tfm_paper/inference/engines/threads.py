"""Runs several TensorFlow searches in parallel, since a small model cannot keep all cores busy."""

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
    """Tunes glibc's allocator, and for a small `d_model` gives each TensorFlow op one thread.

    Both affect the whole process, so this is done only in our command-line tools, and not in a
    program that imports the package.
    """
    if not cpu.is_claimed():
        return
    cpu.keep_freed_memory()
    if d_model <= cpu.NARROW and not tf.config.list_physical_devices("GPU"):
        cpu.set_threads(within_op=1, across_ops=cpu.cores())


def thread_count(texts: int) -> int:
    """Returns how many beam searches to run in parallel threads for a given number of texts.

    If each op uses one thread, that is one for each core. Otherwise it is at most two, so that one
    search can use the cores while the other is between ops.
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
