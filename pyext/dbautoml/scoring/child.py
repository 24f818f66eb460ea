"""Runs a module in a Python process of its own, where a crash cannot reach the database."""

import os
import subprocess
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path


def run_module(
    module: str,
    data: bytes = b"",
    *,
    timeout: float,
    python: str | None = None,
    environment: Mapping[str, str] = {},
) -> subprocess.CompletedProcess[bytes]:
    """Feeds `data` to the module's stdin. The child imports from where this process does."""
    paths = os.pathsep.join(path for path in sys.path if path)
    return subprocess.run(
        [python or _interpreter(), "-P", "-m", module],
        input=data,
        capture_output=True,
        timeout=timeout,
        env={**os.environ, "PYTHONPATH": paths, **environment},
        check=False,
    )


def last_words(child: subprocess.CompletedProcess[bytes]) -> str:
    """Why a child failed, as far as it said."""
    lines = child.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"it ended with status {child.returncode}"


def _interpreter() -> str:
    # Inside Postgres, sys.executable need not be a Python, nor one of this version.
    version = sysconfig.get_python_version()
    installed = Path(sysconfig.get_config_var("BINDIR") or "", f"python{version}")
    return str(installed) if installed.is_absolute() and installed.exists() else sys.executable
