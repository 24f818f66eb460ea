"""Checks the Python environment and the machine that run the command."""

import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator

from dbautoml import __version__
from dbautoml.engines.doctor.checks import Concern, Result, run, until_one_fails
from dbautoml.engines.postgres.environment import installed_extras
from dbautoml.errors import SetupError
from dbautoml.scoring.child import last_words
from dbautoml.training import limits

_LIBRARIES = "pyarrow, duckdb, psycopg, onnx, onnxruntime, llvmlite, sklearn, lightgbm, catboost"
_GB = 2**30


def examine() -> Iterator[Result]:
    yield run("dbautoml", _version)
    yield run("Machine", _room)
    yield from until_one_fails({"Libraries": _libraries, "Scorer": _scorer})


def _version() -> str:
    extras = ", ".join(sorted(installed_extras())) or "none"
    return f"{__version__} on Python {platform.python_version()}; extras: {extras}"


def _room() -> str:
    folder, memory = tempfile.gettempdir(), limits.default_memory() / _GB
    free = shutil.disk_usage(folder).free / _GB
    if memory < 1:
        raise Concern(f"A fit may use only {memory:.1f} GB of memory", "It will sample its rows.")
    if free < 1:
        raise Concern(f"{folder} has {free:.1f} GB free", "Free some space, or set TMPDIR.")
    cores = limits.worker_count(None)
    return f"a fit may use {cores} core{'s' * (cores > 1)} and {memory:.0f} GB of memory"


def _libraries() -> str:
    """In a process of its own, since a broken library can crash."""
    command = [sys.executable, "-P", "-c", f"import {_LIBRARIES}"]
    child = subprocess.run(command, capture_output=True, check=False)
    if child.returncode:
        cause = last_words(child)
        hint = "Install dbautoml again, in a new virtual environment."
        if "libgomp" in cause or "libomp" in cause:
            hint = "LightGBM needs OpenMP: apt install libgomp1, or brew install libomp."
        raise SetupError(cause, hint)
    return "all load"


def _scorer() -> str:
    from dbautoml.scoring.native import warm_up

    if cached := warm_up():
        return f"compiled for this processor, in {cached.parent}"
    hint = "Make the package's folder or ~/.cache writable, or set XDG_CACHE_HOME."
    raise Concern("Each process has to compile it again", hint)
