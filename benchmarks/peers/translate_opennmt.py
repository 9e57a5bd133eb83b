"""Decoding with OpenNMT-tf's own beam search, in one graph for batches of every shape."""

import tensorflow as tf

from benchmarks.peers import decoding
from benchmarks.peers.opennmt_model import build_model
from tfm_paper.config import Config
from tfm_paper.text.tokenizer import Tokenizer


def build_search(config: Config, _: decoding.Vocabulary) -> decoding.Search:
    # Its weights are its own random ones, which would not end a sentence: its limits do that.
    model = build_model(
        config,
        beam_width=config.beam_size,
        length_penalty=config.alpha,
        minimum_decoding_length=decoding.STEPS,
        maximum_decoding_length=decoding.STEPS,
    )

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.int32)])
    def search(sources: tf.Tensor) -> tf.Tensor:
        lengths = tf.math.count_nonzero(sources, axis=1, dtype=tf.int32)
        _, predictions = model({"ids": sources, "length": lengths})
        return model.labels_inputter.tokens_to_ids.lookup(predictions["tokens"][:, 0, :-1])

    # The comparison's sources are all of one length, and need no padding.
    return lambda sources: (
        search(tf.constant([[*ids, Tokenizer.EOS] for ids in sources])).numpy().tolist()
    )


if __name__ == "__main__":
    decoding.translate(build_search)
