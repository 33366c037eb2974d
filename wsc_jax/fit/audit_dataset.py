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
from wsc_jax.estimator.groups import repeated_rows
from wsc_jax.estimator.learning import judge_predictions, learn
from wsc_jax.estimator.verdict import describe_alone
from wsc_jax.fit.audit import report
from wsc_jax.fit.audit.checks import inspect_images
from wsc_jax.fit.audit.findings import Findings
from wsc_jax.fit.auditing import with_questions
from wsc_jax.fit.embedding.extractor import Extractor, new_extractor
from wsc_jax.fit.embedding.features import checked_features
from wsc_jax.fit.grouping import group_images
from wsc_jax.fit.intake import SPLITS, TEST, TRAIN
from wsc_jax.fit.layers import with_chosen_layers
from wsc_jax.images.decoding import DEFAULT, Decoding
from wsc_jax.images.files import ScaledImages, with_scale
from wsc_jax.images.listing import find_images
from wsc_jax.images.sources import source_at
from wsc_jax.neighbours import EXACT_UP_TO
from wsc_jax.store.folder import RECORD, RunFolder
from wsc_jax.store.written import publish

SEED = 0  # as in `wsc fit`


class DatasetAudit:
    """What `audit_dataset` found. Printed, it says how many labels look wrong."""

    def __init__(self, findings: Findings, index: Any = None) -> None:
        self._findings, self._index = findings, index

    def __repr__(self) -> str:
        return report.headline(self._findings)

    @functools.cached_property
    def table(self) -> dict[str, Any]:
        """The columns of `audit.csv` by name, in the order of the rows that were given.

        They are arrays or, if an input was from pandas, series with its index.
        """
        columns = report.table(self._findings)
        if self._index is None:
            return columns
        import pandas

        return {name: pandas.Series(x, self._index, name=name) for name, x in columns.items()}

    def to_frame(self) -> Any:
        """`table` as a pandas data frame."""
        import pandas

        return pandas.DataFrame(report.table(self._findings), self._index)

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
    splits: Any = None,
    pred_probs: Any = None,
    look_alikes: bool = True,
) -> DatasetAudit:
    """Finds wrong labels, twins, look-alikes, leaks and outliers, as `wsc fit` does.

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
        ones are not searched for twins, look-alikes and outliers.
      splits: "train", "val", "test" or None for each row. Test rows are judged and not learnt
        from, and twins and groups that lie in several splits are reported.
      pred_probs: `[N, C]`, your own model's probabilities, each from a fit that never saw its row.
        They judge the labels, and no model is learnt. Their columns are the sorted classes, or a
        data frame's are named after them. Classes that are whole numbers may number them.
      look_alikes: whether rows that show one subject are found, and held out together.

    Returns:
      The findings, which have a `table`, a `to_frame()` and a page to `write(folder)`.
    """
    if images is None and features is None and pred_probs is None:
        raise InvalidInput("audit_dataset needs images, features or both, or else pred_probs.")
    index = _index_of(labels, images, features, groups, trusted, splits, pred_probs)
    answers, classes = read_labels(labels)
    count, shown = answers.num_rows, _Images.of(images, answers.num_rows)
    given, is_checked = read_groups(groups, count), read_trusted(trusted, count) & answers.labeled
    split = None if splits is None else _read_splits(splits)
    if features is not None:
        features = check_array(features, accept_sparse="csr", dtype=[np.float32, np.float64])
    if pred_probs is not None:
        pred_probs, answers, classes = _read_probabilities(pred_probs, answers, classes)
    rows = {"images": shown.files, "features": features, "splits": split, "pred_probs": pred_probs}
    for name, values in rows.items():
        size = values.shape[0] if hasattr(values, "shape") else len(values or range(count))
        if size != count:
            raise InvalidInput(f"There are {count:,} rows of labels, but {size:,} of {name}.")

    extractor, inspection, facts = None, None, {}
    if features is None and images is not None:
        extractor, features = _embed(shown)
    is_dense = features is not None and not scipy.sparse.issparse(features)
    if is_dense:
        last = features[:, : extractor and extractor.last_width]
        inspection = inspect_images(last, images=shown.sources, decoding=shown.decoding)
        facts = inspection.findings
        # Your columns may have any units, so the search makes its own graph while that is cheap.
        if extractor is None and count <= EXACT_UP_TO:
            inspection = inspection._replace(neighbours=None)
        if images is None:  # The estimator tells whether equal rows are copies or only coincide.
            inspection = inspection._replace(duplicate_group=repeated_rows(features))
    withheld = np.zeros(count, bool) if split is None else split == TEST
    taught, rows_named = answers.where(~withheld[answers.row]), [*map(str, range(count))]
    searches, width = look_alikes and is_dense, extractor.last_width if extractor else 0
    found, note = group_images(
        features, taught, inspection, given, rows_named, {}, searches=searches, last_width=width
    )
    if pred_probs is not None:
        judged = judge_predictions(pred_probs, answers, is_checked)
    else:
        if extractor:
            features = with_chosen_layers(extractor, features, taught, found, SEED)[1]
        copies = inspection and inspection.duplicate_group
        judged = learn(features, answers, is_checked, copies, withheld, SEED, groups=found)
    for caution in (
        judged.verdict.caution,
        describe_alone(judged.alone, answers, classes.tolist()),
    ):
        if caution:
            warnings.warn(caution, stacklevel=2)
    findings = Findings.of(
        judged,
        **shown._asdict(),
        **facts,
        class_names=[str(int(c) if isinstance(c, float) else c) for c in classes.tolist()],
        checked=is_checked,
        split=split,
        groups=found if is_dense or given is not None else None,
        group_note=note,
        fit_arguments=None,
        identity=_identity([features, pred_probs], answers, [is_checked, given, split]),
    )
    if is_dense:
        findings = with_questions(findings, features, judged.held_out)
    names = getattr(labels, "columns", answers.annotators) if len(answers.annotators) > 1 else ()
    named = zip(findings.annotators, names, strict=False)
    annotators = [annotator._replace(name=str(name)) for annotator, name in named]
    return DatasetAudit(dataclasses.replace(findings, annotators=annotators), index)


def _index_of(*inputs: Any) -> Any:
    """Of the first pandas input. Rows are matched by position, so two orders are refused."""
    indexes = [each.index for each in inputs if hasattr(each, "iloc")]
    for other in indexes[1:]:
        if not other.equals(indexes[0]) and set(other) == set(indexes[0]):
            raise InvalidInput(
                "Two inputs have the same index in different orders, and rows are matched by "
                "position. Put them in one order first, as with features.loc[labels.index]."
            )
    return indexes[0] if indexes else None


def _read_splits(splits: Any) -> np.ndarray:
    values = np.array(splits, object).ravel()
    is_blank = np.asarray(read_groups(values, len(values))) < 0
    values[is_blank] = TRAIN
    if odd := [value for value in values if value not in SPLITS]:
        raise InvalidInput(f'splits holds {odd[0]!r}. Give "train", "val", "test" or None.')
    return values.astype(str)


def _read_probabilities(
    pred_probs: Any, answers: Answers, classes: np.ndarray
) -> tuple[np.ndarray, Answers, np.ndarray]:
    """Also the answers and the classes in the order of its columns, which may name more."""
    values = check_array(pred_probs, dtype=np.float64, input_name="pred_probs")
    if values.min() < 0 or not np.allclose(values.sum(axis=1), 1, atol=0.02):
        raise InvalidInput("Each row of pred_probs must be probabilities that sum to 1.")
    width, named = values.shape[1], classes.tolist()
    numbers, columns = [*range(width)], [*getattr(pred_probs, "columns", ())]
    if not {*named} <= {*columns}:
        if {*named} & {*columns} - {*numbers}:
            lacking = next(name for name in named if name not in columns)
            raise InvalidInput(f"pred_probs has no column for the class {lacking!r}.")
        columns = named if len(named) == width else numbers
    if not {*named} <= {*columns}:
        raise InvalidInput(
            f"pred_probs has {width:,} columns, and the labels name {len(named):,} classes. Give a "
            "data frame whose columns are named after the classes."
        )
    sets, position = answers.candidates, np.array([columns.index(name) for name in named], int)
    sets = scipy.sparse.csr_array(
        (sets.data, position[sets.indices], sets.indptr), (len(answers), width)
    )
    return values, dataclasses.replace(answers, candidates=sets), np.array(columns)


class _Images(NamedTuple):
    """Those fields of `Findings` that say where the pictures are."""

    root: Path | None
    files: Sequence[str]
    pixels: np.ndarray | None = None
    decoding: Decoding = DEFAULT

    @classmethod
    def of(cls, images: Any, count: int) -> "_Images":
        if images is None:
            return cls(None, [str(row) for row in range(count)])
        if isinstance(images, str | os.PathLike):
            return cls._of_files(*find_images(Path(images).expanduser().absolute())[:2])
        items = images if isinstance(images, np.ndarray) else list(images)
        if all(isinstance(item, str | os.PathLike) for item in items):
            return cls._of_files(Path.cwd(), [os.path.expanduser(item) for item in items])
        if len({np.shape(item) for item in items}) > 1:
            raise InvalidInput("Images in an array must all have one shape. Give paths instead.")
        pixels = ScaledImages(np.asarray(items), size=1).images  # It checks their type and shape.
        return cls(None, [str(row) for row in range(len(pixels))], pixels)

    @classmethod
    def _of_files(cls, root: Path, files: Sequence[str]) -> "_Images":
        return cls(root, files, decoding=with_scale(DEFAULT, cls(root, files).sources))

    @property
    def sources(self) -> Any:
        return self.pixels if self.root is None else [source_at(self.root, f) for f in self.files]


def _embed(images: _Images) -> tuple[Extractor, np.ndarray]:
    """The features among which `wsc fit` would choose."""
    extractor = new_extractor(len(images.files), None, None, None, "auto", images.decoding)
    sources, are_files = images.sources, images.pixels is None
    rows = extractor.files(sources) if are_files else ScaledImages(sources, extractor.size)
    return checked_features(extractor, rows)


def _identity(tables: Sequence[Any], answers: Answers, marks: Sequence[Any]) -> str:
    """The same inputs give the same page, so that a notebook that is run again loses no review."""
    digest = hashlib.sha256()
    values = [table.data if scipy.sparse.issparse(table) else table for table in tables]
    for array in (*values, answers.row, answers.annotator, answers.candidates.indices, *marks):
        digest.update(b"" if array is None else np.ascontiguousarray(array).view(np.uint8).data)
    return digest.hexdigest()
