"""The training step: gradients on each replica, their sum, and the update."""

import functools
import logging
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfm_paper.config import Config
from tfm_paper.data.pipeline import Batch
from tfm_paper.errors import UserError
from tfm_paper.layers import kernels
from tfm_paper.model import new_model
from tfm_paper.storage import checkpoints
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import devices, memory
from tfm_paper.training.gradients import Gradients, Result
from tfm_paper.training.loss import Loss
from tfm_paper.training.optimizers import Optimizer
from tfm_paper.training.state import Update

log = logging.getLogger(__name__)

_STEPS_AHEAD = 10  # That a GPU is given before the host waits for their results.
_INT, _FLOAT = tf.TensorSpec([], tf.int32), tf.TensorSpec([], tf.float32)
_RATES = tf.TensorSpec([None], tf.float32)


class TrainStep:
    """The model and its optimizer on the devices, with a step that is traced once."""

    lengths: Sequence[int] = ()  # Those that batches must be padded to, if any.
    packed = False  # Whether a row holds several pairs.

    def __init__(
        self,
        config: Config,
        tokenizer: Tokenizer,
        strategy: tf.distribute.Strategy,
        gpu_memory: int | None = None,
        custom_loss: Loss | None = None,
    ) -> None:
        self.config, self.strategy, started = config, strategy, time.monotonic()
        self._custom_loss = custom_loss
        keras.utils.set_random_seed(config.seed)
        with strategy.scope():
            self.model = new_model(config, tokenizer, config.precision)
            self.weights = checkpoints.by_name(self.model.weights)
            trainable = checkpoints.by_name(self.model.trainable_weights)
            self.optimizer = Optimizer(trainable, config, config.precision == "mixed_float16")
        self._embeddings = [*trainable].index(checkpoints.EMBEDDINGS)
        self._frozen_rows = [[row] for row in tokenizer.FROZEN]
        tokens = memory.device_tokens(config, self.model.count_params(), gpu_memory)
        self.micro_batches = math.ceil(config.batch_tokens / strategy.num_replicas_in_sync / tokens)
        self._trace()
        seconds = time.monotonic() - started
        self.tracing_seconds = seconds / max(len(self.lengths), 1)

    @property
    def steps_a_call(self) -> int:
        return _STEPS_AHEAD if kernels.accelerator() else 1

    def __call__(
        self, batches: Sequence[Batch], first_step: int, rates: list[float]
    ) -> list[Update]:
        """Makes an update from each of at most `steps_a_call` batches."""
        results = [
            self._launch([batch], first_step + i, [rates[i]]) for i, batch in enumerate(batches)
        ]
        return [Update(*rows.numpy()[0].tolist()) for rows in results]

    def _launch(self, batches: Sequence[Batch], first_step: int, rates: list[float]) -> tf.Tensor:
        """Returns a row for each update, which a GPU may still be working on.

        If memory runs out, the same updates are made from smaller micro-batches.
        """
        inputs = *self._inputs(batches), tf.constant(first_step), tf.constant(rates)
        updates_before = tf.identity(self.optimizer.updates)
        while True:
            try:
                return self.steps(*inputs)
            except tf.errors.ResourceExhaustedError as error:
                moved = bool(self.optimizer.updates != updates_before)
                self._halve_micro_batches(error, len(batches[0].source), moved)

    def _halve_micro_batches(self, error: Exception, rows: int, weights_moved: bool) -> None:
        shares = self.strategy.num_replicas_in_sync * self.micro_batches
        if shares >= rows:
            raise UserError(
                "A device ran out of memory with a single row of the batch. "
                "Make the model smaller, or stop what else uses the device."
            ) from error
        flag = f"--device_tokens={math.ceil(self.config.batch_tokens / shares / 2)}"
        if weights_moved or self.config.strategy == "multi_worker":  # The others would not follow.
            raise UserError(
                f"A device ran out of memory. Repeat the command with {flag}."
            ) from error
        log.warning("A device ran out of memory. Going on as with %s.", flag)
        self.micro_batches *= 2
        self._trace()

    def _trace(self) -> None:
        ids = tf.TensorSpec([None, None], tf.int32)
        self._trace_gradients(Gradients.__call__, ids, ids)

        def steps(
            source: tf.Tensor, target: tf.Tensor, step: tf.Tensor, rates: tf.Tensor
        ) -> tf.Tensor:
            return self._step(source, target, step, rates[0])[None]

        self.steps = _traced(steps, ids, ids, _INT, _RATES)

    def _trace_gradients(self, function: Callable[..., Result], *batch: tf.TensorSpec) -> None:
        """`function` takes the `Gradients` and holds no variables, so a trace serves every replica.

        XLA compiles no more than this: on GPUs it cannot take the sum over replicas.
        """
        config = self.config
        shares = (
            self.strategy.num_replicas_in_sync,
            self.micro_batches,
            devices.batch_threads(config),
        )
        weights = [tf.TensorSpec(weight.shape) for weight in self.model.trainable_weights]

        def trace() -> Any:
            gradients = Gradients(self.model, config, *shares, self.packed, self._custom_loss)
            own = functools.partial(function, gradients)
            return _traced(own, *batch, weights, _INT, _INT, _FLOAT, xla=config.fixed_shapes)

        self.replica_gradients = trace()

    def _inputs(self, batches: Sequence[Batch]) -> tuple[tf.Tensor, tf.Tensor]:
        ((source, target, _),) = batches
        return source, target

    def _step(self, *inputs: tf.Tensor) -> tf.Tensor:
        """Runs on all replicas. `inputs` are a batch's two tensors, the step and its rate."""
        results = self.strategy.run(self._on_replica, inputs)
        return self.strategy.experimental_local_results(results)[0]

    @tf.autograph.experimental.do_not_convert
    def _on_replica(self, *inputs: tf.Tensor) -> tf.Tensor:
        *batch, step, rate = inputs
        context = tf.distribute.get_replica_context()
        replica = tf.convert_to_tensor(context.replica_id_in_sync_group, tf.int32)
        weights = [tf.convert_to_tensor(weight) for weight in self.model.trainable_weights]
        scale = self.optimizer.loss_scale()
        gradients, totals = self.replica_gradients(*batch, weights, step, replica, scale)
        if context.num_replicas_in_sync > 1:
            gradients, totals = context.all_reduce("sum", (gradients, totals))
        if rows := self._frozen_rows:
            zeros = tf.zeros([len(rows), self.config.d_model])
            of_all = gradients[self._embeddings]
            gradients[self._embeddings] = tf.tensor_scatter_nd_update(of_all, rows, zeros)
        return tf.stack([*totals, self.optimizer.apply(gradients, rate), rate])


class FixedShapeTrainStep(TrainStep):
    """The same step for XLA and TPUs, where every new shape would cost a compilation.

    Packed batches all have one length. Others are padded to one of a few, and a single program
    holds a branch for each. All travel as flat buffers of one size, so one call takes many steps.
    """

    steps_a_call = 25

    def __init__(
        self,
        config: Config,
        tokenizer: Tokenizer,
        strategy: tf.distribute.Strategy,
        lengths: Sequence[int],
        packed: bool = False,
        gpu_memory: int | None = None,
        custom_loss: Loss | None = None,
    ) -> None:
        self.lengths, self.packed = lengths, packed
        super().__init__(config, tokenizer, strategy, gpu_memory, custom_loss)

    def __call__(
        self, batches: Sequence[Batch], first_step: int, rates: list[float]
    ) -> list[Update]:
        return [Update(*row) for row in self._launch(batches, first_step, rates).numpy().tolist()]

    def _trace(self) -> None:
        def steps(
            buffers: tf.Tensor, branches: tf.Tensor, first_step: tf.Tensor, rates: tf.Tensor
        ) -> tf.Tensor:
            return tf.map_fn(
                lambda i: self._step(buffers[i], branches[i], first_step + i, rates[i]),
                tf.range(tf.size(branches)),
                fn_output_signature=tf.float32,
                parallel_iterations=1,
            )

        shape = [2, self.config.batch_tokens]
        self._trace_gradients(self._switch, tf.TensorSpec(shape, tf.int32), _INT)
        buffers, branches = tf.TensorSpec([None, *shape], tf.int32), tf.TensorSpec([None], tf.int32)
        self.steps = _traced(steps, buffers, branches, _INT, _RATES)

    def _switch(
        self, gradients: Gradients, buffer: tf.Tensor, branch: tf.Tensor, *others: Any
    ) -> Result:
        def of_length(length: int) -> Result:
            rows = self.config.batch_tokens // length
            source, target = tf.unstack(tf.reshape(buffer[:, : rows * length], [2, rows, length]))
            return gradients(source, target, *others)

        return tf.switch_case(branch, [functools.partial(of_length, n) for n in self.lengths])

    def _inputs(self, batches: Sequence[Batch]) -> tuple[tf.Tensor, tf.Tensor]:
        buffers = np.zeros([len(batches), 2, self.config.batch_tokens], np.int32)
        for buffer, (source, target, _) in zip(buffers, batches, strict=True):
            ids = np.reshape([source, target], [2, -1])
            buffer[:, : ids.shape[1]] = ids
        branches = [self.lengths.index(batch.source.shape[1]) for batch in batches]
        return tf.constant(buffers), tf.constant(branches)


def _traced(function: Callable[..., Any], *specs: Any, xla: bool = False) -> Any:
    """Returns a concrete function, which can never be traced again."""
    return tf.function(function, autograph=False, jit_compile=xla).get_concrete_function(*specs)
