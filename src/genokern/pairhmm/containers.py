"""Converting the containers in which callers provide a region's fields to sequences and arrays."""

import sys
from collections.abc import Iterator, Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from genokern.errors import InputError


def get_labels(values: Any) -> list[Any] | None:
    """Return the keys of a mapping or the index of a pandas object, or None if `values` has no labels."""
    if isinstance(values, Mapping):
        return list(values)
    pandas = sys.modules.get("pandas")
    return values.index.tolist() if pandas and isinstance(values, pandas.Series | pandas.DataFrame) else None


def to_sequence(values: Any, name: str, read_labels: list[Any] | None = None) -> Any:
    """Return the field `name` as a list, tuple, array or number. If it has labels, its order is `read_labels`."""
    if type(values) in (list, tuple, int):
        return values
    reject_masked(values, name)
    if isinstance(values, Set):
        raise InputError(f"{name} must have an order, so it cannot be a set")
    labels = get_labels(values)
    if labels is None:
        return list(values) if isinstance(values, Iterator) else values

    if isinstance(values, Mapping):
        rows = list(values.values())
    elif values.ndim == 2 and values.shape[1] == 1 and values.dtypes.iloc[0].kind not in "iu":
        rows = values.iloc[:, 0].tolist()
    else:
        rows = values.to_numpy().tolist()
    if read_labels is None or labels == read_labels:
        return rows
    rows_by_label = dict(zip(labels, rows, strict=True))
    are_unique = len(labels) == len(read_labels) == len(rows_by_label)
    if not are_unique or rows_by_label.keys() != set(read_labels):
        raise InputError(f"{name} and reads must have the same unique labels; pass lists to match them by position")
    return [rows_by_label[label] for label in read_labels]


def to_byte_array(values: Any, name: str) -> NDArray[np.uint8]:
    """Return `values`, which are the field `name`, as a flat, contiguous, read-only uint8 array."""
    reject_masked(values, name)
    array = np.frombuffer(values, np.uint8) if isinstance(values, bytes) else np.asarray(values)
    if array.dtype != np.uint8 and array.size and (array.dtype.kind not in "iu" or (array >> 8).any()):
        raise InputError(f"{name} must be integers from 0 to 255")
    byte_array = np.ascontiguousarray(array, np.uint8).reshape(-1)
    # The bytes of strings are read-only too, so one compiled kernel serves both.
    byte_array.flags.writeable = False
    return byte_array


def reject_masked(values: Any, name: str) -> None:
    """Raise an `InputError` if `values` has masked elements, which may mean either padding or missing values."""
    if hasattr(values, "mask") and isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked values; remove them with compressed() or replace them with filled()")
