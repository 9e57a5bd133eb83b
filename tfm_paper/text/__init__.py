"""Text and its languages: reading files, tokenizers, letter case and markup."""
