"""Converts pretrained models into runs."""
