"""Text to ids and back, in Python and inside a graph. `data/vocabulary.py` learns the pieces."""

import functools
import hashlib
import os
import unicodedata
import zipfile
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Final, Literal

from tfm_paper import cpu
from tfm_paper.errors import UserError
from tfm_paper.storage import files
from tfm_paper.storage.run_dir import RunDir
from tfm_paper.text.characters import plainly_spaced

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer

_FORMS: Final = ("NFC", "NFD")


class Tokenizer:
    """A SentencePiece vocabulary that source and target share, and the ids that it reserves."""

    PAD = 0
    UNK = 1  # Only for a pretrained vocabulary. Ours spell in bytes what has no piece.
    BOS = 2  # Starts the decoder's input.
    EOS = 3  # Ends every source and every target. Each id above it is text.
    NEVER_WRITTEN = (PAD, UNK, BOS)  # By a search.
    FROZEN: tuple[int, ...] = ()  # The ids whose embeddings training leaves alone.

    tags: tuple[str, ...] = ()  # Such as `>>fra<<`, which starts a source that is to become French.

    def __init__(self, serialized: bytes) -> None:
        """`serialized` is what `vocab.model` holds."""
        import sentencepiece  # Not at the top: the reserved ids alone need no library.

        self.serialized = serialized
        self._processor = sentencepiece.SentencePieceProcessor()
        self._processor.load_from_serialized_proto(serialized)

    @classmethod
    def load(cls, model_dir: str | os.PathLike[str]) -> "Tokenizer":
        """Returns a run's tokenizer, of whichever kind it is."""
        path = RunDir(model_dir).vocabulary
        if not files.exists(path):
            raise UserError(f"{path} is missing, and a model is of no use without it. Restore it.")
        damaged = UserError(f"{path} is damaged, or is another program's. Restore it.")
        try:
            tokenizer = _kind(serialized := files.read(path))(serialized)
            tokenizer.pieces  # noqa: B018  (Each must be UTF-8.)
        except (RuntimeError, OSError, ValueError, KeyError, zipfile.BadZipFile) as error:
            raise damaged from error
        found = tokenizer._processor
        reserved = found.pad_id(), found.unk_id(), found.bos_id(), found.eos_id()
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
        """Returns the ids that the model takes, which end in EOS.

        `target` says which side the text is on. A shared vocabulary encodes both alike.
        """
        return self._processor.encode(text, add_eos=True)

    def encode_batch(self, texts: Iterable[str], target: bool = False) -> list[list[int]]:
        """`encode` for many texts, on every core."""
        return self._processor.encode(list(texts), add_eos=True, num_threads=cpu.cores())

    def normalize(self, text: str) -> str:
        """Returns one spelling for all texts that look the same."""
        if text.isascii():
            return text
        return unicodedata.normalize(self.unicode_form, plainly_spaced(text))

    @functools.cached_property
    def unicode_form(self) -> Literal["NFC", "NFD"]:
        """Whether the corpus had its accents composed, as nearly all have, or decomposed."""
        nfc, nfd = (
            sum(unicodedata.is_normalized(form, piece) for piece in self.pieces) for form in _FORMS
        )
        return "NFD" if nfd > nfc else "NFC"

    def split_tag(self, text: str) -> tuple[str, str]:
        """Returns the one of `tags` that starts `text`, or "", and the rest."""
        return "", text

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the text of `ids`, to which PAD, BOS and EOS add nothing."""
        return self._processor.decode([*map(int, ids)])

    @classmethod
    def truncate(cls, ids: Sequence[int], max_length: int) -> list[int]:
        """Cuts an encoded text to `max_length` ids, of which the last is still EOS."""
        return [*ids[:-1][: max_length - 1], cls.EOS]

    @classmethod
    def decoder_input(cls, target: Sequence[int]) -> list[int]:
        """Shifts an encoded target right behind BOS."""
        return [cls.BOS, *target[:-1]]

    @functools.cached_property
    def pieces(self) -> list[str]:
        """The whole vocabulary, by id. `▁` stands for a space."""
        return self.to_pieces(range(len(self)))

    def to_pieces(self, ids: Iterable[int]) -> list[str]:
        return self._processor.id_to_piece(list(ids))

    def to_ids(self, pieces: Iterable[str]) -> list[int]:
        return self._processor.piece_to_id(list(pieces))

    def is_text(self, id_: int) -> bool:
        """Whether a piece can be read: it is neither reserved nor a lone byte."""
        return id_ > self.EOS and not self._processor.is_byte(id_)

    def in_graph(self) -> "GraphTokenizer":
        from tfm_paper.text.graph_tokenizer import GraphTokenizer

        return GraphTokenizer(self.serialized)


def _kind(serialized: bytes) -> type[Tokenizer]:
    if not serialized.startswith(b"PK"):  # As a zip archive does, and no SentencePiece model.
        return Tokenizer
    from tfm_paper.text.marian_tokenizer import MarianTokenizer

    return MarianTokenizer
