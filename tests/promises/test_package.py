"""An installed package holds all that the checkout does. The other tests see only the checkout."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def files(folder):
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def test_a_build_holds_every_file_of_the_packages(tmp_path):
    source, built = tmp_path / "source", tmp_path / "built"
    litter = shutil.ignore_patterns("__pycache__", ".*")
    for package in ("tfm_paper", "trainers"):
        shutil.copytree(ROOT / package, source / package, ignore=litter)
    expected = files(source)
    for name in ("setup.cfg", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    setup = [sys.executable, "-c", "import setuptools; setuptools.setup()"]
    subprocess.run([*setup, "build_py", f"--build-lib={built}"], cwd=source, check=True)
    assert files(built) == expected
