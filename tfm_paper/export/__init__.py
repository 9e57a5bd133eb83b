"""Writes a trained run in the formats that other programs load."""
