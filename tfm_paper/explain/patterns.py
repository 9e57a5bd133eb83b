"""Names the plain habits of attention heads, from their weights for one sentence."""

from typing import NamedTuple

import numpy as np

from tfm_paper.explain.trace import AttentionTrace

# A head has a pattern if it comes this far on the way from even weights to nothing but the pattern.
_CLEAR = 1 / 3
_EVEN = 0.8  # The share of its weight that an even head has in common with equal weights.
_FEWEST_ROWS = 3  # Fewer show no habit.


class Pattern(NamedTuple):
    name: str
    layer: int
    head: int
    share: float  # Of the head's weight, over the rows in which the pattern can show.


def patterns_of(kind: str, attention: AttentionTrace) -> list[Pattern]:
    """Returns the clearest pattern of each head that has one, the greatest share first."""
    weights, mask = attention.weights, attention.mask
    equal = mask / mask.sum(axis=1, keepdims=True)
    choosing = mask.sum(axis=1) > 1  # The decoder's first row can look only at itself.
    found: dict[tuple[int, int], tuple[float, Pattern]] = {}

    def offer(name: str, shares: np.ndarray, clearness: np.ndarray, least: float) -> None:
        for layer, head in np.argwhere(clearness >= least).tolist():
            own = clearness[layer, head], Pattern(name, layer, head, float(shares[layer, head]))
            found[layer, head] = max(own, found.get((layer, head), own))

    for name, places in _places(kind, *mask.shape).items():
        rows = choosing & (places & mask).any(axis=1) & (mask & ~places).any(axis=1)
        if rows.sum() >= _FEWEST_ROWS:
            shares, chance = ((x * places)[..., rows, :].sum(-1).mean(-1) for x in (weights, equal))
            offer(name, shares, (shares - chance) / (1 - chance), _CLEAR)
    if choosing.sum() >= _FEWEST_ROWS:
        shares = np.minimum(weights, equal)[..., choosing, :].sum(-1).mean(-1)
        offer("all pieces evenly", shares, shares, _EVEN)
    return sorted((pattern for _, pattern in found.values()), key=lambda p: -p.share)


def _places(kind: str, queries: int, keys: int) -> dict[str, np.ndarray]:
    """Returns, for each pattern, where its weight lies in `[queries, keys]`."""
    i, j = np.indices((queries, keys))
    places = {"first piece": j == 0}
    if kind != "decoder":
        places["end of the source"] = j == keys - 1
    if kind == "cross":  # The two sides differ in length, so the diagonal is a band.
        off = abs(j - i * (keys - 1) / max(queries - 1, 1))
        return places | {"source in order": off <= max(1.5, keys / 10)}
    return places | {
        "previous piece": j == i - 1,
        "next piece": j == i + 1,
        "same position": j == i,
    }
