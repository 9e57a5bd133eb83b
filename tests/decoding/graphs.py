"""The TensorFlow engine alone, without a `Translator` round it."""

from tfm_paper.inference.engines.tensorflow import TranslationGraph, load_for_decoding


def load_graph(runs, batch_size=None):
    return TranslationGraph(*load_for_decoding(runs), batch_size)
