"""What `fit` keeps beside the run, from which its audit can be written again."""

import json
from pathlib import Path

import numpy as np

from wsc_jax.audit.findings import Findings
from wsc_jax.audit.report import write_audit
from wsc_jax.audit.scores import chance_wrong
from wsc_jax.data.folder import LabeledFolder
from wsc_jax.errors import UserError
from wsc_jax.labels import WeakLabels
from wsc_jax.training.run_folder import RunFolder


def has_predictions(run: RunFolder) -> bool:
    return run.has("beliefs.npz")


def load_predictions(run: RunFolder) -> np.ndarray:
    return run.read_arrays("beliefs.npz")["log_probabilities"]


def save(
    run: RunFolder, folder: LabeledFolder, log_probabilities: np.ndarray, posterior: np.ndarray
) -> None:
    """`log_probabilities` never saw an image's label; `posterior` takes it into account."""
    run.write_arrays(
        "beliefs.npz", {"log_probabilities": log_probabilities, "posterior": posterior}
    )
    files = {"root": str(folder.root), "files": folder.files}
    run.write_json("images.json", {**files, "unreadable": folder.findings.unreadable})


def audit_run(workdir: str, images: Path | None = None) -> Findings:
    """Writes `audit.csv` and `audit.html`. `images` is the image folder, if it has moved."""
    run = RunFolder(workdir)
    if not run.has("images.json"):
        raise UserError(
            f"{run.path} holds no finished `wsc fit`. Check the path, or run that command again."
        )
    listing = run.read_json("images.json")
    root = images or Path(listing["root"])
    if not root.is_dir():
        raise UserError(f"There are no images in {root}. Say where they are now with --images.")
    stored, posterior = run.read_arrays("labels.npz"), run.read_arrays("beliefs.npz")["posterior"]
    labels = WeakLabels(stored["candidates"], stored["labeled"])
    lines = (
        (run.path / "metrics.jsonl").read_text().splitlines() if run.has("metrics.jsonl") else []
    )
    findings = Findings(
        root=root,
        files=listing["files"],
        class_names=stored["class_names"].tolist(),
        labels=labels,
        posterior=posterior,
        score=chance_wrong(posterior, labels),
        history=[json.loads(line) for line in lines],
        unreadable=listing["unreadable"],
    )
    write_audit(findings, run.path)
    return findings
