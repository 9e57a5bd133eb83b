"""transformers' `MarianMTModel`, which `convert` and the Hugging Face export must agree with."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

from tfm_paper.config.settings import EXTRA_LENGTH

_BATCH = 16


class Marian:
    def __init__(self, name: str | os.PathLike[str]) -> None:
        self.tokenizer = transformers.MarianTokenizer.from_pretrained(name)
        self.model = transformers.MarianMTModel.from_pretrained(name, dtype=torch.float32).eval()
        config = self.model.config
        if config.decoder_start_token_id == config.pad_token_id:
            # Marian has no such column. transformers bans the piece only after the softmax.
            self.model.final_logits_bias[0, config.pad_token_id] = -1e4

    def pieces(self, text: str, target: bool = False) -> list[str]:
        ids = self.tokenizer(**{"text_target" if target else "text": text})["input_ids"]
        return self.tokenizer.convert_ids_to_tokens(ids)

    @torch.no_grad()
    def log_probabilities(self, source: str, target: str) -> list[float]:
        """Returns that of each of the target's pieces, and of EOS."""
        pair = self.tokenizer(source, text_target=target, return_tensors="pt")
        log_probs = self.model(**pair).logits[0].log_softmax(-1)
        return log_probs.gather(1, pair["labels"].T)[:, 0].tolist()

    def translate(self, texts: Sequence[str]) -> list[str]:
        """As its users do: with the model's own settings for the search."""
        return [self._text(ids) for _, ids in self._generate(texts)]

    def greedy(self, texts: Sequence[str]) -> list[str]:
        """Under our rules: no UNK, no empty translation, and our limit on the length."""
        banned = [[self.tokenizer.pad_token_id], [self.tokenizer.unk_token_id]]
        longest = max(len(self.pieces(text)) for text in texts) + EXTRA_LENGTH
        rules = {"bad_words_ids": banned, "min_new_tokens": 1, "max_length": longest + 1}
        found = self._generate(texts, num_beams=1, **rules)
        return [self._text(ids[: length + EXTRA_LENGTH]) for length, ids in found]

    def _generate(self, texts: Sequence[str], **rules: Any) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields each source's length, and the ids of its translation from the start piece on."""
        for start in range(0, len(texts), _BATCH):
            batch = self.tokenizer(texts[start : start + _BATCH], padding=True, return_tensors="pt")
            lengths = batch["attention_mask"].sum(1).tolist()
            yield from zip(lengths, self.model.generate(**batch, **rules), strict=True)

    def _text(self, ids: torch.Tensor) -> str:
        return self.tokenizer.decode(ids[1:], skip_special_tokens=True)
