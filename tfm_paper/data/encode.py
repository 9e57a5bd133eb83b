"""Encodes sentence pairs into token ids, once the vocabulary has been learnt or chosen."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from tfm_paper.data.pairs import Pair
from tfm_paper.data.shards import Shard
from tfm_paper.text.tokenizer import Tokenizer

_BATCH_CHARACTERS = 4_000_000


def encode(pairs: list[Pair], tokenizer: Tokenizer) -> Shard:
    """Returns the token ids of the sources and targets of sentence pairs, as a `Shard`."""
    sources = tokenizer.encode_batch(pair.source for pair in pairs)
    targets = tokenizer.encode_batch((pair.target for pair in pairs), target=True)
    return Shard.of(sources, targets)


def encode_batches(
    pairs: Iterable[Pair], tokenizer: Tokenizer
) -> Iterator[tuple[list[Pair], Shard]]:
    """Yields batches of sentence pairs with their token ids, reading ahead while it encodes.

    SentencePiece spreads a batch over the cores with threads of its own. Worker processes are
    avoided, because a worker could outlive the command and keep the run's folder locked.
    """
    with ThreadPoolExecutor(1) as thread:
        waiting = []
        for batch in _batches(pairs):
            waiting.append((batch, thread.submit(encode, batch, tokenizer)))
            if len(waiting) > 1:
                earlier, ids = waiting.pop(0)
                yield earlier, ids.result()
        for earlier, ids in waiting:
            yield earlier, ids.result()


def _batches(pairs: Iterable[Pair]) -> Iterator[list[Pair]]:
    batch: list[Pair] = []
    characters = 0
    for pair in pairs:
        batch.append(pair)
        characters += len(pair.source) + len(pair.target) + 50  # Empty pairs fill a batch too.
        if characters >= _BATCH_CHARACTERS:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch
