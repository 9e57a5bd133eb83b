"""The ids that every vocabulary reserves, and the limit on a translation's length."""

PAD = 0
UNK = 1  # Never produced: a character that has no piece is spelt in bytes.
BOS = 2  # Starts the decoder's input.
EOS = 3  # Ends every source and every target.

EXTRA_LENGTH = 50  # A translation has at most this many more pieces than its source (section 6.1).
