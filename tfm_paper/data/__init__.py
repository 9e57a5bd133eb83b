"""From a corpus's files to batches of token ids."""
