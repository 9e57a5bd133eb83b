"""Translating with a trained model: from lines of text, through an engine, to beam search."""
