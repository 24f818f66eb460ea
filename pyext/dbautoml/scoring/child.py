"""Runs a module in a Python process of its own, where a crash cannot reach the database."""

import os
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO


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
    with _as_file(data) as stdin:
        return subprocess.run(
            [python or _interpreter(), "-P", "-m", module],
            stdin=stdin,
            capture_output=True,
            timeout=timeout,
            env={**os.environ, "PYTHONPATH": paths, **environment},
            check=False,
        )


@contextmanager
def _as_file(data: bytes) -> Iterator[IO[bytes]]:
    """`subprocess` would feed a pipe 4 KB at a time, which takes seconds for a text encoder."""
    with tempfile.TemporaryFile() if data else open(os.devnull, "r+b") as file:
        file.write(data)
        file.seek(0)
        yield file


def last_words(child: subprocess.CompletedProcess[bytes]) -> str:
    """Why a child failed, as far as it said."""
    lines = child.stderr.decode(errors="replace").strip().splitlines()
    return lines[-1] if lines else f"it ended with status {child.returncode}"


def _interpreter() -> str:
    # Inside Postgres, sys.executable need not be a Python, nor one of this version.
    version = sysconfig.get_python_version()
    installed = Path(sysconfig.get_config_var("BINDIR") or "", f"python{version}")
    return str(installed) if installed.is_absolute() and installed.exists() else sys.executable
