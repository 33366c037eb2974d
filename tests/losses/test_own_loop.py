"""The manual's examples of `wsc_loss` in a user's own training loop."""

import re

import nbformat
import numpy as np
import pytest

from tests.manual import ROOT, run_page

pytestmark = pytest.mark.slow


def test_the_nnx_example_bears_out_the_rule_and_the_pages_table():
    [printed] = run_page("docs/method.md")[1].values()
    measured = np.array(re.findall(r"weight (\d+).* ([\d.]+), .* (\d+)%", printed), float)
    page = (ROOT / "docs" / "method.md").read_text(encoding="utf-8")
    shown = np.array(re.findall(r"\| (\d+) \| ([\d.]+) \| (\d+)% \|", page), float)
    np.testing.assert_allclose(measured[:, :2], shown[:, :2], rtol=0.3, atol=0.1)
    np.testing.assert_allclose(measured[:, 2], shown[:, 2], atol=6)
    _, ratios, accuracies = measured.T
    assert ratios[-2] < 10 < ratios[-1] < 30
    assert accuracies[-1] > accuracies[:-1].max() + 5


def test_the_notebook_does_what_it_claims(capsys):
    notebook = nbformat.read(ROOT / "docs" / "own_training_step.ipynb", 4)
    nbformat.validate(notebook)
    exec(
        "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "code"),
        {"__name__": "__main__"},
    )
    printed = capsys.readouterr().out
    plain_fit, plain_test, wsc_fit, wsc_test = map(float, re.findall(r"([\d.]+)%", printed))
    claims = re.findall(r"(over|under)\s(\d+)%", notebook.cells[0].source)
    assert claims == [("over", "85"), ("under", "65"), ("under", "55"), ("over", "85")]
    assert plain_fit > 85
    assert plain_test < 65
    assert wsc_fit < 55
    assert wsc_test > 85
