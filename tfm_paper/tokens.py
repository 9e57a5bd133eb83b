"""The ids that every vocabulary reserves."""

PAD = 0
UNK = 1  # Never produced: a character that has no piece is spelt in bytes.
BOS = 2  # Starts the decoder's input.
EOS = 3  # Ends every source and every target.
