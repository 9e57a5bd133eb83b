"""Converts between a Hugging Face Marian model's `config.json` and this package's settings."""

from dataclasses import dataclass
from typing import Any, Self

from tfm_paper.config.settings import DROPOUTS, ModelConfig
from tfm_paper.pretrained.checks import refuse_any
from tfm_paper.text.characters import truncate

EPSILON = 1e-5  # Marian's layer normalisation always uses this value.

_ACTIVATIONS = {"relu": "relu", "gelu": "gelu", "swish": "swish", "silu": "swish"}


@dataclass(frozen=True, kw_only=True)
class MarianConfig:
    """The architecture settings in a Marian model's `config.json`.

    A setting that the file leaves out gets the same default as in Hugging Face transformers.
    """

    vocab_size: int
    d_model: int
    encoder_layers: int
    decoder_layers: int
    encoder_attention_heads: int
    decoder_attention_heads: int
    encoder_ffn_dim: int
    decoder_ffn_dim: int
    pad_token_id: int
    eos_token_id: int
    decoder_start_token_id: int
    activation_function: str = "gelu"
    dropout: float = 0.1
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    max_position_embeddings: int = 1_024
    scale_embedding: bool = False
    share_encoder_decoder_embeddings: bool = True
    tie_word_embeddings: bool = True
    # Some published models have these four settings. transformers ignores them, and so runs the
    # wrong architecture unless they have these values.
    normalize_before: bool = False
    normalize_embedding: bool = False
    add_final_layer_norm: bool = False
    static_position_embeddings: bool = True

    @classmethod
    def of(cls, config: ModelConfig, **ids: int) -> Self:
        """Returns the Marian configuration that describes one of this package's models.

        Args:
            config: The model's settings.
            **ids: The vocabulary's size and the special token ids, under Marian's names.
        """
        encoder_layers, decoder_layers = config.depths
        return cls(
            d_model=config.d_model,
            encoder_layers=encoder_layers,
            decoder_layers=decoder_layers,
            encoder_attention_heads=config.num_heads,
            decoder_attention_heads=config.num_heads,
            encoder_ffn_dim=config.d_ff,
            decoder_ffn_dim=config.d_ff,
            activation_function=config.activation,
            max_position_embeddings=max(config.max_length, 512),
            scale_embedding=True,
            **{name: getattr(config, name) for name in DROPOUTS},
            **ids,  # type: ignore[arg-type]
        )

    def settings(self) -> dict[str, Any]:
        """Converts a Marian architecture to a dict of this package's settings, such as `d_ff`.

        The vocabulary's size is left out.

        Raises:
            UnsupportedModelError: If the architecture has a feature that our model lacks.
        """
        problems = {
            "its embeddings are not tied three ways": not (
                self.share_encoder_decoder_embeddings and self.tie_word_embeddings
            ),
            "its two stacks differ in their heads or their feed-forward widths": (
                self.encoder_attention_heads != self.decoder_attention_heads
                or self.encoder_ffn_dim != self.decoder_ffn_dim
            ),
            f"its activation is {truncate(self.activation_function)}, not relu, gelu or swish": (
                self.activation_function not in _ACTIVATIONS
            ),
            "its positions are learnt": not self.static_position_embeddings,
            "it sets normalize_before, normalize_embedding or add_final_layer_norm": (
                self.normalize_before or self.normalize_embedding or self.add_final_layer_norm
            ),
        }
        refuse_any(problems)
        same_depth = self.decoder_layers == self.encoder_layers
        return {
            "num_layers": self.encoder_layers,
            "decoder_layers": None if same_depth else self.decoder_layers,
            "d_model": self.d_model,
            "d_ff": self.encoder_ffn_dim,
            "num_heads": self.encoder_attention_heads,
            **{name: getattr(self, name) for name in DROPOUTS},
            "activation": _ACTIVATIONS[self.activation_function],
            "norm_epsilon": EPSILON,
            "output_bias": True,
            "max_length": min(self.max_position_embeddings, 1_024),
        }
