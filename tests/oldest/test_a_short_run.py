"""The commands on the oldest versions that we support. `make test-oldest` installs those."""

import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from tfm_paper.text import tensorflow_ops  # noqa: F401  (The export needs them.)

SMALL = ["--num_layers=1", "--d_model=32", "--warmup_steps=20", "--beam_size=2"]


def test_it_trains_resumes_under_xla_translates_and_exports(cli, tmp_path):
    def run(command, *flags, **options):
        done = cli(command, f"--model_dir={tmp_path}", *flags, **options)
        assert done.returncode == 0, done.stderr
        return done

    assert tf.__version__ == "2.20.0"
    run("train", *SMALL, "--train_steps=20")
    assert "Resuming from step 20" in run("train", "--train_steps=30", "--xla").stderr
    translated = run("translate", stdin="我爱你".encode())
    assert translated.stdout.strip() and len(translated.stderr.splitlines()) == 1
    run("export")

    # TensorFlow Serving's own classes exist for this version, so they read the warm-up file here.
    signatures, replayed = tf.saved_model.load(str(tmp_path / "export/3")).signatures, []
    warm_up = tmp_path / "export/3/assets.extra/tf_serving_warmup_requests"
    for record in tf.data.TFRecordDataset(str(warm_up)):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(x)) for name, x in request.inputs.items()}
        replayed.append(request.model_spec.signature_name)
        assert tf.reduce_all(signatures[replayed[-1]](**inputs)["translation"] != "")
    assert sorted(replayed) == sorted(signatures)
