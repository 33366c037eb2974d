"""`audit_dataset`: the audit of `wsc fit` from arrays, with no run folder."""

import dataclasses
import functools
import hashlib
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from wsc_jax.answers import Answers
from wsc_jax.errors import InvalidInput, UserError
from wsc_jax.estimator.given_labels import read_groups, read_labels, read_trusted
from wsc_jax.estimator.groups import joined, repeated_rows
from wsc_jax.estimator.learning import learn
from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.fit.audit import report
from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.images.files import ScaledImages, list_images
from wsc_jax.store.folder import RECORD, RunFolder
from wsc_jax.store.written import publish

SEED = 0  # as in `wsc fit`


class DatasetAudit:
    """What `audit_dataset` found. Printed, it says how many labels look wrong."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings

    def __repr__(self) -> str:
        return report.headline(self._findings)

    @functools.cached_property
    def table(self) -> dict[str, np.ndarray]:
        """The columns of `audit.csv` by name, in the order of the rows that were given."""
        return report.table(self._findings)

    def write(self, folder: str | os.PathLike[str]) -> Path:
        """Writes `audit.html`, `audit.csv` and `audit.json`, and returns the page's path.

        A file that was edited, or was not written here, stays. The new one goes beside it.
        """
        target = RunFolder(folder)
        if target.has("config.json") and target.has("labels.npz"):
            raise UserError(f"{target.path} holds a run. Write the audit to another folder.")
        with target.writing("the audit"):
            target.path.mkdir(parents=True, exist_ok=True)
        if target.has(RECORD):
            if not isinstance(target.read_json(RECORD).get("digests"), dict):
                raise UserError(f"{target.path / RECORD} is not an audit's. Choose another folder.")
        else:
            target.write_json(RECORD, {"digests": {}})  # So that nothing here counts as ours.
        files = report.audit_files(self._findings, target.path)
        names = {name: publish(target, name, content) for name, content in files.items()}
        return Path(target.path / names["audit.html"])


def audit_dataset(
    labels: Any,
    images: Any = None,
    features: Any = None,
    groups: Any = None,
    *,
    trusted: Any = None,
) -> DatasetAudit:
    """Finds wrong labels, twins and outliers, as `wsc fit` does.

    >>> from sklearn.datasets import load_iris
    >>> x, y = load_iris(return_X_y=True)
    >>> y[3] = 2
    >>> table = audit_dataset(y, features=x).table
    >>> row = table["score"].argmax()
    >>> int(row), table["given"][row], table["looks_like"][row]
    (3, '2', '0')

    Args:
      labels, groups, trusted: as `WeakLabelClassifier.fit` takes `y`, `groups` and `trusted`.
      images: as `embed` takes them: a folder, paths, or an array `uint8[N, H, W, 3]`. Without them,
        the page shows the rows' numbers, and only identical rows are twins.
      features: `[N, F]`. Without them, those of `wsc fit` are computed from the images. Sparse
        ones are not searched for twins and outliers.
    """
    if images is None and features is None:
        raise InvalidInput("audit_dataset needs images, features or both.")
    answers, classes = read_labels(labels)
    count, shown = answers.num_rows, _Images.of(images, answers.num_rows)
    numbers, checked = read_groups(groups, count), read_trusted(trusted, count) & answers.labeled
    if features is not None:
        features = check_array(features, accept_sparse="csr", dtype=[np.float32, np.float64])
    sizes = {
        "images": len(shown.files),
        "features": count if features is None else features.shape[0],
    }
    for name, size in sizes.items():
        if size != count:
            raise InvalidInput(f"There are {count:,} rows of labels, but {size:,} of {name}.")

    inspected, inspection = features, None
    if features is None:
        features, inspected = _embed(shown, answers, numbers)
    if not scipy.sparse.issparse(inspected):
        inspection = inspect_images(inspected, images=shown.sources)
    # Without images the estimator tells by itself whether equal rows are copies or coincide.
    copies = inspection.duplicate_group if inspection and images is not None else None
    learnt = learn(features, answers, checked, copies, seed=SEED, groups=numbers)
    for note in (learnt.verdict.caution, describe_alone(learnt.alone, answers, classes.tolist())):
        if note:
            warnings.warn(note, stacklevel=2)
    findings = Findings.of(
        learnt,
        inspection,
        **shown._asdict(),
        class_names=[str(int(c) if isinstance(c, float) else c) for c in classes.tolist()],
        checked=checked,
        fit_arguments=None,
        identity=_identity(features, answers, checked, numbers),
    )
    names = getattr(labels, "columns", answers.annotators) if len(answers.annotators) > 1 else ()
    named = zip(findings.annotators, names, strict=False)
    annotators = [annotator._replace(name=str(name)) for annotator, name in named]
    return DatasetAudit(dataclasses.replace(findings, annotators=annotators))


class _Images(NamedTuple):
    """Those fields of `Findings` that say where the pictures are."""

    root: Path | None
    files: Sequence[str]
    pixels: np.ndarray | None = None

    @classmethod
    def of(cls, images: Any, count: int) -> "_Images":
        if images is None:
            return cls(None, [str(row) for row in range(count)])
        if isinstance(images, str | os.PathLike):
            root = Path(images).expanduser().absolute()
            return cls(root, list_images(root))
        items = images if hasattr(images, "shape") else list(images)
        if all(isinstance(item, str | os.PathLike) for item in items):
            return cls(Path.cwd(), [os.path.expanduser(item) for item in items])
        if len({np.shape(item) for item in items}) > 1:
            raise InvalidInput("Images in an array must all have one shape. Give paths instead.")
        pixels = ScaledImages(np.asarray(items), size=1).images  # It checks their type and shape.
        return cls(None, [str(row) for row in range(len(pixels))], pixels)

    @property
    def sources(self) -> Any:
        return self.pixels if self.root is None else [self.root / file for file in self.files]


def _embed(
    images: _Images, answers: Answers, groups: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The features that `wsc fit` would learn from, and the last layer's, which it inspects."""
    from wsc_jax.fit.embedding.extractor import new_extractor
    from wsc_jax.fit.embedding.features import checked, features_of
    from wsc_jax.fit.layers import choose_layers

    extractor = new_extractor(len(images.files), None, None, None, "auto")
    sources, are_files = images.sources, images.pixels is None
    rows = extractor.files(sources) if are_files else ScaledImages(sources, extractor.size)
    features = features_of(checked(extractor, rows), rows)
    last = features[:, : extractor.last_width]
    groups = joined(groups, repeated_rows(last), count=len(last))
    has_choice = extractor.layers == "all"
    if has_choice and choose_layers(features, last.shape[1], answers, groups, SEED) == "all":
        return features, last
    return last, last


def _identity(
    features: Any, answers: Answers, checked: np.ndarray, groups: np.ndarray | None
) -> str:
    """The same inputs give the same page, so that a notebook that is run again loses no review."""
    digest = hashlib.sha256()
    values = features.data if scipy.sparse.issparse(features) else features
    said = (answers.row, answers.annotator, answers.candidates.indices)
    for array in (values, *said, checked, groups):
        digest.update(b"" if array is None else np.ascontiguousarray(array).data)
    return digest.hexdigest()
