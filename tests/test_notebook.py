import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient


def test_the_notebook_runs_and_learns():
    notebook = nbformat.read(Path(__file__).parents[1] / "docs" / "own_training_step.ipynb", 4)
    NotebookClient(notebook, timeout=600).execute()
    printed = "".join(out.get("text", "") for c in notebook.cells for out in c.get("outputs", []))
    plain, with_wsc = map(float, re.findall(r"([\d.]+)%", printed))
    assert min(plain, with_wsc) > 30
    assert plain != with_wsc
