"""Measurements of speed. Each runs from the project's folder as `python -m benchmarks.NAME`."""
