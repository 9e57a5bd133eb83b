"""Training with `torch.nn.Transformer` and fused Adam."""

import numpy as np
import torch
from torch import nn

from benchmarks.peers import machine, training
from tfm_paper import cpu
from tfm_paper.config import Config
from tfm_paper.text.tokenizer import Tokenizer


class Model(nn.Module):
    """`nn.Transformer` between tied embeddings."""

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.embedding = nn.Embedding(config.vocab_size, config.d_model)
        nn.init.normal_(self.embedding.weight, std=config.d_model**-0.5)
        self.scale = config.d_model**0.5
        self.positions = nn.Buffer(_sinusoids(config.max_length, config.d_model))
        self.dropout = nn.Dropout(config.dropout)
        self.transformer = nn.Transformer(
            d_model=config.d_model,
            nhead=config.num_heads,
            num_encoder_layers=config.num_layers,
            num_decoder_layers=config.num_layers,
            dim_feedforward=config.d_ff,
            dropout=config.dropout,
            batch_first=True,
            norm_first=config.norm == "pre",
        )
        # Spare it the work that the paper does not do: dropout inside attention and inside the
        # feed-forward network, and a last norm on top of a post-norm stack.
        for module in self.transformer.modules():
            if isinstance(module, nn.MultiheadAttention):
                module.dropout = 0.0
            elif isinstance(module, nn.TransformerEncoderLayer | nn.TransformerDecoderLayer):
                module.dropout.p = 0.0
        if config.norm == "post":
            self.transformer.encoder.norm = self.transformer.decoder.norm = None

    def forward(self, source: torch.Tensor, shifted: torch.Tensor) -> torch.Tensor:
        """Returns logits [real target tokens, vocabulary]."""
        padding = source == Tokenizer.PAD
        states = self.transformer(
            self._embed(source),
            self._embed(shifted),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(
                shifted.shape[1], shifted.device
            ),
            tgt_is_causal=True,
            src_key_padding_mask=padding,
            memory_key_padding_mask=padding,
        )
        return nn.functional.linear(states[shifted != Tokenizer.PAD], self.embedding.weight)

    def _embed(self, ids: torch.Tensor) -> torch.Tensor:
        return self.dropout(self.embedding(ids) * self.scale + self.positions[: ids.shape[1]])


def _sinusoids(length: int, width: int) -> torch.Tensor:
    angles = torch.outer(torch.arange(length), 10_000 ** (-torch.arange(0, width, 2) / width))
    return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)


def build_step(config: Config) -> training.Step:
    device = machine.device()
    torch.set_num_threads(cpu.cores())
    if device == "cuda":
        torch.set_float32_matmul_precision("high")  # TensorFloat-32, TensorFlow's default.
    model = Model(config).to(device)
    optimizer = torch.optim.Adam(
        model.parameters(),
        lr=training.LEARNING_RATE,
        betas=(training.BETA_1, training.BETA_2),
        eps=training.EPSILON,
        fused=True,
    )

    def step(*batch: np.ndarray) -> float:
        source, shifted, target = (torch.from_numpy(ids).to(device).long() for ids in batch)
        loss = nn.functional.cross_entropy(
            model(source, shifted),
            target[target != Tokenizer.PAD],
            label_smoothing=config.label_smoothing,
        )
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.item()

    return step


if __name__ == "__main__":
    training.train(build_step)
