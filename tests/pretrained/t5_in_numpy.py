"""A T5 model's files and its equations, in their own layout, with no code of the package's."""

import io
import json

import numpy as np
import safetensors.numpy
import sentencepiece

from tests.model.paper_in_numpy import relative_bias, softmax

PREFIXES = {"de": "translate English to German: ", "fr": "translate English to French: "}
SENTINELS = 5
_ALPHABET = "abcdefghijklmnopqrstuvwxyz ABCDEFGHIJKLMNOPQRSTUVWXYZ 0123456789 .,:'-%/ ö ü"


def write_model(folder, pairs, normalization="nmt_nfkc"):
    """Every weight is random. As in T5, the vocabulary has no bytes, and lacks Ä, Ö, ñ and ~."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*map(" ".join, pairs), *PREFIXES.values(), _ALPHABET]),
        model_writer=(model := io.BytesIO()),
        vocab_size=100,
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name=normalization,
        minloglevel=2,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    size = len(sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())) + SENTINELS
    tasks = {f"translation_en_to_{code}": {"prefix": text} for code, text in PREFIXES.items()}
    config = {"model_type": "t5", "vocab_size": size, "d_model": 12, "d_kv": 4, "d_ff": 20}
    config |= {"num_heads": 3, "num_layers": 2, "num_decoder_layers": 1}
    config |= {"task_specific_params": tasks | {"summarization": {"prefix": "summarize: "}}}
    (folder / "config.json").write_text(json.dumps(config))

    shapes = {"shared": (size, 12)}
    for stack, depth in (("encoder", 2), ("decoder", 1)):
        kinds = ["SelfAttention", *["EncDecAttention"] * (stack == "decoder"), "DenseReluDense"]
        shapes[f"{stack}.final_layer_norm"] = (12,)
        shapes[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"] = (32, 3)
        for i, (j, kind) in ((i, one) for i in range(depth) for one in enumerate(kinds)):
            parts = dict.fromkeys("qkvo", (12, 12))
            if kind == "DenseReluDense":
                parts = {"wi": (20, 12), "wo": (12, 20)}
            name = f"{stack}.block.{i}.layer.{j}"
            shapes |= {f"{name}.{kind}.{part}": shape for part, shape in parts.items()}
            shapes[f"{name}.layer_norm"] = (12,)
    shapes["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias"] = (32, 3)  # Unused.
    random = np.random.default_rng(0)
    weights = {
        f"{name}.weight": random.normal(name.endswith("norm"), 0.4, shape).astype("f")
        for name, shape in shapes.items()
    }
    safetensors.numpy.save_file(weights, folder / "model.safetensors")


class T5:
    def __init__(self, folder, language):
        self.config = json.loads((folder / "config.json").read_text())
        self.prefix = self.config["task_specific_params"][f"translation_en_to_{language}"]["prefix"]
        self.pieces = sentencepiece.SentencePieceProcessor(str(folder / "spiece.model"))
        weights = safetensors.numpy.load_file(folder / "model.safetensors")
        self.w = {name.removesuffix(".weight"): w.astype(float) for name, w in weights.items()}

    def log_probability(self, source, target):
        """`<pad>` counts twice, as our PAD and our BOS. The real T5 gives it under 1e-5."""
        source, target = self.pieces.encode([self.prefix + source, target], add_eos=True)
        x = self.stack("decoder", [0, *target[:-1]], self.stack("encoder", source))
        logits = x * self.config["d_model"] ** -0.5 @ self.w["shared"].T
        logits[:, 0] += np.log(2)
        return np.log(softmax(logits)[range(len(target)), target]).sum()

    def stack(self, stack, ids, memory=None):
        x, causal = self.w["shared"][ids], stack == "decoder"
        table = self.w[f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias"]
        bias = relative_bias(table, len(ids), causal)
        if causal:
            bias = bias + np.triu(np.full((len(ids), len(ids)), -np.inf), 1)
        for i in range(self.config["num_decoder_layers" if causal else "num_layers"]):
            layer = f"{stack}.block.{i}.layer"
            y = self.norm(f"{layer}.0.layer_norm", x)
            x = x + self.attend(f"{layer}.0.SelfAttention", y, y, bias)
            if causal:
                y = self.norm(f"{layer}.1.layer_norm", x)
                x = x + self.attend(f"{layer}.1.EncDecAttention", y, memory, 0)
            last = f"{layer}.{1 + causal}"
            hidden = self.norm(f"{last}.layer_norm", x) @ self.w[f"{last}.DenseReluDense.wi"].T
            x = x + np.maximum(hidden, 0) @ self.w[f"{last}.DenseReluDense.wo"].T
        return self.norm(f"{stack}.final_layer_norm", x)

    def attend(self, name, x, memory, bias):
        q, k, v = (
            np.stack(np.split(y @ self.w[f"{name}.{part}"].T, self.config["num_heads"], 1))
            for part, y in (("q", x), ("k", memory), ("v", memory))
        )
        return np.hstack(softmax(q @ k.swapaxes(1, 2) + bias) @ v) @ self.w[f"{name}.o"].T

    def norm(self, name, x):
        return x / np.sqrt((x**2).mean(1, keepdims=True) + 1e-6) * self.w[name]
