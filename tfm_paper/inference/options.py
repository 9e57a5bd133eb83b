"""The flags for translating that are not saved with a run: markup, glossary and sampling."""

from dataclasses import dataclass

from tfm_paper.config.flags import Settings, setting
from tfm_paper.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Protection(Settings):
    """Markup and glossary settings."""

    protect: bool = setting(
        True,
        "Keep placeholders, tags, links, emoji, characters that the vocabulary lacks, "
        "and the spaces at a line's edges.",
    )
    glossary: str = setting(
        "",
        "A table of terms and their translations. A term without one stays as it is.",
        names_file=True,
    )
    columns: str = setting("", "The glossary's columns, as in 2,1. Default: by header, or 1,2.")


@dataclass(frozen=True, kw_only=True)
class Sampling(Settings):
    """Sampling settings."""

    top_k: int | None = setting(
        None, "Draw each piece from the K likeliest, in place of beam search.", least=1
    )
    temperature: float = setting(
        1.0, "Above 1 the draws vary more, and below 1 less.", least=0.001, most=1_000
    )
    seed: int = setting(
        1, "The same seed gives the same draws, however lines are batched.", least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, default in self.defaults().items():
            if not self.top_k and getattr(self, name) != default:
                raise UserError(f"--{name} is for sampling, and needs --top_k, such as --top_k=10.")
