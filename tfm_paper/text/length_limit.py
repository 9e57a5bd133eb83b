"""The paper's limit on the length of a translation (section 6.1)."""

EXTRA_LENGTH = 50  # A translation has at most this many more pieces than its source.
