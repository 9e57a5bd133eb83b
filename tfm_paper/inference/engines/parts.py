"""What `TranslationGraph` does before and after its search, in Python, for the other engines."""

import itertools
from collections.abc import Callable, Sequence

from tfm_paper.config import Config
from tfm_paper.inference import engines
from tfm_paper.inference.engines import Hypothesis
from tfm_paper.text.case import Recaser, in_capitals, is_in_capitals
from tfm_paper.text.characters import one_line
from tfm_paper.text.languages import joiner
from tfm_paper.text.tokenizer import Tokenizer

Pieces = list[str]  # Without EOS.
Search = Callable[[list[Pieces], int], list[list[Hypothesis]]]  # The n best of each part.


class Parts:
    """Cuts texts into parts that the model can take, and joins their translations."""

    def __init__(self, tokenizer: Tokenizer, config: Config) -> None:
        self.tokenizer, self.config, self._recase = tokenizer, config, Recaser(tokenizer)

    def translate(
        self, texts: Sequence[str], n_best: int, search: Search
    ) -> list[list[Hypothesis]]:
        lines = [*map(self.line, texts)]
        parts = [*map(self.of, lines)]
        found = iter(search([*itertools.chain(*parts)], n_best))
        return [
            self.join(line, [*itertools.islice(found, len(own))], n_best)
            for line, own in zip(lines, parts, strict=True)
        ]

    def line(self, text: str) -> str:
        return one_line(self.tokenizer.normalize(text.encode(errors="replace").decode()))

    def of(self, line: str) -> list[Pieces]:
        """Returns no part for a blank line, and one for most. Each starts with the line's tag."""
        line = self._recase(line) if self.config.recase else line
        pieces = self.tokenizer.to_pieces(self.tokenizer.encode(line)[:-1])
        tag = [pieces.pop(0)] if self.tokenizer.split_tag(line)[0] else []
        return [tag + part for part in cut(pieces, self.config.max_length)]

    def join(self, line: str, parts: list[list[Hypothesis]], n_best: int) -> list[Hypothesis]:
        """Makes a line's k-th best translation of the k-th best of each of its parts."""
        between = joiner(self.config.target_lang)
        cased = in_capitals if self.config.recase and is_in_capitals(line) else str
        return [
            Hypothesis(
                # A model can write nothing but spaces. The source is then of more use.
                text=cased(one_line(between.join(part[k].text for part in parts))) or line,
                score=sum((part[k].score for part in parts), 0.0),
            )
            for k in range(n_best)
        ]


def cut(pieces: Pieces, max_length: int) -> list[Pieces]:
    """Cuts a text into parts that the model can take, where `TranslationGraph` cuts it."""
    if len(pieces) < max_length:
        return [pieces] if pieces else []
    parts: dict[int, Pieces] = {}
    word = 0  # Where the current word starts.
    for place, piece in enumerate(pieces):
        if piece.startswith("▁") or place - word == engines.LONGEST_WORD:
            word = place
        parts.setdefault(word // (max_length - engines.LONGEST_WORD), []).append(piece)
    return list(parts.values())
