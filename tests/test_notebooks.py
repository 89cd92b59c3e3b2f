"""Every notebook runs in a real kernel."""

import shutil

import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.texts import ROOT


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_it_runs_and_draws(path, tmp_path):
    notebook = nbformat.read(path, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells)  # they would hold the paths of someone's machine
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (folder := tmp_path / "notebooks").mkdir()
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": folder}}).execute()
    drawn = [each.get("data", {}).get("text/html", "") for cell in notebook.cells for each in cell.get("outputs", [])]
    assert any("hf-lazydata" in html for html in drawn) == ("lazy.inspect" in path.read_text())
