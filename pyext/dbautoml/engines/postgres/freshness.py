"""Stops a backend from writing to the catalog with code of another version than the catalog's."""

import os
from pathlib import Path

import dbautoml
from dbautoml.errors import SetupError


def _identity() -> tuple[int, int]:
    """An upgrade replaces every file of the package, and so this one."""
    status = os.stat(Path(dbautoml.__file__))
    return status.st_ino, status.st_mtime_ns


# Import this module as the backend loads, and not later.
_LOADED = _identity()


def require_same_code() -> None:
    """Modules load as they are needed, so old ones could otherwise call new ones."""
    if _identity() != _LOADED:
        raise SetupError("dbautoml was upgraded after this connection loaded it", "Connect again.")
