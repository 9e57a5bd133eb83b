"""A Marian or T5 model in transformers, which `convert` and the export to it must agree with."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import torch
import transformers

_BATCH = 16
_EXTRA_LENGTH = 50


class TransformersModel:
    """Scores and translates with transformers alone.

    Args:
        target_lang: For T5, the code of the language to translate English into.
    """

    def __init__(self, name: str | os.PathLike[str], target_lang: str = "") -> None:
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name, dtype=torch.float32)
        config = self.model.eval().config
        self._is_t5 = config.model_type == "t5"
        self._search: dict[str, Any] = {}
        if self._is_t5:
            self._search = dict(config.task_specific_params[f"translation_en_to_{target_lang}"])
        elif config.decoder_start_token_id == config.pad_token_id:
            # Marian has no such column. transformers bans the piece only after the softmax.
            self.model.final_logits_bias[0, config.pad_token_id] = -1e4
        self._prefix = self._search.pop("prefix", "")

    def pieces(self, text: str, target: bool = False) -> list[str]:
        encoded = (
            self.tokenizer(text_target=text) if target else self.tokenizer(self._prefix + text)
        )
        return self.tokenizer.convert_ids_to_tokens(encoded["input_ids"])

    @torch.no_grad()
    def log_probabilities(self, source: str, target: str) -> list[float]:
        """Returns that of each of the target's pieces, and of EOS."""
        pair = self.tokenizer(self._prefix + source, text_target=target, return_tensors="pt")
        log_probs = self.model(**pair).logits[0].log_softmax(-1)
        return log_probs.gather(1, pair["labels"].T)[:, 0].tolist()

    def translate(self, texts: Sequence[str]) -> list[str]:
        """As its users do: with the model's own settings for the search."""
        found = dict(self._generate(texts, **self._search))
        return [self._text(found[row]) for row in range(len(texts))]

    def greedy(self, texts: Sequence[str]) -> list[str]:
        """Under our rules: no UNK, no empty translation, and our limit on the length."""
        growth = 2 if self._is_t5 else 1
        limits = [growth * (len(self.pieces(text)) - 1) + _EXTRA_LENGTH for text in texts]
        banned = [[self.tokenizer.pad_token_id], [self.tokenizer.unk_token_id]]
        rules = {"bad_words_ids": banned, "min_new_tokens": 1, "max_length": max(limits) + 2}
        found = dict(self._generate(texts, num_beams=1, **rules))
        return [self._text(found[row][: limit + 1]) for row, limit in enumerate(limits)]

    def _generate(self, texts: Sequence[str], **rules: Any) -> Iterator[tuple[int, torch.Tensor]]:
        """Yields each text's index, and the ids of its translation from the start piece on."""
        by_length = sorted(range(len(texts)), key=lambda row: len(texts[row]))  # Less padding.
        for start in range(0, len(texts), _BATCH):
            rows = by_length[start : start + _BATCH]
            sources = [self._prefix + texts[row] for row in rows]
            batch = self.tokenizer(sources, padding=True, return_tensors="pt")
            yield from zip(rows, self.model.generate(**batch, **rules), strict=True)

    def _text(self, ids: torch.Tensor) -> str:
        return self.tokenizer.decode(
            ids[1:], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
