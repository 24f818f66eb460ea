"""Every SQL function, declared once. A module added to this folder is found by itself.

Import heavy workflows inside the function, since every connection loads these modules.
"""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules

from dbautoml.declare import DECLARED, SqlFunction


@cache
def functions() -> dict[str, SqlFunction]:
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return dict(sorted(DECLARED.items(), key=lambda item: item[1].implementation.__module__))
