"""Builds the Python environment that a server loads, on the server's own interpreter."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from dataclasses import dataclass
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

import dbautoml
from dbautoml.errors import SetupError

_CLIENT_ONLY = {"duckdb", "psycopg", "rich", "sqlalchemy", "typer"}
# What was last installed. It also marks a folder as ours, to fill and to delete.
_STAMP = "installed.txt"
_BOOT = '''\
"""Loads dbautoml into a Postgres backend. Written by dbautoml install."""

import ctypes
import os
import sys

# A backend is one thread, and its signal handlers expect that.
os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# First, so that the system's older NumPy cannot stand in for ours.
sys.path.insert(0, {packages!r})
# Child processes need this environment too.
sys.executable = {python!r}
if sys.platform == "linux":
    # PR_SET_CHILD_SUBREAPER. In a container a killed trial would otherwise pass to the postmaster,
    # which would take it for a crashed backend.
    ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)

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

    @property
    def _is_running(self) -> bool:
        """Then its libraries are its maker's business, and it has this code already."""
        return self.home.resolve() == Path(sys.prefix).resolve()

    def claim(self) -> None:
        """Uninstalling deletes this folder, so it must hold nothing else."""
        if self._is_running:
            if self.version != _own_version():
                message = f"{self.home} is on Python {_own_version()}, the server on {self.version}"
                raise SetupError(message, "Choose a new folder with --home.")
            return
        self.home.mkdir(parents=True, exist_ok=True)
        if any(self.home.iterdir()) and not (self.home / _STAMP).exists():
            raise SetupError(f"{self.home} is not empty", "Choose a new folder with --home.")
        (self.home / _STAMP).touch()

    def build(self, say: Callable[[str], None], extras: Collection[str] = ()) -> None:
        """Creates it, or brings it up to date."""
        if not self._is_running:
            self._update_libraries(say, _requirements(extras))
            self._update_package()
        fresh = self.boot.with_suffix(".new")  # A backend may be reading the old one.
        fresh.write_text(_BOOT.format(packages=str(self.packages), python=str(self.python)))
        fresh.replace(self.boot)
        say("Compiling the scorer")
        _run(self.python, "-P", "-m", "compileall", "-q", self.packages / "dbautoml")
        _run(self.python, "-P", "-c", "from dbautoml.scoring.native import warm_up; warm_up()")

    def _update_libraries(self, say: Callable[[str], None], requirements: list[str]) -> None:
        stamp, pins = self.home / _STAMP, self._pins()
        wanted = "\n".join([str(self.base_python), *requirements, *pins])
        if stamp.read_text() != wanted:
            say(f"Installing the libraries for Python {self.version} in {self.home}")
            _run(self.base_python, "-m", "venv", "--without-pip", self.home)
            self._install_libraries(requirements, pins)
            stamp.write_text(wanted)

    def _pins(self) -> list[str]:
        """The versions in use here, which may have no builds for another Python."""
        if self.version != _own_version():
            return []
        # A local build, such as torch's +cpu, is in no index.
        versions = {each.name: each.version.partition("+")[0] for each in metadata.distributions()}
        return sorted(f"{name}=={version}" for name, version in versions.items())

    def _install_libraries(self, requirements: list[str], pins: list[str]) -> None:
        # Copies, since links into a user's cache would let that user change what the server runs.
        installer: list[str | Path]
        if uv := os.environ.get("UV") or shutil.which("uv"):
            installer = [uv, "pip", "install", "--python", self.python]
            installer += ["--compile-bytecode", "--link-mode", "copy"]
        elif find_spec("pip"):
            installer = [sys.executable, "-m", "pip", "--python", self.python, "install"]
        else:
            hint = 'Under sudo, keep your PATH: sudo env "PATH=$PATH" dbautoml install URL'
            raise SetupError("Neither uv nor pip is at hand to install the libraries", hint)
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
            constraints.write("\n".join(pins))
            constraints.flush()
            _run(*installer, "--constraint", constraints.name, *requirements)

    def _update_package(self) -> None:
        """This very code, whether it came from a wheel, a git URL or a checkout."""
        target = self.packages / "dbautoml"
        source = Path(dbautoml.__file__).parent
        if _digest(source) == _digest(target):
            return  # Open connections would take a new copy for an upgrade.
        with tempfile.TemporaryDirectory(dir=self.packages) as scratch:
            fresh = shutil.copytree(source, Path(scratch, "new"))
            for path in (fresh, *fresh.rglob("*")):
                path.chmod(0o755 if path.is_dir() else 0o644)
            if target.exists():
                target.rename(Path(scratch, "old"))
            fresh.rename(target)


def running() -> Environment:
    """The environment of this process, for a server to load as it is."""
    if sys.prefix == sys.base_prefix:
        raise SetupError("This is not a virtual environment", "Make one on the server's Python.")
    return Environment(Path(sys.prefix), Path(sys.executable).resolve(), _own_version())


def remove(home: Path) -> None:
    if (home / _STAMP).exists():
        shutil.rmtree(home)


def installed_extras() -> set[str]:
    """Those of our extras whose libraries are all in this process's environment."""
    return {
        extra
        for extra, requirements in _declared_requirements().items()
        if extra and all(any(metadata.distributions(name=_library(r))) for r in requirements)
    }


def _own_version() -> str:
    return "{}.{}".format(*sys.version_info)


def _digest(package: Path) -> bytes:
    digest = hashlib.sha256()
    for folder, folders, names in os.walk(package, followlinks=True):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for file in (Path(folder, name) for name in sorted(names)):
            digest.update(bytes(file.relative_to(package)) + b"\0" + file.read_bytes())
    return digest.digest()


def _library(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower()


def _declared_requirements() -> dict[str, list[str]]:
    """By extra, with "" for those that are always needed."""
    found: dict[str, list[str]] = {}
    for line in metadata.requires("dbautoml") or []:
        requirement, _, extra = line.partition("; extra == ")
        found.setdefault(extra.strip("'\""), []).append(requirement)
    return found


def _requirements(extras: Collection[str]) -> list[str]:
    declared = _declared_requirements()
    wanted = {each for extra in ("", *extras) for each in declared[extra]}
    return sorted(each for each in wanted if _library(each) not in _CLIENT_ONLY)


def _run(*command: str | Path) -> None:
    # With the caller's PYTHONPATH, an installer would take the caller's libraries for the server's.
    clean = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    done = subprocess.run(command, capture_output=True, text=True, env=clean, check=False)
    if done.returncode:
        shown = " ".join(map(str, command[:4]))
        raise SetupError(f"{shown} failed", (done.stderr or done.stdout).strip()[-3000:])
