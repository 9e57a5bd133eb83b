"""Learns the one SentencePiece BPE vocabulary that source and target share (section 5.1)."""

import io
import logging
import re
from collections.abc import Collection

import numpy as np
import sentencepiece

from tfm_paper.errors import UserError
from tfm_paper.text.tokenizer import Tokenizer

log = logging.getLogger(__name__)

_RESERVED = 4 + 256  # The reserved ids, and a piece for each byte.
LEAST_SIZE = _RESERVED + 2  # With the space and one character.
_LONGEST_SENTENCE = 1_000  # Characters. The trainer cannot take a very long word.
_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U000323af]"
_BOUNDARY = "\t"  # No piece is learnt across it.
_UNLEARNABLE = "\0\u2585"  # The trainer skips a whole sentence that holds its own symbol, ▅.


def learn_vocabulary(sentences: list[str], size: int, words: Collection[str] = ()) -> Tokenizer:
    """Learns a tokenizer of at most `size` pieces (subword tokens), deterministically.

    `words` optionally lists the words of a language that is written without spaces, such as
    Chinese. Each of these words then starts a new token.
    """
    check_size(size)
    sentences = [sentence[:_LONGEST_SENTENCE] for sentence in sentences]
    rare = _rare_characters(sentences, size)
    # Left alone, BPE grows Chinese pieces into whole phrases, and learns each word twice: with
    # the space that starts a sentence, and without. So it gets the text in short runs.
    known = sorted(words, key=lambda word: (-len(word), word))
    run = re.compile("|".join([*map(re.escape, known), _HAN + ("" if known else "{1,4}")]))

    def marked(sentence: str) -> str:
        if not sentence.isascii():
            sentence = run.sub(_BOUNDARY + r"\g<0>", sentence)
        return rare.sub(_BOUNDARY, sentence)

    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(marked, sentences),
        model_writer=model,
        model_type="bpe",
        vocab_size=size,
        hard_vocab_limit=False,
        character_coverage=1.0,
        byte_fallback=True,
        normalization_rule_name="identity",  # The default turns "，" into ",".
        pretokenization_delimiter=_BOUNDARY,
        max_sentence_length=8 * _LONGEST_SENTENCE,
        pad_id=Tokenizer.PAD,
        unk_id=Tokenizer.UNK,
        bos_id=Tokenizer.BOS,
        eos_id=Tokenizer.EOS,
        minloglevel=2,
    )
    return Tokenizer(model.getvalue())


def check_size(size: int) -> None:
    """Raises an error if `--vocab_size` is too small to hold the reserved tokens."""
    if size < LEAST_SIZE:
        raise UserError(
            f"--vocab_size={size} is too small: the least that works is {LEAST_SIZE}, since every "
            "byte has a piece. Some thousands suit a small corpus."
        )


def _rare_characters(sentences: list[str], size: int) -> re.Pattern[str]:
    """Returns a regular expression for the characters that are too rare to get their own token.

    The tokenizer spells these characters as UTF-8 bytes. Single characters get at most half of the
    vocabulary (or 128 tokens, if that is more), so that a script such as Chinese leaves room for
    words.
    """
    counts = np.zeros(0x110000, np.int64)
    for start in range(0, len(sentences), 10_000):
        text = "".join(sentences[start : start + 10_000]).replace(" ", "")
        counts += np.bincount(np.frombuffer(text.encode("utf-32-le"), "<u4"), minlength=len(counts))
    room = size - _RESERVED - 1
    seen = np.flatnonzero(counts)
    commonest_first = seen[np.argsort(-counts[seen], kind="stable")]
    alphabet_size = max(room // 2, min(room, 128))
    rare = commonest_first[alphabet_size:]
    share = counts[rare].sum() / max(counts.sum(), 1)
    if share > 0.01:
        log.warning(
            "--vocab_size=%d leaves %.0f%% of the text to be spelt in bytes. Raise it.",
            size,
            100 * share,
        )
    return re.compile(f"[{_UNLEARNABLE}{re.escape(''.join(map(chr, rare)))}]")
