"""Converts text to token ids and back. `data/vocabulary.py` learns the vocabulary.

A token is called a piece, as in SentencePiece. It is a word or a part of one.
"""

import functools
import hashlib
import os
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, Self, TypeVar

import regex

from tfm_paper import cpu
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text import missing_letters, vocabulary_archive
from tfm_paper.text.length_limit import EXTRA_LENGTH
from tfm_paper.text.normalization import UnicodeForm, normalize

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer
    from tfm_paper.text.marian_vocabulary import MarianVocabulary
    from tfm_paper.text.t5_vocabulary import T5Vocabulary

Length = TypeVar("Length", int, Any)  # A number, or a tensor of them.


class Tokenizer:
    """Converts between text and token ids, with one vocabulary for both source and target.

    Args:
        serialized: The contents of a run's `vocab.model`. That is a SentencePiece model, or for a
            converted Marian or T5 model a zip archive of its vocabulary files.

    Example:
        >>> tokenizer = tfm_paper.Tokenizer.load("runs/demo")
        >>> ids = tokenizer.encode("I love you.", target=True)
        >>> ids[-1] == tokenizer.EOS
        True
        >>> tokenizer.decode(ids)
        'I love you.'
    """

    PAD = 0
    UNK = 1  # Only pretrained vocabularies use it. Ours spell an unknown character in bytes.
    BOS = 2  # Starts the decoder's input.
    EOS = 3  # Ends every source and every target. The ids of text come after it.
    # No search outputs these, but for a UNK whose letter `decode` can fill in.
    NEVER_WRITTEN = (PAD, UNK, BOS)

    def __init__(self, serialized: bytes) -> None:
        import sentencepiece  # Not at the top, since many modules need only the reserved ids.

        self.serialized = serialized
        self.marian: MarianVocabulary | None = None
        self.t5: T5Vocabulary | None = None
        self.tags: tuple[str, ...] = ()  # Such as `>>fra<<`, which asks for a French translation.
        self.frozen_ids: tuple[int, ...] = ()  # Training leaves the embeddings of these alone.
        # Patterns that replace a decoded UNK with the letter that the model meant.
        self.letter_rules: list[tuple[str, str]] = []
        self._model = serialized
        pretrained_files = vocabulary_archive.unpack(serialized)
        if "spiece.model" in pretrained_files:
            from tfm_paper.text import t5_vocabulary

            self.t5 = t5_vocabulary.T5Vocabulary(pretrained_files)
            self.letter_rules = missing_letters.substitutions(self.t5.task.language)
            self._model = self.t5.sentencepiece_model
        elif pretrained_files:
            from tfm_paper.text import marian_vocabulary

            self.marian = marian_vocabulary.MarianVocabulary(pretrained_files)
            self.tags = self.marian.tags
            # Marian starts its decoder from a row of zeros, and other programs rely on that.
            self.frozen_ids = (self.PAD, self.BOS)
            self._model = self.marian.sentencepiece_model
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.load_from_serialized_proto(self._model)
        # The ids that start every source, to tell T5 its task. Other models have none.
        self.prefix: list[int] = self._processor.encode(self.t5.task.prefix) if self.t5 else []
        # A translation's ids are below this. T5's sentinels, which are not text, come after.
        self.writable = len(self) - (self.t5.sentinels if self.t5 else 0)

    @classmethod
    def load(cls, model_dir: str | os.PathLike[str]) -> Self:
        """Returns the tokenizer of the run in `model_dir`."""
        path = RunDir(model_dir).vocabulary
        if not files.exists(path):
            raise UserError(f"{path} is missing, and a model is of no use without it. Restore it.")
        damaged = UserError(f"{path} is damaged, or is another program's. Restore it.")
        try:
            tokenizer = cls(files.read(path))
            tokenizer.pieces  # noqa: B018  (Reading them checks that each is UTF-8.)
        except (RuntimeError, OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise damaged from error
        processor = tokenizer._processor
        reserved = processor.pad_id(), processor.unk_id(), processor.bos_id(), processor.eos_id()
        if reserved != (cls.PAD, cls.UNK, cls.BOS, cls.EOS):
            raise damaged
        return tokenizer

    def __len__(self) -> int:
        return len(self._processor)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.serialized == other.serialized

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.serialized).hexdigest()

    def encode(self, text: str, target: bool = False) -> list[int]:
        """Returns the token ids that the model reads or writes for a text, ending in EOS.

        Args:
            target: Whether the text is in the target language. This matters only for pretrained
                models. Marian splits the two languages differently, and T5's sources start with
                its task's `prefix`.
        """
        return self._framed(self.encode_bare(text, target), target)

    def encode_bare(self, text: str, target: bool = False) -> list[int]:
        """Returns the token ids of the text alone, with no EOS and no task's prefix."""
        if self.marian:
            return self.marian.encode([text], target)[0]
        return self._processor.encode(text)

    def encode_with_ends(self, text: str, target: bool = False) -> tuple[list[int], list[int]]:
        """Returns a text's ids as `encode_bare` does, and where in the text each piece ends.

        The text must not start with a language tag. Of the pieces that spell one character in
        bytes, all but the last end where that character starts.
        """
        if self.marian:
            return self.marian.encode_with_ends(text, target)
        encoded = self._processor.encode(text, return_type="offset_mapping")
        return encoded["ids"], [end for _, end in encoded["offsets"]]

    def encode_batch(self, texts: Iterable[str], target: bool = False) -> list[list[int]]:
        """Returns the token ids of many texts, each ending in EOS, using every core."""
        if self.marian:
            bare = self.marian.encode(texts, target)
        else:
            bare = self._processor.encode(list(texts), num_threads=cpu.cores())
        return [self._framed(ids, target) for ids in bare]

    def _framed(self, ids: list[int], target: bool) -> list[int]:
        """Adds EOS to a text's ids, and the task's prefix to a source that is not blank."""
        prefix = self.prefix if ids and not target else []
        return [*prefix, *ids, self.EOS]

    def without_prefix(self, ids: list[int]) -> list[int]:
        """Returns a source's ids without T5's task prefix. Any other ids are returned whole."""
        length = len(self.prefix)
        return ids[length:] if ids[:length] == self.prefix else ids

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of token ids. PAD, BOS, EOS and a task's prefix add nothing to it."""
        ids = self.without_prefix([int(id_) for id_ in ids])
        text: str = self._processor.decode(ids)
        if self.UNK in ids:
            for pattern, replacement in self.letter_rules:
                text = regex.sub(pattern, replacement, text)
        return text

    def is_readable(self, translation: Sequence[int], source: Sequence[int]) -> bool:
        """Whether every UNK in a translation stands for a letter that `decode` can fill in.

        If the source has UNK too, the model has probably copied that, and no letter is guessed.
        """
        if self.UNK not in translation:
            return True
        can_guess = bool(self.letter_rules) and self.UNK not in source
        return can_guess and missing_letters.MISSING not in self.decode(translation)

    def longest_translation(self, source_length: Length) -> Length:
        """Returns the most pieces in the translation of a source of so many (section 6.1).

        The paper allows 50 more than the source. T5's vocabulary is mostly English, so its German
        or French can take twice as many pieces as the same sentence does in English.
        """
        return (2 * source_length if self.t5 else source_length) + EXTRA_LENGTH

    def normalize(self, text: str) -> str:
        """Returns the text without invisible characters, and with unusual spaces made plain.

        Accented letters are put in the Unicode form that the vocabulary uses, NFC or NFD.
        """
        return text if text.isascii() else normalize(text, self.unicode_form)

    @functools.cached_property
    def unicode_form(self) -> UnicodeForm:
        """The Unicode form of the vocabulary: NFC, unless its corpus had decomposed accents."""
        composed = sum(unicodedata.is_normalized("NFC", piece) for piece in self.pieces)
        decomposed = sum(unicodedata.is_normalized("NFD", piece) for piece in self.pieces)
        return "NFD" if decomposed > composed else "NFC"

    def split_tag(self, text: str) -> tuple[str, str]:
        """Returns the target-language tag that starts a text, such as `>>fra<<`, and the rest.

        If the text starts with no tag that the vocabulary has, it returns `("", text)`.
        """
        return self.marian.split_tag(text) if self.marian else ("", text)

    @classmethod
    def truncate(cls, ids: Sequence[int], max_length: int) -> list[int]:
        """Cuts an encoded text to `max_length` ids, of which the last is still EOS."""
        return [*ids[:-1][: max_length - 1], cls.EOS]

    @classmethod
    def decoder_input(cls, target: Sequence[int]) -> list[int]:
        """Shifts an encoded target one place to the right, and starts it with BOS."""
        return [cls.BOS, *target[:-1]]

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The whole vocabulary, in the order of its ids. `▁` stands for a space."""
        return self.to_pieces(range(len(self)))

    def to_pieces(self, ids: Iterable[int]) -> list[str]:
        return self._processor.id_to_piece(list(ids))

    def source_labels(self, source: list[int]) -> list[str]:
        """Returns a source's pieces for display, with `<task>` for each piece of T5's prefix."""
        text = self.without_prefix(source)
        return ["<task>"] * (len(source) - len(text)) + self.to_pieces(text)

    def to_ids(self, pieces: Iterable[str]) -> list[int]:
        return self._processor.piece_to_id(list(pieces))

    def is_text(self, id_: int) -> bool:
        """Whether an id stands for readable text, and not for a reserved symbol or a lone byte."""
        return self.EOS < id_ < self.writable and not self._processor.is_byte(id_)

    def in_graph(self) -> "GraphTokenizer":
        """Returns this tokenizer as TensorFlow ops, which a SavedModel can hold."""
        from tfm_paper.text.graph_tokenizer import GraphTokenizer

        if not self.marian:
            return GraphTokenizer(self._model, letter_rules=self.letter_rules)
        source, target = self.marian.files["source.spm"], self.marian.files["target.spm"]
        tag_pattern = "|".join(self.tags)
        return GraphTokenizer(self._model, source, target, tag_pattern, self.marian.source_marks)
