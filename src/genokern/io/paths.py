"""The type of a path argument."""

import os
from collections.abc import Iterable

type PathLike = str | os.PathLike[str]


def to_path_list(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """Return `paths`, which is one path or several, as a list."""
    return [paths] if isinstance(paths, str | os.PathLike) else list(paths)
