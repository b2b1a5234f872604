"""Tasks and results as JSON and raw arrays, so that reading them back cannot execute code.

A value becomes a JSON scalar, or a list whose first element is a type tag.
"""

import dataclasses
import hashlib
import json
import os
import sys
from collections import Counter, deque
from typing import Any

import numpy as np

_SEQUENCE_TYPES: dict[str, Any] = {"tuple": tuple, "list": list}
_MAPPING_TYPES: dict[str, Any] = {"dict": dict, "counter": Counter}
_SCALAR_TYPES = {bool, int, float, str}


def serialize_value(value: Any, buffers: list[Any]) -> Any:
    """Return `value` as a tree for JSON, and append its bytes and arrays to `buffers`.

    An object with an `identity` attribute is represented by that, which suits digests but cannot be deserialized.
    """
    if hasattr(value, "identity"):
        return serialize_value(value.identity, buffers)
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, bytes):
        buffers.append(value)
        return ["bytes"]
    if isinstance(value, np.ndarray):
        buffers.append(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        return ["array", np.lib.format.dtype_to_descr(value.dtype), value.shape]
    if isinstance(value, range):
        return ["range", value.start, value.stop, value.step]
    if isinstance(value, dict):
        return ["counter" if isinstance(value, Counter) else "dict", serialize_value(list(value.items()), buffers)]
    value_type = type(value)
    tag = f"{value_type.__module__}:{value_type.__name__}" if _is_record_type(value_type) else value_type.__name__
    is_dataclass = dataclasses.is_dataclass(value)
    members = [getattr(value, field.name) for field in dataclasses.fields(value)] if is_dataclass else value
    if set(map(type, members)) <= _SCALAR_TYPES:
        return [tag, *members]
    return [tag, *(serialize_value(member, buffers) for member in members)]


def deserialize_value(tree: Any, buffers: deque[bytearray]) -> Any:
    """Return the value of `tree`, consuming `buffers` from the front. A tag can name only genokern's record types."""
    if not isinstance(tree, list):
        return tree
    tag, *members = tree
    if tag == "bytes":
        return bytes(buffers.popleft())
    if tag == "array":
        dtype_description, shape = members
        return np.frombuffer(buffers.popleft(), _parse_dtype(dtype_description)).reshape(shape)
    members = [deserialize_value(member, buffers) for member in members]
    if tag == "range":
        return range(*members)
    if tag in _MAPPING_TYPES:
        return _MAPPING_TYPES[tag](dict(members[0]))
    if tag in _SEQUENCE_TYPES:
        return _SEQUENCE_TYPES[tag](members)
    module_name, _, type_name = tag.partition(":")
    record_type: Any = getattr(sys.modules.get(module_name), type_name, None)
    is_genokern_type = isinstance(record_type, type) and record_type.__module__.startswith("genokern.")
    if not (is_genokern_type and _is_record_type(record_type)):
        raise ValueError(f"unknown record type {tag}")
    return record_type(*members)


def compute_digest(value: Any) -> bytes:
    """Return the SHA-256 of `value`, which is equal for equal content."""
    buffers: list[Any] = []
    tree = serialize_value(value, buffers)
    digest = hashlib.sha256(json.dumps([tree, list(map(len, buffers))]).encode())
    for buffer in buffers:
        digest.update(buffer)
    return digest.digest()


def _is_record_type(value_type: type) -> bool:
    """Return whether `value_type` is a NamedTuple or a dataclass."""
    return hasattr(value_type, "_fields") or dataclasses.is_dataclass(value_type)


def _parse_dtype(description: Any) -> np.dtype[Any]:
    """Return the dtype of `description`, in which JSON has replaced NumPy's tuples with lists."""
    if not isinstance(description, str):
        description = [(name, field_type, *map(tuple, shape)) for name, field_type, *shape in description]
    return np.lib.format.descr_to_dtype(description)
