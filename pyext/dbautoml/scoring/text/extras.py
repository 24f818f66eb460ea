"""The libraries that only an extra installs."""

import importlib
from importlib.util import find_spec
from typing import Any

from dbautoml.errors import SetupError


def check_installed(module: str) -> None:
    if find_spec(module) is None:
        extra = "finetune" if module == "torch" else "text"
        raise SetupError(
            f"This needs {module}, which is not installed",
            f"Install dbautoml with the extra [{extra}]. For Postgres, then run dbautoml install.",
        )


def require(module: str) -> Any:
    check_installed(module)
    return importlib.import_module(module)
