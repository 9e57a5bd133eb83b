"""Converts text to token ids and back. `data/vocabulary.py` learns the vocabulary.

A token is called a piece, as in SentencePiece. It is a word or a part of one.
"""

import functools
import hashlib
import os
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from tfm_paper import cpu
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.normalization import UnicodeForm, normalize

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer
    from tfm_paper.text.marian_vocabulary import MarianVocabulary


class Tokenizer:
    """Converts between text and token ids, with one vocabulary for both source and target.

    Args:
        serialized: The contents of a run's `vocab.model`. That is a SentencePiece model, or for a
            converted Marian model a zip archive of its vocabulary files.
    """

    PAD = 0
    UNK = 1  # Only pretrained vocabularies use it. Ours spell an unknown character in bytes.
    BOS = 2  # Starts the decoder's input.
    EOS = 3  # Ends every source and every target. Each id above it is text.
    NEVER_WRITTEN = (PAD, UNK, BOS)  # No search may output these.

    def __init__(self, serialized: bytes) -> None:
        import sentencepiece  # Not at the top, since many modules need only the reserved ids.

        self.serialized = serialized
        self.marian: MarianVocabulary | None = None
        self.tags: tuple[str, ...] = ()  # Such as `>>fra<<`, which asks for a French translation.
        self.frozen_ids: tuple[int, ...] = ()  # Training leaves the embeddings of these alone.
        self._model = serialized
        if serialized.startswith(b"PK"):  # A zip archive starts so, and no SentencePiece model.
            from tfm_paper.text import marian_vocabulary

            self.marian = marian_vocabulary.MarianVocabulary(serialized)
            self.tags = self.marian.tags
            # Marian starts its decoder from a row of zeros, and other programs rely on that.
            self.frozen_ids = (self.PAD, self.BOS)
            self._model = self.marian.sentencepiece_model
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.load_from_serialized_proto(self._model)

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
        """Returns the token ids of a text, ending in EOS.

        Args:
            target: Whether the text is in the target language. This matters only for a converted
                Marian model, which splits source and target text into tokens differently.
        """
        if self.marian:
            return self.encode_batch([text], target)[0]
        return self._processor.encode(text, add_eos=True)

    def encode_batch(self, texts: Iterable[str], target: bool = False) -> list[list[int]]:
        """Returns the token ids of many texts, each ending in EOS, using every core."""
        if self.marian:
            return [[*ids, self.EOS] for ids in self.marian.encode(texts, target)]
        return self._processor.encode(list(texts), add_eos=True, num_threads=cpu.cores())

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of token ids. PAD, BOS and EOS add nothing to it."""
        return self._processor.decode([int(id_) for id_ in ids])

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

    def to_ids(self, pieces: Iterable[str]) -> list[int]:
        return self._processor.piece_to_id(list(pieces))

    def is_text(self, id_: int) -> bool:
        """Whether an id stands for readable text, and not for a reserved symbol or a lone byte."""
        return id_ > self.EOS and not self._processor.is_byte(id_)

    def in_graph(self) -> "GraphTokenizer":
        """Returns this tokenizer as TensorFlow ops, which a SavedModel can hold."""
        from tfm_paper.text.graph_tokenizer import GraphTokenizer

        source_model = self.marian.files["source.spm"] if self.marian else b""
        return GraphTokenizer(self._model, source_model, "|".join(self.tags))
