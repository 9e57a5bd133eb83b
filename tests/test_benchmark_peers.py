"""The benchmarks run other toolkits in environments that have few of our dependencies."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks.peers.environments import FOR_OUR_MODULES

LIST_IMPORTED_PACKAGES = """
import sys

before = set(sys.modules)
import benchmarks.peers.decoding, benchmarks.peers.training
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""


def test_the_peers_install_every_package_that_our_modules_import():
    listing = subprocess.check_output(
        [sys.executable, "-c", LIST_IMPORTED_PACKAGES], cwd=Path(__file__).parents[1], text=True
    )
    imported = set(listing.split()) - set(sys.stdlib_module_names) - {"benchmarks", "tfm_paper"}
    installed = {re.split("[<>=]", requirement)[0] for requirement in FOR_OUR_MODULES}
    toolkits_bring = {"numpy", "sentencepiece", "typing_extensions"}
    assert "msgspec" in imported
    assert imported <= installed | toolkits_bring
