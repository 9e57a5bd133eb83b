"""Varied pairs must still be translations, in a language whose dictionary the test has."""

import random
import re

import pytest

from tfm_paper.data.lexicon import Lexicon
from tfm_paper.data.shards import Shard
from tfm_paper.data.variation import Variation
from tfm_paper.data.vocabulary import learn_vocabulary

ENGLISH = "dog cat man woman child sees likes follows red small old park street house tree"
GERMAN = "hund katze mann frau kind sieht mag folgt rot klein alt garten gasse haus baum"
DICTIONARY = dict(zip(ENGLISH.split(), GERMAN.split(), strict=True))


@pytest.fixture(scope="module")
def pairs():
    rng = random.Random(0)
    sources = [rng.sample([*DICTIONARY], rng.randint(2, 6)) for _ in range(1_500)]
    sources.append([*DICTIONARY] * 5)  # No varied pair may be longer than the longest.
    targets = ([DICTIONARY[word] for word in s[:2] + s[:1:-1]] for s in sources)
    return [(" ".join(s), " ".join(t)) for s, t in zip(sources, targets, strict=True)]


@pytest.fixture(scope="module")
def tokenizer(pairs):
    return learn_vocabulary([text for pair in pairs for text in pair], 400)


@pytest.fixture(scope="module")
def shard(pairs, tokenizer):
    return Shard.of(*map(tokenizer.encode_batch, zip(*pairs, strict=True)))


def varied(shard, tokenizer, seed):
    rows = Variation(tokenizer, recase=False)(shard, seed).rows()
    return [tuple(map(tokenizer.decode, row)) for row in rows]


def test_the_lexicon_is_the_dictionary(shard, tokenizer):
    words = Lexicon(shard, tokenizer).words
    assert dict(zip(words[::2], words[1::2], strict=True)) == DICTIONARY


def test_whatever_is_put_in_stands_on_both_sides(pairs, shard, tokenizer):
    def words(text):
        found = re.findall(r"\w+|\S", text.replace("ẞ", "ß").lower())
        return sorted(DICTIONARY.get(word, word) for word in found)

    new = varied(shard, tokenizer, 1)
    assert 0.1 < sum(map(tuple.__ne__, new, pairs)) / len(pairs) < 0.4
    assert [words(source) for source, _ in new] == [words(target) for _, target in new]
    for kind in (r"\d\d", r"\{\w+\}", "</", "://", "[A-Z]{3} [A-Z]{3}", "[\U0001f400-\U0001f650]"):
        assert any(re.search(kind, source) for source, _ in new), kind


def test_it_depends_on_the_seed_alone(shard, tokenizer):
    first, other, again = (varied(shard, tokenizer, seed) for seed in (1, 2, 1))
    assert first == again != other


def test_a_corpus_too_small_for_a_lexicon_is_no_error(shard, tokenizer):
    one = Shard.of(*zip(*shard.rows()[:1], strict=True))
    assert all(len(varied(one, tokenizer, seed)) == 1 for seed in range(20))
