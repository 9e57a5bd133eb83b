"""The commands. Each runs as `python -m trainers.NAME` and as `tfm-paper NAME`."""
