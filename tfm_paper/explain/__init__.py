"""Tools for looking inside a trained model: its attention, its search and its embeddings.

Importing this package does not load TensorFlow. Only calling `explain` does.
"""

from tfm_paper.explain.embeddings import Neighbour, analogy, neighbours
from tfm_paper.explain.explanation import Explanation, explain

__all__ = ["Explanation", "Neighbour", "analogy", "explain", "neighbours"]
