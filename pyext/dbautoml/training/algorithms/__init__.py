"""The algorithms. Each module here is one, named after its file, and defines `ALGORITHM`."""

import importlib
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from dbautoml.training.learner import Algorithm

# A text's reader is also a candidate by itself, under the name of its tier.
READERS = ("ngrams", "embed", "finetune")
_ONE_LABEL_ONLY = ("adaboost", "decision_tree", "naive_bayes", "svm")


def names() -> list[str]:
    """Found without importing, since the database's process checks names too."""
    modules = pkgutil.iter_modules(__path__)
    return sorted(module.name for module in modules if not module.name.startswith("_"))


def suits(name: str, task: str) -> bool:
    if task == "multilabel":
        return name not in _ONE_LABEL_ONLY
    return task != "regression" or name != "naive_bayes"


def load(name: str) -> "Algorithm":
    module = "_reader" if name in READERS else name
    algorithm: Algorithm = importlib.import_module(f"{__name__}.{module}").ALGORITHM
    return algorithm
