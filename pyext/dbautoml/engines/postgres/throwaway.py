"""A private Postgres server with the extension, for tests and benchmarks.

It listens only on 127.0.0.1, with a random password, and writes nothing into the
system's Postgres folders: it runs a copy of the server's program, which finds its files by its
own place.
"""

import fcntl
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg

from dbautoml.engines.postgres.install import Server, install
from dbautoml.errors import SetupError

_STARTUP_SECONDS = 60


@dataclass(frozen=True)
class Installation:
    bin: Path
    share: Path
    lib: Path


@dataclass(frozen=True)
class Throwaway:
    bin: Path  # psql, pgbench and the other programs
    port: int
    password: str  # the superuser's
    log: Path

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"


def find_installation() -> Installation:
    """That of $PG_CONFIG, or else the first with PL/Python on the PATH or in Debian's folders."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_config"), reverse=True)
    chosen = os.environ.get("PG_CONFIG")
    for program in filter(None, [chosen] if chosen else [shutil.which("pg_config"), *debian]):
        asked = [program, "--bindir", "--sharedir", "--pkglibdir"]
        folders = subprocess.run(asked, capture_output=True, text=True, check=False).stdout
        if len(folders.splitlines()) == 3:
            found = Installation(*map(Path, folders.splitlines()))
            if (found.bin / "initdb").exists() and (
                found.share / "extension/plpython3u.control"
            ).exists():
                return found
    raise SetupError("No Postgres server with PL/Python is installed", "PG_CONFIG can name one.")


@contextmanager
def throwaway_server(
    settings: Mapping[str, str] | None = None, *, with_extension: bool = True
) -> Iterator[Throwaway]:
    installation = find_installation()
    with ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="dbautoml-pg-")))
        root.chmod(0o755)
        server = Throwaway(installation.bin, _free_port(), secrets.token_hex(8), root / "log")
        data = _initialise(root / "cluster", server)
        options = {"listen_addresses": "127.0.0.1", "port": str(server.port)}
        options |= {"unix_socket_directories": "", "fsync": "off", **(settings or {})}
        command = [str(_relocate(installation, root)), "-D", str(data)]
        command += [f"--{name}={value}" for name, value in options.items()]
        if setpriv := shutil.which("setpriv"):  # so that a test run which crashes leaves no server
            command = [setpriv, "--pdeathsig", "QUIT", *command]
        log = stack.enter_context(server.log.open("w"))
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=root, **_as_server_user())
        stack.callback(process.wait)
        stack.callback(process.send_signal, signal.SIGQUIT)
        _wait_until_up(server, process)
        if with_extension:
            install(Server(server.url()), stack.enter_context(reusable_home()), lambda line: None)
        yield server


@contextmanager
def reusable_home() -> Iterator[Path]:
    """A folder for the server's Python environment, kept between runs since it is slow to build."""
    parent = Path(tempfile.gettempdir(), f"dbautoml-environments-{os.getuid()}")
    parent.mkdir(exist_ok=True)
    if parent.lstat().st_uid != os.getuid():
        raise SetupError(f"{parent} belongs to another user")
    parent.chmod(0o755)
    for slot in itertools.count():
        with (parent / f"{slot}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield parent / str(slot)
            return


def _as_server_user() -> dict[str, Any]:
    """Postgres refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    environment = {"PATH": os.defpath, "HOME": nobody.pw_dir}
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": [], "env": environment}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _initialise(folder: Path, server: Throwaway) -> Path:
    folder.mkdir(mode=0o700)
    password = folder / "password"
    password.write_text(server.password)
    user = _as_server_user()
    for path in (folder, password) if user else ():
        os.chown(path, user["user"], user["group"])
    command = [str(server.bin / "initdb"), "-D", "data", "-U", "postgres", f"--pwfile={password}"]
    command += ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False, **user)
    if done.returncode:
        raise SetupError("initdb failed", done.stderr)
    return folder / "data"


def _relocate(installation: Installation, root: Path) -> Path:
    """Mirrors the installation under `root`, with an extension folder that we can write."""
    bin, share, lib = (
        root / folder.relative_to("/")
        for folder in (installation.bin, installation.share, installation.lib)
    )
    for original, mirror in (
        (installation.lib, lib),
        (installation.share, share),
        (installation.share / "extension", share / "extension"),
    ):
        mirror.mkdir(parents=True)
        for entry in original.iterdir():
            if entry.name != "extension" and not entry.name.startswith(("automl", "dbautoml")):
                (mirror / entry.name).symlink_to(entry)
    bin.mkdir(parents=True)
    program = Path(shutil.copy(installation.bin / "postgres", bin))
    for folder, _, _ in os.walk(root / installation.bin.parts[1]):
        os.chmod(folder, 0o755)
    return program


def _wait_until_up(server: Throwaway, process: subprocess.Popen[bytes]) -> None:
    give_up = time.monotonic() + _STARTUP_SECONDS
    while process.poll() is None and time.monotonic() < give_up:
        try:
            psycopg.connect(server.url()).close()
            return
        except psycopg.OperationalError:
            time.sleep(0.05)
    raise SetupError("The server did not start", server.log.read_text())
