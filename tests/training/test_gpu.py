"""What a CPU can check of the step that a GPU runs."""

import logging
import types
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests.training.gpu_placement import Placement
from tfm_paper import Config, UserError
from tfm_paper.data import pipeline
from tfm_paper.layers import kernels
from tfm_paper.layers.sublayers import Dropout
from tfm_paper.runs.setup import prepare_run
from tfm_paper.training import devices, memory, trainer
from tfm_paper.training.distributed_step import DistributedStep, FixedShapeStep

GB = 2**30
BASE_PARAMETERS = 63_082_496


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu")
    data = prepare_run(config(folder, cpu_replicas=1))
    return lambda **given: config(folder, **given), data


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    monkeypatch.setattr(kernels, "accelerator", lambda: "GPU")


def batches_of(data, count, **options):
    return list(pipeline.training_batches(data.shards, 96, 1, **options).take(count))


def placement(function, *dtypes):
    specs = [tf.TensorSpec([None], dtype) for dtype in dtypes]
    return Placement(tf.function(function, autograph=False).get_concrete_function(*specs))


def test_the_stand_in_finds_what_it_is_meant_to():
    assert placement(tf.strings.length, tf.string).without_kernel
    assert placement(lambda x: tf.cond(x[0] > 0, lambda: x, lambda: -x), tf.float32).waits
    assert placement(lambda x: tf.zeros(tf.cast(x, tf.int32)), tf.float32).waits
    assert placement(lambda x: tf.where(x > 0), tf.float32).waits
    assert not placement(lambda x: tf.ones(tf.shape(x)) + x, tf.float32).waits
    for dtype, waits in ((tf.int32, True), (tf.int64, False)):
        count = tf.Variable(0, dtype=dtype)
        found = placement(lambda x, n=count: n.assign_add(tf.cast(x[0] > 0, n.dtype)), tf.float32)
        assert bool(found.waits) == waits


def test_the_docs_say_that_float32_is_tf32_on_a_gpu(run):
    DistributedStep(run[0](), run[1].tokenizer, tf.distribute.get_strategy())
    assert tf.config.experimental.tensor_float_32_execution_enabled()
    assert "TF32" in (Path(__file__).parents[2] / "docs/hardware.md").read_text("utf-8")


@pytest.mark.usefixtures("as_on_a_gpu")
@pytest.mark.parametrize(
    "given",
    [
        {},
        {"precision": "mixed_bfloat16", "norm": "pre", "activation": "swish", "device_tokens": 32},
        {"precision": "mixed_float16", "optimizer": "muon", "weight_decay": 0.1}
        | {"positions": "learned", "output_bias": True, "activation": "gelu", "device_tokens": 32},
        {"positions": "relative", "norm_kind": "rms", "biases": False}
        | {"relative_rate": True, "precision": "mixed_bfloat16"},
    ],
    ids=lambda given: given.get("precision", "float32"),
)
def test_every_op_has_a_gpu_kernel_and_none_waits_for_the_card(run, monkeypatch, given):
    settings, data = run
    monkeypatch.setattr(
        data.tokenizer, "frozen_ids", (2,) if given else ()
    )  # As in a converted model.
    found = Placement(
        DistributedStep(settings(**given), data.tokenizer, tf.distribute.get_strategy()).steps
    )
    assert (found.without_kernel, found.waits) == (set(), [])


@pytest.mark.slow
def test_the_gpus_step_makes_the_cpus_updates(run, monkeypatch):
    settings, data = run[0](dropout=0, cpu_replicas=2), run[1]
    batches, rates = batches_of(data, 6), [0.01, 0.02, 0.03, 0.01, 0.02, 0.03]
    on_cpu = DistributedStep(settings, data.tokenizer, devices.make_strategy(settings))
    expected = [on_cpu([batch], i + 1, [rates[i]])[0] for i, batch in enumerate(batches)]
    monkeypatch.setattr(kernels, "accelerator", lambda: "GPU")
    on_gpu = DistributedStep(settings, data.tokenizer, on_cpu.strategy)
    assert on_gpu.steps_a_call >= len(batches)
    np.testing.assert_allclose(on_gpu(batches, 1, rates), expected, rtol=1e-3)


@pytest.mark.usefixtures("as_on_a_gpu")
def test_its_dropout_draws_what_keras_draws():
    ours, theirs, x = Dropout(0.3, seed=5), keras.layers.Dropout(0.3, seed=5), tf.ones([40])
    for _ in range(2):
        np.testing.assert_array_equal(ours(x, training=True), theirs(x, training=True))


@pytest.mark.slow
@pytest.mark.parametrize("accelerator", ["GPU", "TPU"])
def test_xla_compiles_a_replicas_whole_step(run, monkeypatch, accelerator):
    """A TPU does so. Elsewhere the update is left out, so this is its only trial."""
    monkeypatch.setattr(kernels, "accelerator", lambda: accelerator)
    given = {"optimizer": "muon", "weight_decay": 0.1, "precision": "mixed_bfloat16"}
    given = given if accelerator == "TPU" else {"precision": "mixed_float16"}
    settings, data = run[0](xla=True, device_tokens=48, **given), run[1]
    step = FixedShapeStep(settings, data.tokenizer, tf.distribute.get_strategy(), [24], True)
    buffers, branches = step._inputs(batches_of(data, 1, lengths=[24], packed=True))
    step.optimizer.variables["loss_scale"].assign(8)
    before = step.model.get_weights()
    whole = tf.function(step._on_replica, jit_compile=True, autograph=False)
    assert np.isfinite(whole(*buffers[0], tf.constant(1), tf.constant(0.01), branches[0])).all()
    assert int(step.optimizer.updates) == 1
    assert not np.allclose(step.model.get_weights()[0], before[0])


@pytest.mark.parametrize(("gigabytes", "micro_batches"), [(38, 1), (14, 2), (7, 5), (None, 7)])
def test_base_takes_as_much_as_the_card_holds(gigabytes, micro_batches):
    tokens = memory.device_tokens(
        Config(preset="base"), BASE_PARAMETERS, gigabytes and gigabytes * GB
    )
    assert -(-25_000 // tokens) == micro_batches


def test_the_smallest_card_decides_and_the_choice_is_logged(run, monkeypatch, caplog):
    cards = [("CPU", GB // 4), ("GPU", 79 * GB), ("GPU", 38 * GB)]
    listed = [types.SimpleNamespace(device_type=kind, memory_limit_bytes=n) for kind, n in cards]
    real = tf.config.list_logical_devices
    monkeypatch.setattr(tf.compat.v1.Session, "list_devices", lambda _: listed)
    with monkeypatch.context() as patch:
        patch.setattr(
            tf.config, "list_logical_devices", lambda kind=None: kind == "GPU" or real(kind)
        )
        workers = devices.Workers(tf.distribute.MirroredStrategy(["CPU:0"]), is_chief=True)
    with caplog.at_level(logging.INFO, "tfm_paper"):
        trainer._new_step(run[0](batch_tokens=10**7), run[1], workers, None)
    line = (
        "with 38 GB free, in float32. An update takes up to 10,000,000 tokens, in 1 micro-batch on"
    )
    assert line in caplog.text


def run_out_of_memory(step, monkeypatch, below, after=lambda: None):
    """Has the step fail while it has fewer micro-batches than `below`."""

    def exhausted(*_):
        after()
        raise tf.errors.ResourceExhaustedError(None, None, "OOM when allocating tensor")

    def trace(real=step._trace):
        if step.micro_batches >= below:
            real()

    monkeypatch.setattr(step, "_trace", trace)
    monkeypatch.setattr(step, "steps", exhausted)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_out_of_memory_halves_the_micro_batch_and_gives_the_same_update(
    run, monkeypatch, caplog, xla
):
    settings, data = run[0](dropout=0, xla=xla), run[1]
    parts = settings, data.tokenizer, devices.make_strategy(settings)
    whole, halved = (
        FixedShapeStep(*parts, [12], True) if xla else DistributedStep(*parts) for _ in range(2)
    )
    batches = batches_of(data, 1, lengths=whole.lengths, packed=xla)
    run_out_of_memory(halved, monkeypatch, below=4)
    np.testing.assert_allclose(halved(batches, 1, [0.01]), whole(batches, 1, [0.01]), rtol=1e-5)
    assert (whole.micro_batches, halved.micro_batches) == (1, 4)
    assert "as with --device_tokens=24" in caplog.text
    for name, variable in whole.optimizer.variables.items():  # The moments hold the gradient.
        np.testing.assert_allclose(
            halved.optimizer.variables[name].numpy(), variable.numpy(), atol=1e-6
        )


def test_out_of_memory_is_an_error_where_halving_cannot_help(run, monkeypatch):
    settings, data = run[0](), run[1]
    step, batches = (
        DistributedStep(settings, data.tokenizer, tf.distribute.get_strategy()),
        batches_of(data, 1),
    )
    run_out_of_memory(
        step, monkeypatch, below=1_000, after=lambda: step.optimizer.updates.assign_add(1)
    )
    with pytest.raises(UserError, match="Repeat the command with --device_tokens=48"):
        step(batches, 1, [0.01])
    run_out_of_memory(step, monkeypatch, below=1_000)
    with pytest.raises(UserError, match="a single row"):
        step(batches, 1, [0.01])
