"""No number of devices may change the mathematics."""

import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tfm_paper import UserError, train
from tfm_paper.data import pipeline
from tfm_paper.runs.setup import prepare_run
from tfm_paper.text.tokenizer import Tokenizer
from tfm_paper.training import devices
from tfm_paper.training.distributed_step import DistributedStep, FixedShapeStep
from tfm_paper.training.schedule import TransformerSchedule
from tfm_paper.training.validation import Validation

STEPS = 30


@pytest.fixture(scope="module")
def run(config, tmp_path_factory):
    """Returns a prepared run's settings with changes, and its data."""
    folder = tmp_path_factory.mktemp("devices")
    data = prepare_run(config(folder, dropout=0, cpu_replicas=1))
    return lambda **given: config(folder, **given), data


def step_of(config, lengths=None, **loss):
    strategy = devices.make_strategy(config)
    parts = config, Tokenizer.load(config.model_dir), strategy
    return FixedShapeStep(*parts, lengths, **loss) if lengths else DistributedStep(*parts, **loss)


def losses(step, data, lengths=()):
    batches = list(pipeline.training_batches(data.shards, 96, 1, lengths=lengths).take(STEPS))
    size = step.steps_a_call
    rates, updates = TransformerSchedule.of(step.config)(np.arange(STEPS)).numpy().tolist(), []
    for i in range(0, STEPS, size):
        updates += step(batches[i : i + size], i + 1, rates[i : i + size])
    return [update.loss / update.tokens for update in updates]


@pytest.fixture(scope="module")
def one_device(run):
    settings, data = run
    step = step_of(settings())
    start = step.model.get_weights()
    found = losses(step, data)
    assert found[-1] < found[0] - 2
    return found, step, start


@pytest.fixture(scope="module")
def two_devices(run):
    return step_of(run[0](cpu_replicas=2))


def test_two_replicas_give_the_losses_of_one_device(run, one_device, two_devices):
    np.testing.assert_allclose(losses(two_devices, run[1]), one_device[0], atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("xla", [False, True])
def test_the_sum_that_gpus_use_gives_the_same_losses(run, one_device, xla):
    """Left to choose, as it is on GPUs, `MirroredStrategy` sums with collective ops."""
    settings, data = run[0](cpu_replicas=2, xla=xla), run[1]
    strategy = devices.collective_strategy("CPU:0", "CPU:1")
    parts, lengths = (settings, data.tokenizer, strategy), [12] if xla else []
    step = FixedShapeStep(*parts, lengths) if xla else DistributedStep(*parts)
    assert type(strategy.extended._cross_device_ops).__name__ == "CollectiveAllReduce"
    expected = losses(step_of(run[0]()), data, lengths) if xla else one_device[0]
    np.testing.assert_allclose(losses(step, data, lengths), expected, atol=1e-3)


@pytest.mark.slow
def test_t5s_settings_learn_alike_on_one_replica_and_on_two(run):
    t5 = {"positions": "relative", "norm_kind": "rms", "biases": False}
    one, two = (step_of(run[0](cpu_replicas=count, **t5)) for count in (1, 2))
    table = one.weights["decoder_positions/table"].numpy()
    found = losses(one, run[1])
    np.testing.assert_allclose(losses(two, run[1]), found, atol=1e-3)
    assert found[-1] < found[0] - 2
    assert not np.allclose(one.weights["decoder_positions/table"], table)


def test_one_process_sums_the_gradients_of_two_sizes_of_model():
    def summed_ones(size):
        def on_replica():
            return tf.distribute.get_replica_context().all_reduce("sum", tf.ones(size))

        strategy = devices.collective_strategy("CPU:0", "CPU:1")
        total = tf.function(lambda: strategy.run(on_replica))()
        return strategy.experimental_local_results(total)[0].numpy().tolist()

    assert summed_ones(2) == [2, 2]
    assert summed_ones(3) == [2, 2, 2]


@pytest.mark.parametrize(
    ("given", "tolerance"),
    [
        ({"cpu_replicas": 0, "device_tokens": 32}, 1e-3),
        ({"cpu_replicas": 2, "precision": "mixed_float16"}, 0.1),
        ({"precision": "mixed_bfloat16"}, 0.1),
    ],
    ids=str,
)
def test_the_losses_of_one_device(run, one_device, given, tolerance):
    settings, data = run
    found = losses(step_of(settings(**given)), data)
    np.testing.assert_allclose(found, one_device[0], atol=tolerance)


@pytest.mark.slow
def test_the_sum_of_the_replicas_gradients_is_what_is_clipped(run, one_device):
    settings, data = run
    one, two = (losses(step_of(settings(cpu_replicas=n, clip_norm=0.9)), data) for n in (1, 2))
    np.testing.assert_allclose(two, one, atol=1e-3)
    assert not np.allclose(one, one_device[0], atol=1e-3)


def test_a_users_loss_is_right_on_replicas_and_micro_batches(run, one_device):
    def twice_the_papers(logits, targets):  # Adam's updates do not depend on a loss's scale.
        truth = 0.9 * tf.one_hot(targets, logits.shape[-1]) + 0.1 / logits.shape[-1]
        return 2 * tf.nn.softmax_cross_entropy_with_logits(truth, logits)

    settings, data = run
    step = step_of(settings(cpu_replicas=2, device_tokens=16), custom_loss=twice_the_papers)
    np.testing.assert_allclose(np.divide(losses(step, data), 2), one_device[0], atol=1e-3)


@pytest.mark.slow
def test_muon_on_two_replicas_gives_the_losses_of_one(run):
    (settings, data), lengths = run, [12]
    muon = {"optimizer": "muon", "weight_decay": 0.1}
    expected = losses(step_of(settings(**muon)), data, lengths)
    for xla in (False, True):
        two = step_of(settings(**muon, xla=xla, cpu_replicas=2), lengths if xla else None)
        found = losses(two, data, lengths)
        np.testing.assert_allclose(found, expected, atol=2e-3, err_msg=f"{xla=}")


@pytest.mark.slow
def test_the_tpu_step_compiles_once_and_gives_the_same_losses(run, one_device):
    (settings, data), (_, plain, start), lengths = run, one_device, [6, 12]
    fixed = step_of(settings(xla=True, cpu_replicas=2), lengths)
    plain.model.set_weights(start)
    for name, variable in plain.optimizer.variables.items():
        variable.assign(fixed.optimizer.variables[name].numpy())
    np.testing.assert_allclose(
        losses(fixed, data, lengths), losses(plain, data, lengths), atol=1e-3
    )
    # XLA compiles a function once for each set of input shapes, and this one has a single set.
    compiled = fixed.replica_gradients
    assert compiled.function_def.attr["_XlaMustCompile"].b
    assert all(tensor.shape.is_fully_defined() for tensor in compiled.inputs)


def test_the_graph_that_all_replicas_share_is_tied_to_no_device(two_devices):
    assert {op.device for op in two_devices.replica_gradients.graph.get_operations()} == {""}


@pytest.mark.slow
def test_r_drop_compiles_and_needs_dropout_to_matter(run):
    (settings, data), lengths = run, [12]
    fixed = step_of(settings(r_drop=2, xla=True, cpu_replicas=2), lengths)
    expected = losses(step_of(settings()), data, lengths)
    np.testing.assert_allclose(losses(fixed, data, lengths), expected, atol=2e-3)


def test_shares_of_3_and_30_tokens_add_up_and_draw_their_own_masks(run, one_device, two_devices):
    def gradients(step, ids, replica):
        weights = [tf.convert_to_tensor(w) for w in one_device[1].model.trainable_weights]
        scalars = tf.constant(1), tf.constant(replica), tf.constant(1 / 33)
        found, _ = step.replica_gradients(tf.constant(ids), tf.constant(ids), weights, *scalars)
        return np.concatenate([np.ravel(gradient) for gradient in found])

    settings, _ = run
    uneven, twins = [[7] * 3 + [0] * 27, [*range(4, 34)]], [[*range(4, 34)]] * 2
    one, two = one_device[1], two_devices
    total = gradients(two, uneven, 0) + gradients(two, uneven, 1)
    np.testing.assert_allclose(total, gradients(one, uneven, 0), atol=1e-5)

    np.testing.assert_array_equal(gradients(two, twins, 0), gradients(two, twins, 1))
    dropping = step_of(settings(cpu_replicas=2, dropout=0.3))
    assert not np.allclose(gradients(dropping, twins, 0), gradients(dropping, twins, 1), atol=1e-3)


@pytest.mark.slow
def test_two_workers_give_the_losses_of_one_device(small, one_device, record, tmp_path):
    with socket.socket() as first, socket.socket() as second:
        for free in (first, second):
            free.bind(("127.0.0.1", 0))
        cluster = {"worker": [f"127.0.0.1:{free.getsockname()[1]}" for free in (first, second)]}
    given = {"dropout": 0, "log_every": 1, "train_steps": STEPS, "strategy": "multi_worker"}
    flags = [f"--{name}={value}" for name, value in (small | given).items()]
    workers = [
        subprocess.Popen(
            [sys.executable, "-m", "trainers.train", f"--model_dir={tmp_path}", *flags],
            env=os.environ
            | {
                "TF_CONFIG": json.dumps(
                    {"cluster": cluster, "task": {"type": "worker", "index": i}}
                )
            },
        )
        for i in (0, 1)
    ]
    try:
        assert [worker.wait(timeout=300) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    found = [row["loss"] for row in record(tmp_path)[0] if "loss" in row]
    np.testing.assert_allclose(found, one_device[0], atol=1e-3)
    assert os.listdir(tmp_path / "export") == ["1"]


def test_a_cluster_needs_tf_config(config, tmp_path, monkeypatch):
    monkeypatch.delenv("TF_CONFIG", raising=False)
    with pytest.raises(UserError, match="TF_CONFIG"):
        train(config(tmp_path, strategy="multi_worker"))


def test_a_missing_tpu_is_explained(run, monkeypatch):
    def resolver(name):  # Never the real one, which may call a cloud's metadata host.
        raise ValueError(f"No TPU named {name}")

    monkeypatch.setattr(tf.distribute.cluster_resolver, "TPUClusterResolver", resolver)
    with pytest.raises(UserError, match="found no TPU at --tpu=local"):
        devices.make_strategy(run[0](strategy="tpu", cpu_replicas=0))


@pytest.mark.parametrize(("strategy", "device"), [("tpu", "CPU:0"), ("auto", "CPU:1")])
def test_validation_leaves_a_tpu_alone_and_shares_a_gpu(run, monkeypatch, strategy, device):
    settings, data = run[0](strategy=strategy, cpu_replicas=0), run[1]
    monkeypatch.setattr(devices, "_tpu", lambda _: tf.distribute.MirroredStrategy(["CPU:1"]))
    # The second CPU stands in for the accelerator, where TensorFlow puts all by default.
    with tf.device("CPU:1"), devices.workers(settings, is_chief=True):
        validation = Validation(settings, data.tokenizer, data.valid)
        totals = validation._totals(*validation._batches[0])
    assert all(x.device.endswith(device) for x in (validation.model.weights[0].value, totals.loss))


@pytest.mark.parametrize(("gpus", "expected"), [(["GPU:0"], "NCCL"), ([], "AUTO")])
def test_workers_with_gpus_sum_over_nccl(run, monkeypatch, gpus, expected):
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: gpus)
    monkeypatch.setattr(tf.distribute, "MultiWorkerMirroredStrategy", dict)
    given = devices.make_strategy(run[0](strategy="multi_worker", cpu_replicas=0))
    assert given["communication_options"].implementation.name == expected


def test_a_gpu_that_tensorflow_cannot_use_earns_a_hint(run, monkeypatch, caplog):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices.shutil, "which", lambda name: f"/usr/bin/{name}")
    devices.make_strategy(run[0](cpu_replicas=0))
    assert "'.[cuda]'" in caplog.text


def test_an_unused_tpu_earns_a_hint(run, monkeypatch, caplog):
    monkeypatch.setattr(
        tf.config, "list_physical_devices", lambda kind: ["TPU:0"] * (kind == "TPU")
    )
    devices.make_strategy(run[0](cpu_replicas=0))
    assert "give --strategy=tpu" in caplog.text
