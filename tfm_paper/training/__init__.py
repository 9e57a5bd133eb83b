"""The training code. `train.py` is its entry point, and `step.py` makes one weight update."""
