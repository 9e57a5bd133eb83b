"""Groups sentences of similar length into batches, so that little of each batch is padding."""

from collections.abc import Iterator, Sequence

import numpy as np

from tfm_paper.text.tokenizer import Tokenizer

Ids = Sequence[int]


def plan_batches(source: np.ndarray, target: np.ndarray, batch_tokens: int) -> list[np.ndarray]:
    """Groups sentence pairs of similar length into batches, and returns each batch's indices.

    `source` and `target` hold the length of each pair's two sentences. A batch's number of pairs
    times its longest sentence is at most `batch_tokens`. Pairs of equal lengths keep their order,
    and a pair that is longer than `batch_tokens` is left out.
    """
    longer = np.maximum(source, target)
    order = np.lexsort((source - target, longer))
    order = order[longer[order] <= batch_tokens]
    batches = []
    while len(order):
        lengths = longer[order[: batch_tokens // longer[order[0]]]]
        size = np.count_nonzero(lengths * np.arange(1, len(lengths) + 1) <= batch_tokens)
        batches.append(order[:size])
        order = order[size:]
    return batches


def batches_by_length(lengths: Sequence[int], budget: int) -> list[list[int]]:
    """Groups texts of similar length into batches, and returns each batch's indices in `lengths`.

    A batch's number of texts times its greatest length is at most `budget`. A text that is longer
    than `budget` gets a batch to itself.
    """
    if len(lengths) * max(lengths, default=0) <= budget:
        return [list(range(len(lengths)))] if lengths else []
    capped = np.clip(np.array(lengths, int), 1, budget)
    return [rows.tolist() for rows in plan_batches(capped, capped, budget)]


def padded_batches(
    sources: Sequence[Ids], targets: Sequence[Ids], batch_tokens: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Yields all the sentence pairs in batches, each as (indices, source ids, target ids).

    The indices are the pairs' positions in `sources` and `targets`. The ids are padded with zeros
    to the shape `[pairs, length]`.
    """
    source_lengths = np.array([len(ids) for ids in sources], int)
    target_lengths = np.array([len(ids) for ids in targets], int)
    budget = max(batch_tokens, source_lengths.max(initial=0), target_lengths.max(initial=0))
    for rows in plan_batches(source_lengths, target_lengths, budget):
        yield rows, padded([sources[row] for row in rows]), padded([targets[row] for row in rows])


def held_out_batches(
    pairs: Sequence[tuple[str, str]], tokenizer: Tokenizer, max_length: int, batch_tokens: int
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Encodes all the pairs, cut to `max_length`, into batches of padded (source, target) ids."""

    def encode(texts: Sequence[str], target: bool) -> list[list[int]]:
        encoded = tokenizer.encode_batch(texts, target)
        return [Tokenizer.truncate(ids, max_length) for ids in encoded]

    sources, targets = zip(*pairs, strict=True)
    batches = padded_batches(encode(sources, False), encode(targets, True), batch_tokens)
    return [(source, target) for _, source, target in batches]


def padded(sentences: Sequence[Ids]) -> np.ndarray:
    """Returns ids `[sentences, longest length]`, with zeros after each sentence."""
    matrix = np.zeros((len(sentences), max(map(len, sentences))), np.int32)
    for row, ids in zip(matrix, sentences, strict=True):
        row[: len(ids)] = ids
    return matrix
