"""Threads, the allocator and oneDNN: what makes TensorFlow faster on a CPU, set for the user."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From glibc's malloc.h.
NARROW = 256  # Up to this d_model, an op is over before a second core has woken.

_claimed = False


def claim_process() -> None:
    """Says that this process is a command's own, and not that of a program which uses us."""
    global _claimed
    _claimed = True


def is_claimed() -> bool:
    return _claimed


def cores() -> int:
    """Returns the number of cores that this process may use."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def keep_freed_memory() -> None:
    """Has glibc reuse large blocks, unless the user has tuned it.

    By default it maps every large tensor afresh and unmaps it again, and the kernel then spends
    a good part of each step on zeroing pages.
    """
    if platform.libc_ver()[0] != "glibc" or any(name.startswith("MALLOC_") for name in os.environ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    mallopt(_M_ARENA_MAX, 1)


def prefer_onednn() -> None:
    """Has TensorFlow use oneDNN's kernels, if it is not loaded yet and the user has not chosen.

    It does so by itself only on the newest processors, yet they double the speed on others too.
    """
    if platform.machine() == "x86_64":
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def choose_kernels_for_decoding(d_model: int) -> None:
    """Gives a command oneDNN only for a wide model. Call it before TensorFlow is loaded.

    A search meets new shapes all the time, and oneDNN makes and keeps a kernel for each. For a
    narrow model that costs more than the kernels save, in time and in memory.
    """
    if not _claimed:
        return
    if d_model > NARROW:
        prefer_onednn()
    else:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")


def set_threads(within_op: int, across_ops: int) -> None:
    """Sizes TensorFlow's two thread pools, unless the user has, or TensorFlow is running."""
    import tensorflow as tf

    pools = tf.config.threading
    chosen = pools.get_intra_op_parallelism_threads() or pools.get_inter_op_parallelism_threads()
    if chosen or {"TF_NUM_INTRAOP_THREADS", "TF_NUM_INTEROP_THREADS"} & os.environ.keys():
        return
    try:
        pools.set_intra_op_parallelism_threads(within_op)
        pools.set_inter_op_parallelism_threads(across_ops)
    except RuntimeError:  # The pools exist already, as in a notebook.
        return
