"""The algorithms. Each module here is one, named after its file, and defines `ALGORITHM`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dbautoml.training.learner import Algorithm


def names() -> list[str]:
    """Found without importing, since the database's process checks names too."""
    modules = pkgutil.iter_modules(__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def load(name: str) -> "Algorithm":
    algorithm: Algorithm = importlib.import_module(f"{__name__}.{name}").ALGORITHM
    return algorithm
