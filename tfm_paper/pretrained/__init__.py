"""Converts pretrained models into run folders, which this package uses like its own models."""
