"""Reads the vocabulary of a Marian model. Marian is the toolkit that trained OPUS-MT's models."""

import json
import re
from collections.abc import Iterable, Mapping

from sentencepiece import SentencePieceProcessor
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from tfm_paper import cpu
from tfm_paper.text.punctuation import ASCII_MARKS

SOURCE, TARGET, VOCABULARY = FILES = ("source.spm", "target.spm", "vocab.json")

_LANGUAGE_TAG = re.compile(r">>[\w-]+<<", re.ASCII)
_RESERVED_IDS = 4
_Piece = ModelProto.SentencePiece


class MarianVocabulary:
    """A Marian model's vocabulary: a SentencePiece model for each language, and one table of ids.

    The table is renumbered so that it starts with PAD, UNK, BOS and EOS, as this package's own
    vocabularies do. A token that the table lacks becomes UNK.

    Args:
        files: The contents of `source.spm`, `target.spm` and `vocab.json`, by name.
    """

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self._source = _processor(self.files[SOURCE])
        self._target = _processor(self.files[TARGET])
        table = json.loads(self.files[VOCABULARY])
        if not isinstance(table, dict) or set(table.values()) != set(range(len(table))):
            raise ValueError(f"{VOCABULARY} does not number its pieces from 0, without gaps")
        if missing := {"<pad>", "<unk>", "</s>"} - table.keys():
            raise ValueError(f"{VOCABULARY} has no {min(missing)}")

        reserved = ["<pad>", "<unk>", "<start>" if "<s>" in table else "<s>", "</s>"]
        pieces = reserved + sorted(table.keys() - set(reserved), key=table.__getitem__)
        # Marian's id for each of ours. It has no BOS, and starts its decoder from `<pad>`.
        self.original_ids = [int(table[piece if piece in table else "<pad>"]) for piece in pieces]
        self.tags = tuple(filter(_LANGUAGE_TAG.fullmatch, pieces))
        self.sentencepiece_model = _as_sentencepiece(pieces, self.files[TARGET])
        self._ids = {piece: i for i, piece in enumerate(pieces) if i >= _RESERVED_IDS}
        self._unknown = pieces.index("<unk>")
        # OPUS-MT turned typographic marks into ASCII before it trained, so a side may lack them.
        # Each of these maps the marks that its side lacks to the ASCII that is read for them.
        self.source_marks = self._lacking_marks(self._source)
        self._target_marks = self._lacking_marks(self._target)

    def encode(self, texts: Iterable[str], target: bool) -> list[list[int]]:
        """Returns the ids of each source or target text, without EOS."""
        split = [self.split_tag(text) for text in texts]
        processor = self._target if target else self._source
        threads = min(cpu.cores(), max(len(split), 1))
        marks = str.maketrans(self._target_marks if target else self.source_marks)
        plain = [rest.translate(marks) for _, rest in split]
        encoded = processor.encode(plain, out_type=str, num_threads=threads)
        return [
            [self._ids.get(piece, self._unknown) for piece in ([tag, *pieces] if tag else pieces)]
            for (tag, _), pieces in zip(split, encoded, strict=True)
        ]

    def encode_with_ends(self, text: str, target: bool) -> tuple[list[int], list[int]]:
        """Returns the ids of a text that has no language tag, and where each piece ends in it."""
        processor = self._target if target else self._source
        marks = str.maketrans(self._target_marks if target else self.source_marks)
        encoded = processor.encode(text.translate(marks), return_type="offset_mapping")
        ids = [self._ids.get(piece, self._unknown) for piece in encoded["pieces"]]
        return ids, [end for _, end in encoded["offsets"]]

    def split_tag(self, text: str) -> tuple[str, str]:
        """Splits a text into the language tag at its start, such as `>>fra<<`, and the rest."""
        match = _LANGUAGE_TAG.match(text)
        return (match[0], text[match.end() :]) if match and match[0] in self._ids else ("", text)

    def coverage(self, target: bool) -> float:
        """Returns the share of the source's or the target's pieces that have an id."""
        processor = self._target if target else self._source
        ordinary = [
            processor.id_to_piece(i)
            for i in range(len(processor))
            if not (processor.is_control(i) or processor.is_unknown(i))
        ]
        return sum(piece in self._ids for piece in ordinary) / max(len(ordinary), 1)

    def _lacking_marks(self, processor: SentencePieceProcessor) -> dict[str, str]:
        def is_known(mark: str) -> bool:
            return all(piece in self._ids for piece in processor.encode(mark, out_type=str))

        return {mark: plain for mark, plain in ASCII_MARKS.items() if not is_known(mark)}


def _processor(serialized: bytes) -> SentencePieceProcessor:
    processor = SentencePieceProcessor()
    processor.load_from_serialized_proto(serialized)
    return processor


def _as_sentencepiece(pieces: list[str], target: bytes) -> bytes:
    """Builds a SentencePiece model whose vocabulary is the list `pieces`, in that order.

    It decodes text in the same way as `target`, Marian's SentencePiece model of the target
    language.
    """
    original = ModelProto.FromString(target)
    model = ModelProto(trainer_spec=original.trainer_spec, normalizer_spec=original.normalizer_spec)
    kinds = {piece.piece: piece.type for piece in original.pieces if piece.type != _Piece.UNKNOWN}
    kinds |= dict.fromkeys(pieces[:_RESERVED_IDS], _Piece.CONTROL) | {"<unk>": _Piece.UNKNOWN}
    for i, piece in enumerate(pieces):
        if piece and "\0" not in piece:
            model.pieces.add(piece=piece, type=kinds.get(piece, _Piece.NORMAL))
        else:  # SentencePiece can neither hold nor produce it.
            model.pieces.add(piece=f"<unused {i}>", type=_Piece.CONTROL)
    spec = model.trainer_spec
    spec.pad_piece, spec.unk_piece, spec.bos_piece, spec.eos_piece = pieces[:_RESERVED_IDS]
    return model.SerializeToString()
