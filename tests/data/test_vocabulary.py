import random

import pytest

from tests.ids import UNK
from tfm_paper.data.vocabulary import learn_vocabulary as learnt
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.text.tokenizer import Tokenizer

SENTENCES = ["a dog runs", "ein Hund läuft", "一只狗在跑。"]


def test_the_size_is_a_ceiling():
    assert len(learnt(SENTENCES, 8_000)) < 400


@pytest.mark.parametrize(
    "sentences", [SENTENCES, ["书"], ["a\tb", "\0"], ["▅"], ["x" * 100_000]], ids=len
)
def test_too_small_a_size_names_the_least_that_works(sentences):
    with pytest.raises(UserError, match="the least that works is 262"):
        learnt(sentences, 261)
    assert len(learnt(sentences, 262)) <= 262


def test_any_script_survives_whether_it_was_seen_or_not():
    texts = [
        "你好，世界！",
        "a dog 🙂",
        "ﬁ ２ ㎡ …",
        "e\u0301 é",
        "a\u00a0b\tc",
        "می\u200cروم",
        "<s>",
    ]
    rng = random.Random(0)
    characters = [chr(code) for code in range(0x30000) if chr(code).isprintable()]
    characters = [char for char in characters if char not in " ▁"]
    texts += ["".join(rng.choices(characters, k=20)) for _ in range(200)]
    for vocabulary in (learnt(SENTENCES, 300), learnt(texts, 2_000)):
        ids = vocabulary.encode_batch(texts)
        assert list(map(vocabulary.decode, ids)) == texts
        assert not any(UNK in sentence for sentence in ids)


def test_a_large_alphabet_leaves_room_for_words_and_warns(caplog):
    chinese = ["".join(map(chr, range(code, code + 10))) for code in range(0x4E00, 0x6000, 10)]
    vocabulary = learnt(chinese + ["translation"] * 100, 600)
    assert vocabulary.to_pieces(vocabulary.encode("translation")) == ["▁translation", "</s>"]
    assert "spelt in bytes" in caplog.text


def test_chinese_pieces_stay_as_short_as_words():
    vocabulary = learnt(["我今天很喜欢这只小猫"] * 50, 1_000)
    pieces = vocabulary.pieces[260:]
    assert max(map(len, pieces)) == 4
    assert set("".join(pieces)) == set("▁我今天很喜欢这只小猫")


def test_a_missing_or_damaged_vocabulary_is_named(run):
    with pytest.raises(UserError, match=r"vocab\.model is missing"):
        Tokenizer.load(run.path)
    for content in (b"", b"not a model"):
        files.write(run.vocabulary, content)
        with pytest.raises(UserError, match=r"vocab\.model is damaged"):
            Tokenizer.load(run.path)
