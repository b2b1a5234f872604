"""Comparison of results whose fields are arrays."""

import dataclasses
from typing import Any

import numpy as np


def have_equal_fields(first: Any, second: object) -> bool:
    """Return whether the dataclass `first` and `second` have the same type and fields, except `compare=False` ones."""
    field_names = [field.name for field in dataclasses.fields(first) if field.compare]
    return type(first) is type(second) and all(
        _are_equal(getattr(first, name), getattr(second, name)) for name in field_names
    )


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return np.array_equal(first, second, equal_nan=first.dtype.kind == "f")
    return not isinstance(first, np.ndarray) and not isinstance(second, np.ndarray) and first == second
