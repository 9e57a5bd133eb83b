"""Where each contender runs: its Python, installed if need be, and its variables."""

import hashlib
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from benchmarks.peers import machine
from tfm_paper import cpu
from tfm_paper.errors import UserError

DEFAULT_ROOT = platformdirs.user_cache_path("tfm-paper") / "peers"

# What every peer needs in order to import our settings and the tokenizer's reserved ids.
FOR_OUR_MODULES = ("langcodes>=3.5,<4", "msgspec", "regex")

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


# What our commands see to by themselves. Each makes a peer faster, so the peers get them too.
_TUNING = {
    "MALLOC_MMAP_THRESHOLD_": "2000000000",
    "MALLOC_TRIM_THRESHOLD_": "4000000000",
    "MALLOC_ARENA_MAX": "1",
    "TF_ENABLE_ONEDNN_OPTS": "1",
}
_INHERITED = dict(os.environ)  # Before this process tunes itself.


@dataclass(frozen=True)
class Environment:
    python: Path
    variables: dict[str, str]


def ours() -> Environment:
    """Returns the user's own environment, with the device and cores that everybody gets."""
    machine_variables = {
        "CUDA_VISIBLE_DEVICES": os.environ["CUDA_VISIBLE_DEVICES"],
        "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Or the first process would take all its memory.
        "OMP_NUM_THREADS": str(cpu.cores()),
    }
    return Environment(Path(sys.executable), _INHERITED | machine_variables)


def peer(python: Path = Path(sys.executable), **variables: str) -> Environment:
    return Environment(python, ours().variables | _TUNING | variables)


def torch(root: Path) -> Environment:
    return peer(_install(root, "torch", sys.executable, "torch==2.13.0", "numpy"))


def opennmt(root: Path) -> Environment:
    base = sys.executable if sys.version_info[:2] == (3, 11) else shutil.which("python3.11")
    if base is None:
        raise UserError("OpenNMT-tf runs on no Python after 3.11. Put python3.11 on the PATH.")
    on_gpu = machine.device() == "cuda"
    tensorflow = ("tensorflow==2.13.1", *_CUDA_11) if on_gpu else ("tensorflow-cpu==2.13.1",)
    python = _install(root, "opennmt", base, "OpenNMT-tf==2.32.0", "sentencepiece", *tensorflow)
    cuda = python.parents[1].glob("lib/*/site-packages/nvidia/*/lib")
    libraries = filter(None, [*map(str, cuda), _INHERITED.get("LD_LIBRARY_PATH")])
    return peer(python, LD_LIBRARY_PATH=":".join(libraries))


def _install(root: Path, name: str, base_python: str, *requirements: str) -> Path:
    """Returns the Python of an environment with `requirements`, made now unless it exists."""
    requirements += FOR_OUR_MODULES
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
