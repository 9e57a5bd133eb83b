"""The other toolkits, each as a small program that `benchmarks.compare` starts and watches.

They take their sizes from one of our run folders, and may run in an environment that has nothing
of ours installed: of `tfm_paper` they import only the settings, and the reserved ids.
"""

# Before any Keras: imported after one, it would load our layers, in the peer's time.
import tfm_paper  # noqa: F401
