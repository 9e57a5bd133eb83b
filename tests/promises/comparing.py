"""Compares today's results with frozen ones."""

import pytest


def near(expected, tolerance=1e-3):
    """`pytest.approx` for any nest. Processors round differently."""
    if isinstance(expected, dict):
        return {key: near(value, tolerance) for key, value in expected.items()}
    if isinstance(expected, list):
        return [near(value, tolerance) for value in expected]
    return pytest.approx(expected, abs=tolerance) if isinstance(expected, float) else expected


def assert_same_or_likelier(found, expected):
    """Compares CTranslate2's n-best lists with TensorFlow's.

    It keeps a few more candidates than our search does, and so may find one with a higher score.
    """
    for row, expected_row in zip(found, expected, strict=True):
        for hypothesis, frozen in zip(row, expected_row, strict=True):
            assert hypothesis == near(frozen) or hypothesis[1] > frozen[1] + 1e-3
