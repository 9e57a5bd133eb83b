"""Training, from `train` down to the paper's single update, which is in `step.py`."""
