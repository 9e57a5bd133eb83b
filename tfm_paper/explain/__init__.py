"""Look inside a trained model. Only a call of `explain` loads TensorFlow."""

from tfm_paper.explain.embeddings import Neighbour, analogy, neighbours
from tfm_paper.explain.explanation import Explanation, explain

__all__ = ["Explanation", "Neighbour", "analogy", "explain", "neighbours"]
