"""Translates with a trained model: prepares the text, runs beam search and restores markup."""
