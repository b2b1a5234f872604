"""Package attributes that are imported on first use, so that `genokern --help` does not load the compiler."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def create_lazy_getattr(package_name: str, modules_by_name: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module-level `__getattr__` that imports each name from its module in `modules_by_name`."""

    def get_attribute(name: str) -> Any:
        if name not in modules_by_name:
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        module = importlib.import_module(modules_by_name[name])
        is_subpackage = module.__name__ == f"{package_name}.{name}"
        value = module if is_subpackage else getattr(module, name)
        setattr(sys.modules[package_name], name, value)
        return value

    return get_attribute
