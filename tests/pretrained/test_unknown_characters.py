"""What a pretrained vocabulary cannot read or write still reaches the translation."""

import pytest
import regex
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.ids import UNK
from tfm_paper.inference.engines import Hypothesis
from tfm_paper.inference.protection import ProtectedEngine
from tfm_paper.text.missing_letters import MISSING, substitutions


def copier(tokenizer, seen, change=str):
    """An engine that copies what it can read of a text, and loses the rest."""

    def engine(texts, n_best=1):
        seen.extend(texts)
        known = ([i for i in tokenizer.encode_bare(text) if i != UNK] for text in texts)
        return [[Hypothesis(change(tokenizer.decode(ids)), 0.0)] * n_best for ids in known]

    return engine


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("Mr Muñoz sees Søren.", "Mr Munoz sees Soren."),
        ("Peña sees Pena, and Pena sees Peña", "Pena sees Pena, and Pena sees Pena"),
        ("Łódź has 293 km²", "Lodz has 293 km2"),
        (r"Open C:\Temp or ~/a.txt.", "Open 37 or 40."),
        ("It says 北京 and Привет мир.", "It says 37 and 40."),
        ("Run `git commit` with %s", "Run 37 with 40"),
        ("a plain dog", "a plain dog"),
    ],
)
def test_it_comes_through_whole(t5, text, shown):
    seen = []
    ((best,),) = ProtectedEngine(copier(t5.tokenizer, seen), t5.tokenizer, 2)([text])
    assert (seen, best.text) == ([shown], text)


def test_a_name_is_found_with_the_models_own_accent_or_ending(t5):
    def german(text):
        return text.replace("Soren", "Sören").replace("Munoz's", "Munozs")

    engine = ProtectedEngine(copier(t5.tokenizer, [], german), t5.tokenizer, 2)
    assert engine(["Søren sees Muñoz's dog"])[0][0].text == "Søren sees Muñozs dog"


def test_unknown_punctuation_is_read_as_ascii(t5):
    ProtectedEngine(copier(t5.tokenizer, seen := []), t5.tokenizer, 2)(["don’t – see"])
    assert seen == ["don't - see"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*"ñøÅ~^\\<北Я¥ ,.", " dog ", "a", "37", "%s", "²"]), max_size=9))
def test_no_unknown_character_is_lost(t5, parts):
    text = f"the {''.join(parts)} sees"
    ((best,),) = ProtectedEngine(copier(t5.tokenizer, []), t5.tokenizer, 2)([text])
    assert regex.sub(" ", "", best.text) == regex.sub(" ", "", text)


@pytest.mark.parametrize(
    ("language", "text"),
    [
        ("de", "Österreich, Ägypten und Äthiopien: Ärzte öffnen die Öl-Ämter für Ältere"),
        ("de", "Öffnen, Ändern, „Äußeres“, Ökologie, Ölteppich, Äste, Ära"),
        ("fr", "À Noël, Israël et le Koweït ont à cœur l'œuvre de ma sœur. Ça va. Être naïf"),
        ("ro", "Şi Ţara are Şcoala"),
    ],
)
def test_the_missing_letters_are_filled_in_python_and_in_a_graph(language, text):
    in_python = in_graph = regex.sub("[ÄÖÀÇÊëïœŞŢ]", MISSING, text)
    for pattern, replacement in substitutions(language):
        in_python = regex.sub(pattern, replacement, in_python)
        in_graph = tf.strings.regex_replace(in_graph, pattern, replacement)
    assert in_python == in_graph.numpy().decode() == text


@pytest.mark.parametrize("language", ["de", "fr", "ro"])
def test_no_letter_is_guessed_in_a_foreign_name(language):
    gaps = regex.sub("[ŠãñíČ]", MISSING, "Škoda in São Paulo, Muñoz in España, Díaz, ČSA")
    assert not any(regex.search(pattern, gaps) for pattern, _ in substitutions(language))
