"""The least that a command which uses TensorFlow can wait: it imports, and writes a line."""

import tensorflow  # noqa: F401
import tensorflow_text  # noqa: F401

print(input(), flush=True)
