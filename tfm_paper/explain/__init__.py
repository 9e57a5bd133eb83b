"""Look inside a trained model. Only a call of `explain` loads TensorFlow."""

from tfm_paper.explain.explanation import Explanation, explain
from tfm_paper.explain.words import Neighbour, analogy, neighbours

__all__ = ["Explanation", "Neighbour", "analogy", "explain", "neighbours"]
