"""Findings made by hand, for the tests of the table and the page."""

import dataclasses

import numpy as np
from PIL import Image

from wsc_jax.fit.audit.findings import Findings
from wsc_jax.labels import WeakLabels

CLASSES = ("</script><script>window.ran=1</script>", "=SUM(A1)", "black or white", 'say "é", ok')
# file, given classes, posterior
ROWS = [
    ("fine.png", [0], [0.97, 0.01, 0.01, 0.01]),
    ("<img src=x onerror=window.ran=1>.png", [0], [0.02, 0.9, 0.05, 0.03]),
    ("=SUM(A1).png", [1], [0.1, 0.2, 0.6, 0.1]),
    ('sub/a, "b" é.png', [2, 3], [0.7, 0.0, 0.2, 0.1]),
    ("either.png", [1, 2], [0.0, 0.15, 0.85, 0.0]),
    ("toss-up.png", [0, 3], [0.45, 0.0, 0.0, 0.55]),
    ("blank.png", [], [0.05, 0.05, 0.1, 0.8]),
    ("blank-hard.png", [], [0.2, 0.2, 0.35, 0.25]),
    ("doubtful.png", [3], [0.2, 0.2, 0.2, 0.4]),
]


def findings_of(root, files, classes, candidates, posterior, **more):
    labels = WeakLabels.from_candidates(candidates)
    score = (posterior * ~labels.candidates).sum(axis=1)
    return Findings(root, files, classes, labels, posterior, score, **more)


def awkward_findings(root, **more):
    """Every kind of row, under names that markup, spreadsheets and CSV could misread."""
    files, given, posterior = zip(*ROWS, strict=True)
    rng = np.random.default_rng(0)
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(root / file)
    candidates = [[c in classes for c in range(len(CLASSES))] for classes in given]
    return findings_of(root, files, CLASSES, candidates, np.array(posterior), **more)


def random_findings(root, rows, classes):
    """A third each of single, ambiguous and blank labels, with no files behind them."""
    rng = np.random.default_rng(0)
    candidates = np.zeros((rows, classes), bool)
    for kinds in ([0, 1], [1]):
        chosen = np.flatnonzero(np.isin(np.arange(rows) % 3, kinds))
        candidates[chosen, rng.integers(classes, size=len(chosen))] = True
    posterior = rng.random((rows, classes), np.float32) ** 4
    posterior += 0.2 * classes * candidates * (rng.random((rows, 1)) < 0.6)
    posterior /= posterior.sum(axis=1, keepdims=True)
    files = [f"photos/{row:06d}.jpg" for row in range(rows)]
    return findings_of(root, files, [f"class {c}" for c in range(classes)], candidates, posterior)


def pictured(findings):
    pixels = np.full((len(findings.files), 8, 8, 3), 99, np.uint8)
    return dataclasses.replace(findings, root=None, pixels=pixels)


def with_images(findings, size=(12, 8)):
    """Writes a small picture of its own colour for each file."""
    for row, file in enumerate(findings.files):
        (findings.root / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (row % 256, row // 256, 99)).save(findings.root / file, "png")
    return findings


def inspected_findings(root, **more):
    """Twelve images of cats and dogs with every kind of finding.

    Rows 0 and 1 are twins in conflict, 2 to 4 are twins across splits, and 5 is an outlier. The
    labels of 1 and 6 are wrong. Rows 7 and 8 look as bad, but are checked and excluded.
    """
    given = np.array([0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 1, 0])
    true = np.array([0, 0, 1, 1, 1, 0, 1, 1, 0, 0, 1, 0])
    rows = np.arange(12)
    belief = (0.99 - rows / 100)[:, None]
    fields = {
        "outlier_score": np.where(np.isin(rows, [5, 7, 8]), 0.9, 0.25),
        "is_outlier": np.isin(rows, [5, 7, 8]),
        "duplicate_group": np.array([0, 0, 1, 1, 1] + [-1] * 7),
        "split": np.where(rows == 4, "test", np.where(rows == 11, "val", "train")),
        "checked": rows == 7,
        "excluded": rows == 8,
        "identity": "a run",
    }
    posterior = np.where(np.eye(2, dtype=bool)[true], belief, 1 - belief)
    files, candidates = [f"{row}.png" for row in rows], np.eye(2, dtype=bool)[given]
    return findings_of(root, files, ["cat", "dog"], candidates, posterior, **(fields | more))
