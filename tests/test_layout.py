"""The shape of the package, beyond the order of its folders that import-linter checks."""

import re
from pathlib import Path

import grimp

PACKAGE = Path(__file__).parents[1] / "tfm_paper"


def test_the_root_has_few_modules():
    assert len([*PACKAGE.glob("*.py")]) <= 8


def test_no_two_files_import_each_other():
    """Imports inside functions and under `TYPE_CHECKING` count too."""
    graph = grimp.build_graph("tfm_paper", "trainers", cache_dir=None)
    imports = {(a, b) for a in graph.modules for b in graph.find_modules_directly_imported_by(a)}
    assert len(imports) > 500
    assert {(a, b) for a, b in imports if (b, a) in imports} == set()


def test_only_the_migration_speaks_of_an_earlier_format():
    earlier = re.compile(r"format.1\b|first release|earlier release|fbee9af", re.IGNORECASE)
    paths = [path for path in PACKAGE.rglob("*.py") if earlier.search(path.read_text("utf-8"))]
    assert paths == [PACKAGE / "storage/migration.py"]
