import pytest

from tfm_paper import Config, Translator
from tfm_paper.data.vocabulary import learn_vocabulary
from tfm_paper.inference.engines import Hypothesis


@pytest.fixture(scope="session")
def tokenizer():
    return learn_vocabulary(["the dog sees a cat in the café"], 290)


@pytest.fixture
def translating_with(tokenizer):
    """Makes a `Translator` of a function from a sentence, and a rank in the beam, to its answer."""

    def make(model, target_lang="de", **options):
        def engine(texts, n_best=1):
            return [[Hypothesis(model(text, k), -1.0 - k) for k in range(n_best)] for text in texts]

        config = Config(source_lang="en", target_lang=target_lang)
        return Translator(engine, tokenizer, config, **options)

    return make
