"""The search for one sentence, with shapes that never change, so that XLA can compile it.

The cache has a slot for each beam at each step, and is never reordered. The beams share it as
sentences share a packed row: a mask shows each of them the slots that its ancestors wrote.
"""

import dataclasses
from collections.abc import Mapping

import tensorflow as tf
from keras import ops

from tfm_paper import checkpoints, panels
from tfm_paper.inference import search
from tfm_paper.inference.search import Hypotheses, Search, State
from tfm_paper.layers import KeyValueCache
from tfm_paper.layers.packing import Packing
from tfm_paper.layers.stacks import DecoderCache
from tfm_paper.model import Transformer
from tfm_paper.settings import EXTRA_LENGTH, SearchConfig
from tfm_paper.tokenizer import Tokenizer


@dataclasses.dataclass
class _Slots(KeyValueCache):
    """Keys and values `[1, heads, slots, depth]`. The beams write from the slot `first` on."""

    first: tf.Tensor | int = 0

    def extend(self, keys: tf.Tensor, values: tf.Tensor) -> None:
        self.keys, self.values = (
            ops.slice_update(old, tf.stack([0, 0, self.first, 0]), tf.transpose(new, (2, 1, 0, 3)))
            for old, new in ((self.keys, keys), (self.values, values))
        )


def fixed_search(
    model: Transformer,
    config: SearchConfig,
    source: tf.Tensor,
    n_best: tf.Tensor,
    in_panels: Mapping[str, tf.Tensor],
) -> tuple[Hypotheses, tf.Tensor]:
    """Returns what `beam_search` does for `source` `[1, length]`, which may end in padding.

    Also returns whether that is final. Every step attends over all slots, so there are only as many
    as a usual translation needs.

    Args:
        model: One that is built only to be traced, since its kernels keep `in_panels`.
        in_panels: The large kernels and the transposed embeddings, by their stored names.
    """
    for name, weight in checkpoints.by_name(model.weights).items():
        if name in in_panels:
            weight.panels = in_panels[name]

    def with_vocabulary(x: tf.Tensor) -> tf.Tensor:
        return panels.product(x, in_panels[checkpoints.EMBEDDINGS], model.config.vocab_size)

    beam_size, longest = config.beam_size, source.shape[1] * 3 // 2 + 8
    max_lengths = tf.math.count_nonzero(source != Tokenizer.PAD, 1, dtype=tf.int32) + EXTRA_LENGTH
    memory, source_mask = model.encode(source)
    memories = [KeyValueCache(*x.cross_attention.keys_and_values(memory)) for x in model.decoder]

    def step(ids: tf.Tensor, state: State) -> tuple[tf.Tensor, State]:
        visible, (position, written) = state
        first = position * beam_size
        visible |= tf.range(longest * beam_size) == first + tf.range(beam_size)[:, None]
        slots = (_Slots(keys, values, first) for keys, values in written)
        caches = [*map(DecoderCache, slots, memories)]
        packing = Packing(positions=tf.fill([beam_size, 1], position), self_mask=visible[None])
        states = model.decode(ids[:, None], None, source_mask, caches, packing)
        log_probs = tf.nn.log_softmax(model.embedding.output_layer()(states[:, 0], with_vocabulary))
        written = [(cache.target.keys, cache.target.values) for cache in caches]
        return log_probs, State(visible, (position + 1, written))

    def advance(now: Search, _: tf.Tensor) -> tuple[Search, tf.Tensor]:
        now, parents, undecided = search.extend(now, step, max_lengths, config.alpha, n_best)
        state = now.state._replace(per_beam=tf.gather(now.state.per_beam, parents[0]))
        return now._replace(state=state), undecided[0]

    slots = [1, model.config.num_heads, longest * beam_size]
    empty = tuple(tf.zeros([*slots, n]) for n in (model.config.key_dim, model.config.value_dim))
    state = State(tf.zeros([beam_size, slots[2]], tf.bool), (0, [empty] * len(model.decoder)))
    first = search.start(state, 1, beam_size, longest)
    last, undecided = tf.while_loop(
        lambda now, undecided: undecided & (now.length <= longest), advance, (first, True)
    )
    return last.finished, ~undecided
