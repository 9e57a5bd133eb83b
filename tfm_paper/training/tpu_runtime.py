"""Sets the environment variables by which TensorFlow finds a TPU, before it is imported.

TPUs from v5e on work only through the PJRT runtime, which TensorFlow loads as a plug-in.
"""

import importlib.util
import os


def select_pjrt() -> None:
    """Sets the environment variables that make TensorFlow load the TPU runtime from `libtpu`.

    It does nothing if that package is not installed, and keeps any value that the user has set.
    """
    # Found without importing it, since that alone may load the TPU's driver.
    package = importlib.util.find_spec("libtpu")
    if not (package and package.origin):
        return
    library = os.path.join(os.path.dirname(package.origin), "libtpu.so")
    os.environ.setdefault("PJRT_DEVICE", "TPU")
    os.environ.setdefault("NEXT_PLUGGABLE_DEVICE_USE_C_API", "true")
    os.environ.setdefault("TF_PLUGGABLE_DEVICE_LIBRARY_PATH", library)
