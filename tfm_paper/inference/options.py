"""The flags that `translate`, `evaluate` and `serve` share."""

from dataclasses import dataclass

from tfm_paper.flags import Settings, setting


@dataclass(frozen=True, kw_only=True)
class Protection(Settings):
    """Real text."""

    protect: bool = setting(
        True, "Keep placeholders, tags, links, emoji and the spaces at a line's edges."
    )
    glossary: str = setting(
        "",
        "A table of terms and their translations. A term without one stays as it is.",
        names_file=True,
    )
    columns: str = setting("", "The glossary's columns, as in 2,1. Default: by header, or 1,2.")
