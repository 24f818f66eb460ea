"""Builds the Python environment that a server loads, on the server's own interpreter."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

import dbautoml
from dbautoml.errors import SetupError

_CLIENT_ONLY = {"duckdb", "psycopg", "rich", "sqlalchemy", "typer"}
_BOOT = '''\
"""Loads dbautoml into a Postgres backend. Written by dbautoml install."""

import os
import sys

# A backend is one thread, and its signal handlers expect that.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# First, so that the system's older NumPy cannot stand in for ours.
sys.path.insert(0, {packages!r})
# Child processes need this environment too.
sys.executable = {python!r}

from dbautoml.engines.postgres import backend
'''


@dataclass(frozen=True)
class Environment:
    home: Path
    base_python: Path
    version: str  # such as 3.11

    @property
    def python(self) -> Path:
        return self.home / "bin" / "python"

    @property
    def packages(self) -> Path:
        return self.home / "lib" / f"python{self.version}" / "site-packages"

    @property
    def boot(self) -> Path:
        return self.home / "boot.py"

    def build(self, say: Callable[[str], None]) -> None:
        """Creates it, or brings it up to date."""
        stamp, pins = self.home / "installed.txt", self._pins()
        wanted = "\n".join([str(self.base_python), *_requirements(), *pins])
        if not stamp.exists() or stamp.read_text() != wanted:
            say(f"Installing the libraries for Python {self.version} in {self.home}")
            _run(self.base_python, "-m", "venv", "--without-pip", self.home)
            self._install_libraries(pins)
            stamp.write_text(wanted)
        self._copy_package()
        self.boot.write_text(_BOOT.format(packages=str(self.packages), python=str(self.python)))
        say("Compiling the scorer")
        _run(self.python, "-P", "-m", "compileall", "-q", self.packages / "dbautoml")
        _run(self.python, "-P", "-c", "from dbautoml.scoring.native import warm_up; warm_up()")

    def _pins(self) -> list[str]:
        """The versions in use here, which may have no builds for another Python."""
        if self.version != "{}.{}".format(*sys.version_info):
            return []
        return sorted({f"{each.name}=={each.version}" for each in metadata.distributions()})

    def _install_libraries(self, pins: list[str]) -> None:
        # Copies, since links into a user's cache would let that user change what the server runs.
        installer: list[str | Path]
        if uv := os.environ.get("UV") or shutil.which("uv"):
            installer = [uv, "pip", "install", "--python", self.python]
            installer += ["--compile-bytecode", "--link-mode", "copy"]
        else:
            installer = [sys.executable, "-m", "pip", "--python", self.python, "install"]
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
            constraints.write("\n".join(pins))
            constraints.flush()
            _run(*installer, "--constraint", constraints.name, *_requirements())

    def _copy_package(self) -> None:
        """This very code, whether it came from a wheel, a git URL or a checkout."""
        target = self.packages / "dbautoml"
        source = Path(dbautoml.__file__).parent
        with tempfile.TemporaryDirectory(dir=self.packages) as scratch:
            fresh = shutil.copytree(source, Path(scratch, "new"))
            for path in (fresh, *fresh.rglob("*")):
                path.chmod(0o755 if path.is_dir() else 0o644)
            if target.exists():
                target.rename(Path(scratch, "old"))
            fresh.rename(target)


def _requirements() -> list[str]:
    return [
        requirement
        for requirement in metadata.requires("dbautoml") or []
        if "extra ==" not in requirement
        and re.split(r"[^\w.-]", requirement)[0].lower() not in _CLIENT_ONLY
    ]


def _run(*command: str | Path) -> None:
    # With the caller's PYTHONPATH, an installer would take the caller's libraries for the server's.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(command, capture_output=True, text=True, env=clean, check=False)
    if done.returncode:
        shown = " ".join(map(str, command[:4]))
        raise SetupError(f"{shown} failed", (done.stderr or done.stdout).strip()[-3000:])
