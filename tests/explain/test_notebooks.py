"""Each notebook runs from top to bottom, in its shortened form."""

import os
import pathlib
from concurrent.futures import ThreadPoolExecutor

import pytest

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")

FOLDER = pathlib.Path(__file__).parents[2] / "notebooks"
# What each must have shown by its end, beside a plot.
ENDINGS = {
    "1_the_paper": "Holds          the decoder cannot look ahead",
    "2_your_translator": "'predictions'",
    "3_ablation": "no warm-up    perplexity",
}


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def execute(name, folder):
    client = nbclient.NotebookClient(read(name), timeout=600)
    notebook = client.execute(cwd=folder, env=os.environ | {"TFM_PAPER_SHORT": "1"})
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.fixture(scope="module")
def executions(request, tmp_path_factory):
    """Starts the selected notebooks together: each spends most of its time tracing, on one core."""
    selected = [item for item in request.session.items if getattr(item, "obj", None) is test_runs]
    names = [item.callspec.params["name"] for item in selected]
    with ThreadPoolExecutor() as pool:
        yield {name: pool.submit(execute, name, tmp_path_factory.mktemp(name)) for name in names}


@pytest.mark.parametrize("name", ENDINGS)
@pytest.mark.slow
def test_runs(executions, name):
    outputs = executions[name].result()
    shown = [output.get("data", {"text/plain": output.get("text", "")}) for output in outputs]
    assert ENDINGS[name] in "".join(data.get("text/plain", "") for data in shown)
    assert any("image/png" in data for data in shown)


def test_all_are_run_and_none_is_stored_with_outputs():
    assert {path.stem for path in FOLDER.glob("*.ipynb")} == ENDINGS.keys()
    assert not any(cell.get("outputs") for name in ENDINGS for cell in read(name).cells)
