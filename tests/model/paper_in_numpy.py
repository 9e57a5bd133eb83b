"""The paper's equations in NumPy, in float64, with no code shared with the package."""

import math

import numpy as np

ACTIVATIONS = {
    "relu": lambda x: np.maximum(0, x),
    "gelu": lambda x: x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2,
    "swish": lambda x: x / (1 + np.exp(-x)),
}


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def positional_encoding(length, d_model):
    table = np.zeros((length, d_model))
    for pos in range(length):
        for column in range(d_model):
            angle = pos / 10000 ** (2 * (column // 2) / d_model)
            table[pos, column] = np.cos(angle) if column % 2 else np.sin(angle)
    return table


def relative_bucket(query, key, causal):
    """T5's, as Raffel et al. describe it: exact when near, and logarithmic up to 128."""
    buckets, distance = (32, max(query - key, 0)) if causal else (16, abs(query - key))
    exact = buckets // 2
    if distance >= exact:  # In whole numbers, so that nothing is rounded.
        steps = (distance**exact >= exact ** (exact - k) * 128**k for k in range(1, exact))
        distance = exact + sum(steps)
    return distance + (16 if key > query and not causal else 0)


def relative_bias(table, length, causal):
    """Returns `[heads, queries, keys]`."""
    rows = [[relative_bucket(q, k, causal) for k in range(length)] for q in range(length)]
    return table[np.array(rows)].transpose(2, 0, 1)


class Transformer:
    """Works on one sentence at a time, so it knows nothing of padding."""

    def __init__(self, weights, config):
        self.w = {name: array.astype(np.float64) for name, array in weights.items()}
        self.config = config

    def __call__(self, source, target):
        memory = self.embed(source)
        for i in range(self.config.encoder_layers or self.config.num_layers):
            memory = self.sublayer(f"encoder{i}/self_attention", memory, self.attention)
            memory = self.sublayer(f"encoder{i}/feed_forward", memory, self.feed_forward)
        memory = self.final_norm("encoder_norm", memory)
        x = self.embed(target)
        for i in range(self.config.decoder_layers or self.config.num_layers):
            x = self.sublayer(f"decoder{i}/self_attention", x, self.attention, causal=True)
            x = self.sublayer(f"decoder{i}/cross_attention", x, self.attention, memory=memory)
            x = self.sublayer(f"decoder{i}/feed_forward", x, self.feed_forward)
        bias = self.w["embedding/output/bias"] if self.config.output_bias else 0
        return self.final_norm("decoder_norm", x) @ self.w["embedding/embeddings"].T + bias

    def embed(self, ids):
        d_model = self.config.d_model
        x = self.w["embedding/embeddings"][ids] * np.sqrt(d_model)
        if self.config.positions == "learned":
            return x + self.w["positions/table/embeddings"][: len(ids)]
        return x + (self.config.positions == "sinusoidal") * positional_encoding(len(ids), d_model)

    def sublayer(self, name, x, function, **options):
        if self.config.norm == "pre":
            return x + function(name, self.norm(f"{name}_norm/norm", x), **options)
        return self.norm(f"{name}_norm/norm", x + function(name, x, **options))

    def final_norm(self, name, x):
        return self.norm(name, x) if self.config.norm == "pre" else x

    def norm(self, name, x):
        is_rms = self.config.norm_kind == "rms"
        x = x if is_rms else x - x.mean(-1, keepdims=True)
        normal = x / np.sqrt((x**2).mean(-1, keepdims=True) + self.config.norm_epsilon)
        return normal * self.w[f"{name}/gamma"] + (0 if is_rms else self.bias(f"{name}/beta"))

    def bias(self, name, index=...):
        return self.w[name][index] if self.config.biases else 0

    def feed_forward(self, name, x):
        w, activation = self.w, ACTIVATIONS[self.config.activation]
        hidden = activation(x @ w[f"{name}/inner/kernel"] + self.bias(f"{name}/inner/bias"))
        return hidden @ w[f"{name}/outer/kernel"] + self.bias(f"{name}/outer/bias")

    def attention(self, name, x, memory=None, causal=False):
        memory, heads = x if memory is None else memory, []
        for h in range(self.config.num_heads):
            q, k, v = (
                inputs @ self.w[f"{name}/{part}/kernel"][:, h] + self.bias(f"{name}/{part}/bias", h)
                for part, inputs in (("query", x), ("key", memory), ("value", memory))
            )
            scores = q @ k.T / np.sqrt(k.shape[1])
            if self.config.positions == "relative" and "self" in name:
                table = self.w["decoder_positions/table" if causal else "encoder_positions/table"]
                scores += relative_bias(table, len(x), causal)[h]
            if causal:
                scores[np.triu_indices(len(x), 1)] = -np.inf
            heads.append(softmax(scores) @ v)
        w_o = self.w[f"{name}/attention_output/kernel"].reshape(-1, x.shape[1])
        return np.concatenate(heads, 1) @ w_o + self.bias(f"{name}/attention_output/bias")
