"""Labels and groups as Python's users give them, read as a table of answers and numbers."""

import functools
import numbers
import warnings
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.exceptions import DataConversionWarning

from wsc_jax.answers import Answers
from wsc_jax.errors import InvalidInput

_SEVERAL = (set, frozenset, list, tuple, np.ndarray)
_BLANK_TEXTS = ("", "nan")  # NumPy writes a NaN among text so.
_MINUS_ONE = ("-1", "-1.0")
_BLANKS_AS_TEXT = (*_MINUS_ONE, "-", "None", "<NA>")  # "-" is -1 in an array of single letters.
_AS_BOOL = "For classes, pass it as bool: y.astype(bool). For annotators, pass text: y.astype(str)."


def read_labels(y: Any) -> tuple[Answers, np.ndarray]:
    """The answers, with one annotator for each column, and the classes that they name, sorted."""
    table = _as_table(y)
    if table.shape[1] > 1 and table.dtype == bool:
        rows = np.flatnonzero(table.any(axis=1))
        columns = getattr(y, "column_names", None) or getattr(y, "columns", range(table.shape[1]))
        classes, order = np.unique(list(columns), return_index=True)
        if len(classes) < table.shape[1]:
            raise InvalidInput("Two of y's columns have one name. Each must be a class of its own.")
        sets, one = scipy.sparse.csr_array(table[rows][:, order]), np.ones(len(rows))
        return Answers(len(table), rows, sets, np.zeros_like(rows), one), classes
    read = _classes_in if table.dtype == object else functools.cache(_classes_in)
    cells = list(map(read, table.ravel().tolist()))
    names = {name for cell in cells for name in cell}
    if len({isinstance(name, str) for name in names}) > 1:
        raise InvalidInput("y mixes text and numbers as classes. Make them all one or the other.")
    if table.shape[1] > 1 and names == {0, 1} and all(len(cell) == 1 for cell in cells):
        _check_are_annotators(np.reshape(cells, table.shape).astype(np.int8))
    # Among words it is the blank, which NumPy made text. Among numerals it may be a rating.
    if names.intersection(_MINUS_ONE) and not all(map(_is_numeral, names)):
        names.difference_update(_MINUS_ONE)
        cells = [tuple(name for name in cell if name in names) for cell in cells]
    for name in names.intersection(_BLANKS_AS_TEXT):
        warnings.warn(
            f"y holds the text {name!r}, which is taken as a class. If it was a blank before it "
            "became text, use an array of objects, with None for a blank.",
            stacklevel=4,
        )
    ordered = sorted(names)
    number = {name: position for position, name in enumerate(ordered)}
    answered = np.flatnonzero([bool(cell) for cell in cells])
    answers = Answers.from_sets(
        (len(table), len(ordered)),
        answered // table.shape[1],
        ([number[name] for name in cells[position]] for position in answered),
        answered % table.shape[1],
        annotators=[str(column) for column in range(table.shape[1])],
    )
    return answers, np.array(ordered, None if table.dtype == object else table.dtype)


def read_labels_for(rows: Any, y: Any) -> tuple[Answers, np.ndarray]:
    """`read_labels`, where `y` must have a row for each of `rows`."""
    answers, classes = read_labels(y)
    if answers.num_rows != rows.shape[0]:
        raise InvalidInput(
            f"Found inconsistent numbers of samples: X has {rows.shape[0]:,} rows, and y has "
            f"{answers.num_rows:,}."
        )
    return answers, classes


def _as_table(y: Any) -> np.ndarray:
    if scipy.sparse.issparse(y):
        y = y.toarray()
    if np.ma.isMaskedArray(y):
        y = np.where(np.ma.getmaskarray(y), np.array(None), y.data.astype(object))
    # As objects, since NumPy would turn a blank or a number beside text into text.
    table = np.asarray(y) if hasattr(y, "__array__") else np.array(y, object)
    if table.ndim not in (1, 2) or 0 in table.shape:
        raise InvalidInput(f"y should be a 1d array or a table, not of shape {table.shape}.")
    if table.ndim == 1 and isinstance(y, list | tuple) and any(isinstance(c, list) for c in y):
        raise InvalidInput(
            "y has rows of different lengths. Give several candidates as a set, and a missing "
            "annotator's answer as None."
        )
    if table.dtype == object and all(isinstance(cell, bool | np.bool_) for cell in table.flat):
        table = table.astype(bool)
    if table.shape[1:] == (1,):
        message = "A column-vector y was passed when a 1d array was expected."
        warnings.warn(message, DataConversionWarning, stacklevel=4)
    return table.reshape(len(table), -1)


def _classes_in(cell: Any) -> tuple[Any, ...]:
    if isinstance(cell, _SEVERAL):
        return tuple(name for member in cell for name in _classes_in(member))
    if _is_blank(cell):
        return ()
    if isinstance(cell, str):
        return (cell,)
    if not isinstance(cell, numbers.Real | np.bool_):
        raise InvalidInput(f"Unknown label type: y holds {cell!r}. A class is text or a number.")
    value = float(cell)
    if value == -1:
        return ()
    if not value.is_integer():
        raise InvalidInput(f"Unknown label type: y holds {cell}, which looks continuous.")
    return (cell,)


def _is_numeral(text: str) -> bool:
    return text.lstrip("+-").replace(".", "", 1).isdigit()


def _check_are_annotators(table: np.ndarray) -> None:
    """Annotators' 0s and 1s rise and fall together, while marks of classes exclude each other."""

    def agreement(rows: np.ndarray) -> float:
        return float(rows.sum(axis=1).var() / max(rows.var(axis=0).sum(), 1e-12))

    marked = table[table.any(axis=1)]
    if agreement(table) < 0.75:
        raise InvalidInput(f"y's columns of 0 and 1 could be classes or annotators. {_AS_BOOL}")
    if agreement(marked) < 1.1 and not marked.all():
        message = f"y's columns of 0 and 1 are read as annotators of two classes. {_AS_BOOL}"
        warnings.warn(message, stacklevel=5)


def read_trusted(trusted: Any, count: int) -> np.ndarray:
    mask = np.zeros(count, bool) if trusted is None else np.asarray(trusted)
    if mask.dtype != bool or mask.shape != (count,):
        raise InvalidInput(f"trusted must be bool[{count}], not {mask.dtype}{list(mask.shape)}.")
    return mask


def read_groups(groups: Any, count: int) -> np.ndarray | None:
    """`int[N]` from any hashable values, with -1 for a blank: None, NaN or empty text."""
    if groups is None:
        return None
    if isinstance(groups, str) or not hasattr(groups, "__len__") or len(groups) != count:
        raise InvalidInput(f"groups must have one value for each of the {count:,} rows.")
    values = np.asarray(groups).tolist() if hasattr(groups, "__array__") else groups
    number: dict[Any, int] = {}
    try:
        # A row of several columns, such as a site and a patient, is one value.
        keys = [tuple(value) if isinstance(value, list) else value for value in values]
        return np.array([-1 if _is_blank(k) else number.setdefault(k, len(number)) for k in keys])
    except TypeError as error:
        raise InvalidInput(f"groups must hold hashable values, such as text ({error}).") from error


def read_truth(
    rows: Any, classes: Any, count: int, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows that a person checked, and each one's position in `known`; -1 for a blank."""
    rows, given = np.ravel(rows), np.ravel(np.array(classes, object)).tolist()
    if len(rows) and rows.dtype.kind not in "iu":
        raise InvalidInput(f"rows must be whole numbers, such as spot_check's, not {rows.dtype}.")
    if len(rows) != len(given):
        raise InvalidInput(
            f"There are {len(rows):,} rows and {len(given):,} classes. Give one each."
        )
    number = {name: position for position, name in enumerate(known.tolist())}
    truth: dict[int, int] = {}
    for row, cell in zip(rows.tolist(), given, strict=True):
        if not 0 <= row < count:
            raise InvalidInput(f"Row {row} is out of range: fit was given rows 0 to {count - 1}.")
        named = _classes_in(cell)
        if len(named) > 1:
            raise InvalidInput(f"Row {row} has several classes. Give its true class, or None.")
        if named and named[0] not in number:
            listed = ", ".join(map(repr, list(number)[:10])) + ", ..." * (len(number) > 10)
            raise InvalidInput(
                f"Row {row}'s class {named[0]!r} is unknown. The classes are {listed}."
            )
        if truth.setdefault(row, position := number[named[0]] if named else -1) != position:
            raise InvalidInput(f"Row {row} is given twice, with different classes.")
    return np.array(list(truth), int), np.array(list(truth.values()), int)


def _is_blank(value: Any) -> bool:
    if isinstance(value, str):
        return value in _BLANK_TEXTS
    if isinstance(value, numbers.Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")  # The blanks of pandas.
