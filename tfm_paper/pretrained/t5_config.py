"""Converts between a Hugging Face T5 model's `config.json` and this package's settings."""

from dataclasses import dataclass
from typing import Any, Self

from tfm_paper.config.settings import DROPOUTS, MAX_DISTANCE, RELATIVE_BUCKETS, ModelConfig
from tfm_paper.pretrained.checks import refuse_any
from tfm_paper.text.characters import truncate

# With these settings, the paper's Transformer is T5.
T5_SETTINGS = {"norm": "pre", "norm_kind": "rms", "biases": False, "positions": "relative"}


@dataclass(frozen=True, kw_only=True)
class T5Config:
    """The architecture settings in a T5 model's `config.json`.

    A setting that the file leaves out gets the same default as in Hugging Face transformers.
    """

    vocab_size: int = 32_128
    d_model: int = 512
    d_kv: int = 64
    d_ff: int = 2_048
    num_layers: int = 6
    num_decoder_layers: int | None = None
    num_heads: int = 8
    relative_attention_num_buckets: int = RELATIVE_BUCKETS
    relative_attention_max_distance: int = MAX_DISTANCE
    dropout_rate: float = 0.1
    layer_norm_epsilon: float = 1e-6
    feed_forward_proj: str = "relu"
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool = True  # transformers 5 clears this, where 4 unties the embeddings.
    pad_token_id: int = 0
    eos_token_id: int = 1
    decoder_start_token_id: int = 0

    @classmethod
    def of(cls, config: ModelConfig, vocab_size: int) -> Self:
        """Returns the T5 configuration that describes a converted T5 model, or its fine-tuning."""
        encoder_layers, decoder_layers = config.depths
        return cls(
            vocab_size=vocab_size,
            d_model=config.d_model,
            d_kv=config.key_dim,
            d_ff=config.d_ff,
            num_layers=encoder_layers,
            num_decoder_layers=decoder_layers,
            num_heads=config.num_heads,
            dropout_rate=config.dropout,
            layer_norm_epsilon=config.norm_epsilon,
        )

    def settings(self) -> dict[str, Any]:
        """Converts a T5 architecture to a dict of this package's settings, but for the vocabulary.

        Raises:
            UnsupportedModelError: If the architecture has a feature that our model lacks.
        """
        feed_forward = truncate(self.feed_forward_proj)
        distances = self.relative_attention_num_buckets, self.relative_attention_max_distance
        special_ids = self.pad_token_id, self.eos_token_id, self.decoder_start_token_id
        problems = {
            f"its feed-forward network is {feed_forward}, and only the first version of T5 is "
            "read, which has relu": self.feed_forward_proj != "relu",
            "it has an output matrix of its own, as later versions such as Flan-T5 and mT5 do": (
                not (self.tie_word_embeddings and self.scale_decoder_outputs)
            ),
            f"its relative positions are not {RELATIVE_BUCKETS} buckets up to {MAX_DISTANCE}": (
                distances != (RELATIVE_BUCKETS, MAX_DISTANCE)
            ),
            "its special ids are not T5's": special_ids != (0, 1, 0),
        }
        refuse_any(problems)
        same_depth = self.num_decoder_layers in (None, self.num_layers)
        head_width = None if self.d_kv * self.num_heads == self.d_model else self.d_kv
        return T5_SETTINGS | {
            "num_layers": self.num_layers,
            "decoder_layers": None if same_depth else self.num_decoder_layers,
            "d_model": self.d_model,
            "d_ff": self.d_ff,
            "num_heads": self.num_heads,
            "d_k": head_width,
            "d_v": head_width,
            **dict.fromkeys(DROPOUTS, self.dropout_rate),
            "norm_epsilon": self.layer_norm_epsilon,
        }
