"""The tokenizer of Marian, the toolkit that trained OPUS-MT's models."""

import io
import json
import re
import zipfile
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Self

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from tfm_paper import cpu
from tfm_paper.text.tokenizer import Tokenizer

if TYPE_CHECKING:
    from tfm_paper.text.graph_tokenizer import GraphTokenizer

SOURCE, TARGET, VOCABULARY = FILES = ("source.spm", "target.spm", "vocab.json")

_TAG = re.compile(r">>[\w-]+<<", re.ASCII)
_Piece = ModelProto.SentencePiece


class MarianTokenizer(Tokenizer):
    """A SentencePiece model splits each side into pieces, and one table has the ids of both.

    The pieces are renumbered, so that the reserved ids are those of any `Tokenizer`. A piece that
    the table lacks is UNK.
    """

    # Marian starts its decoder from a row of zeros, and other programs count on finding it so.
    FROZEN = (Tokenizer.PAD, Tokenizer.BOS)

    def __init__(self, serialized: bytes) -> None:
        """`serialized` is a zip archive of `FILES`."""
        with zipfile.ZipFile(io.BytesIO(serialized)) as archive:
            self.files = {name: archive.read(name) for name in FILES}
        self._sides = [_processor(self.files[name]) for name in (SOURCE, TARGET)]
        table = json.loads(self.files[VOCABULARY])
        if not isinstance(table, dict) or set(table.values()) != set(range(len(table))):
            raise ValueError(f"{VOCABULARY} does not number its pieces from 0, without gaps")
        if missing := {"<pad>", "<unk>", "</s>"} - table.keys():
            raise ValueError(f"{VOCABULARY} has no {min(missing)}")

        reserved = ["<pad>", "<unk>", "<start>" if "<s>" in table else "<s>", "</s>"]
        pieces = reserved + sorted(table.keys() - {*reserved}, key=table.__getitem__)
        # BOS is our own. There, `<pad>` does its work too.
        self.original_ids = [int(table[piece if piece in table else "<pad>"]) for piece in pieces]
        self._ids = {piece: i for i, piece in enumerate(pieces) if i > self.EOS}
        self._table = _as_sentencepiece(pieces, self.files[TARGET])
        super().__init__(self._table)
        self.serialized, self.tags = serialized, tuple(filter(_TAG.fullmatch, pieces))

    @classmethod
    def of(cls, files: Mapping[str, bytes]) -> Self:
        with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name in FILES:  # Undated, so that the same files have the same digest.
                archive.writestr(zipfile.ZipInfo(name), files[name])
        return cls(buffer.getvalue())

    def encode(self, text: str, target: bool = False) -> list[int]:
        tag, text = self.split_tag(text)
        return self._numbered(tag, self._sides[target].encode(text, out_type=str))

    def encode_batch(self, texts: Iterable[str], target: bool = False) -> list[list[int]]:
        split = [self.split_tag(text) for text in texts]
        rests = [rest for _, rest in split]
        pieces = self._sides[target].encode(rests, out_type=str, num_threads=cpu.cores())
        return [self._numbered(tag, own) for (tag, _), own in zip(split, pieces, strict=True)]

    def split_tag(self, text: str) -> tuple[str, str]:
        found = _TAG.match(text)
        return (found[0], text[found.end() :]) if found and found[0] in self._ids else ("", text)

    def in_graph(self) -> "GraphTokenizer":
        from tfm_paper.text.graph_tokenizer import GraphTokenizer

        return GraphTokenizer(self._table, self.files[SOURCE], "|".join(self.tags))

    def _numbered(self, tag: str, pieces: list[str]) -> list[int]:
        ids = (self._ids.get(piece, self.UNK) for piece in ([tag, *pieces] if tag else pieces))
        return [*ids, self.EOS]


def _processor(serialized: bytes) -> SentencePieceProcessor:
    processor = SentencePieceProcessor()
    processor.load_from_serialized_proto(serialized)
    return processor


def _as_sentencepiece(pieces: list[str], target: bytes) -> bytes:
    """Returns a SentencePiece model that has these ids, and decodes as the `target` model does.

    All but the splitting of text is then done as for any `Tokenizer`, and with the same ops.
    """
    old = ModelProto.FromString(target)
    model = ModelProto(trainer_spec=old.trainer_spec, normalizer_spec=old.normalizer_spec)
    kinds = {piece.piece: piece.type for piece in old.pieces if piece.type != _Piece.UNKNOWN}
    kinds |= dict.fromkeys(pieces[: Tokenizer.EOS + 1], _Piece.CONTROL) | {"<unk>": _Piece.UNKNOWN}
    for i, piece in enumerate(pieces):
        if piece and "\0" not in piece:
            model.pieces.add(piece=piece, type=kinds.get(piece, _Piece.NORMAL))
        else:  # SentencePiece can neither hold nor produce it.
            model.pieces.add(piece=f"<unused {i}>", type=_Piece.CONTROL)
    spec = model.trainer_spec
    spec.pad_piece, spec.unk_piece, spec.bos_piece, spec.eos_piece, *_ = pieces
    return model.SerializeToString()
