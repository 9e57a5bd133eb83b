import pytest


@pytest.fixture
def translate(translating_with):
    """Translates a document with a model that is a function of a sentence: capitals by default."""

    def translate(text, format, model=str.upper, **options):
        translator = translating_with(lambda sentence, _: model(sentence), **options)
        return translator.translate_document(text, format)

    return translate


@pytest.fixture
def sentences(translate):
    """Returns the sentences of a document that the model is given."""

    def sentences(text, format):
        seen = []
        translate(text, format, lambda sentence: seen.append(sentence) or sentence)
        return seen

    return sentences
