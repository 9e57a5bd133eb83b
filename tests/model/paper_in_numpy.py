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
        deviation = np.sqrt(x.var(-1, keepdims=True) + self.config.norm_epsilon)
        normal = (x - x.mean(-1, keepdims=True)) / deviation
        return normal * self.w[f"{name}/gamma"] + self.w[f"{name}/beta"]

    def feed_forward(self, name, x):
        w, activation = self.w, ACTIVATIONS[self.config.activation]
        hidden = activation(x @ w[f"{name}/inner/kernel"] + w[f"{name}/inner/bias"])
        return hidden @ w[f"{name}/outer/kernel"] + w[f"{name}/outer/bias"]

    def attention(self, name, x, memory=None, causal=False):
        memory, heads = x if memory is None else memory, []
        for h in range(self.config.num_heads):
            q, k, v = (
                inputs @ self.w[f"{name}/{part}/kernel"][:, h] + self.w[f"{name}/{part}/bias"][h]
                for part, inputs in (("query", x), ("key", memory), ("value", memory))
            )
            scores = q @ k.T / np.sqrt(k.shape[1])
            if causal:
                scores[np.triu_indices(len(x), 1)] = -np.inf
            heads.append(softmax(scores) @ v)
        w_o = self.w[f"{name}/attention_output/kernel"].reshape(-1, x.shape[1])
        return np.concatenate(heads, 1) @ w_o + self.w[f"{name}/attention_output/bias"]
