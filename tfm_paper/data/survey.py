"""The first pass over a training set: its size, its digest, a sample and the held-out slice."""

import hashlib
from dataclasses import dataclass

from tfm_paper.data.corpus import PairSet
from tfm_paper.data.pairs import Pair
from tfm_paper.progress import progress_bar

SAMPLE_BYTES = 60_000_000  # About 200,000 pairs of WMT's length.
MOST_HELD_OUT = 1_000
_HELD_OUT_SHARE = 0.05
_KEYS = 1 << 64


@dataclass(frozen=True)
class Survey:
    read: int
    whole: int  # The pairs with text on both sides.
    digest: str  # Of those pairs, in order.
    sample: list[Pair]  # Distinct pairs, in an order that depends on their text alone.


def survey(pairs: PairSet) -> Survey:
    """Samples the pairs with the lowest hashes: a fair choice, whatever their order."""
    digest = hashlib.sha256()
    sample: dict[int, Pair] = {}
    read = whole = size = 0
    ceiling = _KEYS
    with progress_bar("Reading the corpus", "pairs") as bar:
        for read, pair in enumerate(pairs.read(), 1):
            if read % 10_000 == 0:
                bar.update(10_000)
            if not pair.is_whole:
                continue
            whole += 1
            hashed = _hash(f"{pair.source}\n{pair.target}")
            digest.update(hashed)
            key = int.from_bytes(hashed)
            if key < ceiling and key not in sample:
                sample[key] = pair
                size += _size(pair)
                while size > SAMPLE_BYTES:
                    ceiling -= ceiling // 8
                    above = [other for other in sample if other >= ceiling]
                    size -= sum(_size(sample.pop(other)) for other in above)
    return Survey(read, whole, digest.hexdigest(), [sample[key] for key in sorted(sample)])


def hold_out(sample: list[Pair]) -> list[Pair]:
    """Chooses validation pairs with distinct sources. A lone source is left for training."""
    by_source = {pair.source: pair for pair in sample}
    count = min(MOST_HELD_OUT, max(1, int(len(by_source) * _HELD_OUT_SHARE)), len(by_source) - 1)
    return [by_source[source] for source in sorted(by_source, key=_hash)[:count]]


def _hash(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=8).digest()


def _size(pair: Pair) -> int:
    # Holding a pair costs memory however short it is.
    return max(len((pair.source + pair.target).encode()), 100)
