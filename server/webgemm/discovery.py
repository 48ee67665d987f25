"""Kernels, plans, views, routes and commands all join the same way: a module in their package names them."""

import importlib
import pkgutil
from typing import Any


def declared(package: str, name: str) -> list[Any]:
    """The value of `name` in each module under `package` that has one, in order of the modules' names."""
    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    modules = (importlib.import_module(module.name) for module in found)
    return [getattr(module, name) for module in modules if hasattr(module, name)]
