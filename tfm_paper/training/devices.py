"""Finds the CPUs, GPUs or TPUs, and makes the `tf.distribute` strategy that trains on them."""

import contextlib
import functools
import logging
import os
import shutil
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfm_paper import cpu, log_filter
from tfm_paper.config import Config
from tfm_paper.errors import UserError, how_to_install
from tfm_paper.training import memory

log = logging.getLogger(__name__)

# Once a remote TPU is connected, a bare `CPU:0` is its host's, which lacks the tokenizer's ops.
_OUR_CPU = "/job:localhost/replica:0/task:0/device:CPU:0"


@contextlib.contextmanager
def workers(config: Config, is_chief: bool) -> Iterator["Workers"]:
    """Sets up the devices, and yields a `Workers` object for the processes that train the run.

    If a process or a device becomes unreachable inside the `with` block, TensorFlow's error is
    raised again as a `UserError` that says how to resume.
    """
    try:
        with log_filter.hide_native_logs():
            found = Workers(make_strategy(config), is_chief)
        # A TPU takes the training step alone. It cannot search, since the shapes keep changing.
        with tf.device(_OUR_CPU) if config.strategy == "tpu" else contextlib.nullcontext():
            yield found
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        raise UserError(
            f"A worker or a device was lost ({error.message.splitlines()[0]}). "
            "Repeat the command on every worker to continue from the last checkpoint."
        ) from error


def make_strategy(config: Config) -> tf.distribute.Strategy:
    """Returns the distribution strategy that the settings ask for.

    Call it before anything else computes, since TensorFlow fixes its devices at the first op.
    """
    cores = cpu.cores()
    if max(batch_threads(config), config.cpu_replicas) >= cores:  # Each core has its own rows.
        cpu.set_threads(within_op=1, across_ops=cores)
    if config.cpu_replicas:
        return _mirrored(_logical_cpus(config.cpu_replicas))
    if config.strategy == "tpu":
        return _tpu(config.tpu)
    if not (gpus := tf.config.get_visible_devices("GPU")):
        _hint_at_unused_accelerator()
    if config.strategy == "multi_worker":
        return _multi_worker(nccl=bool(gpus))
    return collective_strategy() if gpus else _mirrored(["CPU:0"])


@functools.cache
def collective_strategy(*devices: str) -> tf.distribute.Strategy:
    """Returns a `MirroredStrategy` for the given devices, by default for all GPUs.

    The result is cached, because a second strategy in one process can crash TensorFlow. It would
    give its ops that sum over devices the same ids as the first strategy did, and TensorFlow aborts
    if two ops with one id differ in shape. That happens when a notebook trains two sizes of model.
    """
    return tf.distribute.MirroredStrategy(devices or None)


def batch_threads(config: Config) -> int:
    """Returns how many CPU threads should share out the sentences of a batch in training.

    On a CPU with few cores, giving each core its own sentences is faster than splitting every op
    across the cores, so the result is the number of cores. It is 1 on other hardware, and with XLA
    or several replicas. It is also 1 for a wide model with small batches, where it costs too much
    for each thread to compute a gradient of all the weights.
    """
    one_cpu = not (config.cpu_replicas or tf.config.list_physical_devices("GPU"))
    plain = config.strategy != "multi_worker" and not config.fixed_shapes
    tokens = min(config.batch_tokens, memory.device_tokens(config)) // cpu.cores()
    pays = cpu.cores() <= 4 and (config.d_model <= cpu.NARROW or tokens >= 2 * config.d_model)
    return cpu.cores() if one_cpu and plain and pays else 1


class Workers:
    """The processes that train a run together. There is just one, except with `multi_worker`."""

    def __init__(self, strategy: tf.distribute.Strategy, is_chief: bool) -> None:
        self.strategy, self.is_chief = strategy, is_chief
        self._several = isinstance(strategy, tf.distribute.MultiWorkerMirroredStrategy)
        # All workers must split a batch in the same way, so all go by the chief's GPU memory.
        (limit,) = self.total((memory.gpu_memory() or 0) if is_chief else 0)
        self.gpu_memory = int(limit) or None

    def __str__(self) -> str:
        count, first = self.strategy.num_replicas_in_sync, self.strategy.extended.worker_devices[0]
        kind = tf.DeviceSpec.from_string(first).device_type.replace("TPU", "TPU core")
        free = f" with {self.gpu_memory / 2**30:.0f} GB free" if self.gpu_memory else ""
        return f"{count} {kind}{'s' if count > 1 else ''}{free}"

    def total(self, *numbers: float) -> list[float]:
        """Sums each number over all workers. It returns only when every worker has called it."""
        if not self._several:
            return list(numbers)
        # Only a worker's first device contributes its numbers.
        local = len(self.strategy.extended.worker_devices)
        values = self.strategy.experimental_distribute_values_from_function(
            lambda device: tf.constant(
                np.multiply(numbers, device.replica_id_in_sync_group % local == 0), tf.float64
            )
        )
        return self.strategy.reduce("sum", values, axis=None).numpy().tolist()

    def any(self, flag: bool) -> bool:
        return self.total(flag)[0] > 0

    def wait(self) -> None:
        self.total(0)


def _mirrored(cpus: list[str]) -> tf.distribute.Strategy:
    return tf.distribute.MirroredStrategy(cpus, tf.distribute.ReductionToOneDevice())


def _multi_worker(nccl: bool) -> tf.distribute.Strategy:
    """Returns the distribution strategy for training on several machines.

    Args:
        nccl: Whether to sum gradients with NCCL, NVIDIA's library for communication between GPUs.
            Unless it is asked for, TensorFlow sends them over the slower gRPC.
    """
    log.info("Waiting for the other workers of TF_CONFIG.")
    kinds = tf.distribute.experimental.CommunicationImplementation
    options = tf.distribute.experimental.CommunicationOptions(
        implementation=kinds.NCCL if nccl else kinds.AUTO
    )
    return tf.distribute.MultiWorkerMirroredStrategy(communication_options=options)


def _logical_cpus(count: int) -> list[str]:
    with contextlib.suppress(RuntimeError):  # TensorFlow is running: see below what it has.
        tf.config.set_visible_devices([], "GPU")
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0],
            [tf.config.LogicalDeviceConfiguration()] * count,
        )
    cpus = [device.name for device in tf.config.list_logical_devices("CPU")]
    if len(cpus) < count:
        raise UserError(
            f"--cpu_replicas={count} comes too late: TensorFlow is already running in this "
            f"process, with {len(cpus)}. Restart Python, and train before any other use of it."
        )
    return cpus[:count]


def _tpu(name: str) -> tf.distribute.Strategy:
    try:
        resolver = tf.distribute.cluster_resolver.TPUClusterResolver(name)
        tf.config.experimental_connect_to_cluster(resolver)
        tf.tpu.experimental.initialize_tpu_system(resolver)
    except (ValueError, RuntimeError, tf.errors.OpError) as error:
        raise UserError(
            f"--strategy=tpu found no TPU at --tpu={name} ({str(error).splitlines()[0]}). "
            "On a TPU VM, leave --tpu out, and give --strategy=tpu each time. In Python, train "
            "before anything imports TensorFlow. Install its TPU build over the plain one. "
            f"{how_to_install('tpu')} && "
            "pip install --force-reinstall --no-deps tensorflow-tpu==2.20.0"
        ) from error
    return tf.distribute.TPUStrategy(resolver)


def _hint_at_unused_accelerator() -> None:
    if tf.config.list_physical_devices("TPU"):
        log.warning("This machine has a TPU. To train on it, give --strategy=tpu.")
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not hidden and (os.path.exists("/proc/driver/nvidia/version") or shutil.which("nvidia-smi")):
        log.warning(
            "This machine has NVIDIA's driver, but TensorFlow can use no GPU. It probably lacks "
            "the CUDA libraries. %s",
            how_to_install("cuda"),
        )
