"""Reads the vocabulary of a T5 model, and the prefix that tells it which language to write."""

from collections.abc import Mapping
from dataclasses import dataclass

import msgspec
from sentencepiece.sentencepiece_model_pb2 import ModelProto  # type: ignore[attr-defined]

from tfm_paper.text.missing_letters import MISSING

PIECES = "spiece.model"
TASK = "task.json"

_THEIR_RESERVED = ["<pad>", "</s>", "<unk>"]
_Piece = ModelProto.SentencePiece


@dataclass(frozen=True)
class Task:
    """The contents of `task.json`: what T5's own vocabulary file leaves to its configuration."""

    prefix: str  # Such as `translate English to German: `. It starts every source.
    language: str  # The code of the language that the prefix asks for.
    rows: int  # Of T5's embedding matrix. Those beyond the pieces are sentinels.


class T5Vocabulary:
    """A T5 model's SentencePiece model, renumbered to start with PAD, UNK, BOS and EOS.

    It ends with T5's sentinels, which stood for gaps in the text during pre-training. No
    translation may hold one. They are kept because they take part in the softmax.

    Args:
        files: The contents of `spiece.model` and `task.json`, by name.
    """

    def __init__(self, files: Mapping[str, bytes]) -> None:
        self.files = files
        self.task = msgspec.json.decode(files[TASK], type=Task)
        original = ModelProto.FromString(files[PIECES])
        size = len(original.pieces)
        if [piece.piece for piece in original.pieces[:3]] != _THEIR_RESERVED:
            raise ValueError(f"{PIECES} does not start with {', '.join(_THEIR_RESERVED)}")
        if not size <= self.task.rows <= 2 * size + 1_000:
            raise ValueError(f"{PIECES} has {size:,} pieces, and the model {self.task.rows:,}")
        self.sentinels = self.task.rows - size
        # T5's id for each of ours. It has no BOS, and starts its decoder from `<pad>`.
        self.original_ids = [0, 2, 0, 1, *range(3, self.task.rows)]

        pad, eos, unknown, *text = original.pieces
        bos = _Piece(piece="<s>", type=_Piece.CONTROL)
        sentinels = [
            _Piece(piece=f"<sentinel {i}>", type=_Piece.CONTROL) for i in range(self.sentinels)
        ]
        original.trainer_spec.unk_surface = MISSING
        self.sentencepiece_model = ModelProto(
            pieces=[pad, unknown, bos, eos, *text, *sentinels],
            trainer_spec=original.trainer_spec,
            normalizer_spec=original.normalizer_spec,
        ).SerializeToString()
