"""Virtual environments for the peers whose packages cannot live beside ours."""

import hashlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers import machine
from tfm_paper.errors import UserError

# TensorFlow 2.13 is built for CUDA 11.8, and does not bring it.
_CUDA_11 = (
    "nvidia-cublas-cu11==11.11.3.6",
    "nvidia-cuda-runtime-cu11==11.8.89",
    "nvidia-cudnn-cu11==8.6.0.163",
    "nvidia-cufft-cu11==10.9.0.58",
    "nvidia-curand-cu11==10.3.0.86",
    "nvidia-cusolver-cu11==11.4.1.48",
    "nvidia-cusparse-cu11==11.7.5.86",
)


@dataclass(frozen=True)
class Environment:
    """A Python to run modules with, and the folders of shared libraries that it needs."""

    python: Path = Path(sys.executable)
    libraries: tuple[Path, ...] = ()


def torch(root: Path) -> Environment:
    return Environment(_install(root, "torch", sys.executable, "torch==2.13.0", "numpy"))


def opennmt(root: Path) -> Environment:
    base = sys.executable if sys.version_info[:2] == (3, 11) else shutil.which("python3.11")
    if base is None:
        raise UserError("OpenNMT-tf runs on no Python after 3.11. Put python3.11 on the PATH.")
    on_gpu = machine.device() == "cuda"
    tensorflow = ("tensorflow==2.13.1", *_CUDA_11) if on_gpu else ("tensorflow-cpu==2.13.1",)
    python = _install(root, "opennmt", base, "OpenNMT-tf==2.32.0", "sentencepiece", *tensorflow)
    return Environment(python, tuple(python.parents[1].glob("lib/*/site-packages/nvidia/*/lib")))


def _install(root: Path, name: str, base_python: str, *requirements: str) -> Path:
    """Returns the Python of an environment with `requirements`, made now unless it exists."""
    digest = hashlib.sha256(" ".join(requirements).encode()).hexdigest()[:8]
    folder = root / f"{name}-{digest}"
    python, finished = folder / "bin" / "python", folder / "finished"
    if not (python.exists() and finished.exists()):
        print(f"Installing {' '.join(requirements)} in {folder}", file=sys.stderr)
        subprocess.run([base_python, "-m", "venv", "--clear", folder], check=True)
        pip = [str(python), "-m", "pip", "install", "--quiet", *requirements]
        subprocess.run(pip, check=True, stdout=sys.stderr)
        finished.touch()
    return python
