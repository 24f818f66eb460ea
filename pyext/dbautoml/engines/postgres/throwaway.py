"""A private Postgres server with the extension, for tests and benchmarks.

It listens only on 127.0.0.1, with a random password. It runs a copy of the server's program, which
finds its files by its own place, and so nothing is written into the system's Postgres folders.
Only conda's builds cannot be moved in this way, and get the extension's files themselves.
"""

import ctypes
import fcntl
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psycopg

from dbautoml.engines.postgres.environment import installed_extras
from dbautoml.engines.postgres.install import install
from dbautoml.engines.postgres.server import Server
from dbautoml.errors import SetupError

_STARTUP_SECONDS = 120
_LIBC = ctypes.CDLL(None)
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Installation:
    bin: Path
    share: Path
    lib: Path


@dataclass
class Throwaway:
    bin: Path  # psql, pgbench and the other programs
    mirror: Installation  # what the server runs from
    folder: Path  # the server's user's: its data, and its processes' temporary files
    log: Path
    password: str  # the superuser's
    settings: Mapping[str, str]
    port: int = field(default_factory=lambda: free_port())
    process: subprocess.Popen[bytes] = field(init=False)
    home: Path = field(init=False)  # of its Python environment, once that is installed

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def temporary(self) -> Path:
        return self.folder / "tmp"

    def url(self, database: str = "postgres", user: str = "postgres") -> str:
        return f"postgresql://{user}:{self.password}@127.0.0.1:{self.port}/{database}"

    def start(self) -> None:
        settings = {"listen_addresses": "127.0.0.1", "port": str(self.port)}
        settings |= {"unix_socket_directories": "", "fsync": "off", **self.settings}
        command = [str(self.mirror.bin / "postgres"), "-D", str(self.data)]
        command += [f"--{name}={value}" for name, value in settings.items()]
        if setpriv := shutil.which("setpriv"):  # so that a test run which crashes leaves no server
            command = [setpriv, "--pdeathsig", "QUIT", *command]
        options: dict[str, Any] = self._as_its_user() | {"preexec_fn": _adopt_orphans}
        with self.log.open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **options)
        self.wait_until_up()

    def stop(self) -> None:
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def wait_until_up(self) -> None:
        give_up = time.monotonic() + _STARTUP_SECONDS
        while self.process.poll() is None and time.monotonic() < give_up:
            try:
                psycopg.connect(self.url()).close()
                return
            except psycopg.OperationalError:
                time.sleep(0.05)
        self.stop()
        raise SetupError("The server did not start", self.log.read_text()[-3000:])

    def install(self, home: Path) -> None:
        # torch, at gigabytes, would take longer to install than the tests take to run.
        extras = installed_extras() - {"finetune"}
        install(Server(self.url()), home, lambda line: None, extras)
        self.home = home

    def run(self, program: str, *arguments: str) -> None:
        """Runs one of Postgres's programs as the server's user."""
        command = [str(self.bin / program), *arguments]
        done = subprocess.run(command, capture_output=True, check=False, **self._as_its_user())
        if done.returncode:
            raise SetupError(f"{program} failed", done.stderr.decode(errors="replace"))

    def _as_its_user(self) -> dict[str, Any]:
        """Postgres refuses to run as root."""
        own = {"TMPDIR": str(self.temporary)}
        if os.geteuid() != 0:
            return {"cwd": self.folder, "env": os.environ | own}
        nobody = pwd.getpwnam("nobody")
        environment = {"PATH": os.defpath, "HOME": nobody.pw_dir} | own
        user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        return {"cwd": self.folder, "env": environment, **user}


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
        root = stack.enter_context(_open_folder())
        mirror = _relocate(installation, root)
        own = _give_away(root / "cluster")
        password = secrets.token_hex(8)
        server = Throwaway(installation.bin, mirror, own, root / "log", password, settings or {})
        _initialise(server)
        server.start()
        stack.callback(server.stop)
        if with_extension:
            home = stack.enter_context(reusable_home(installation))
            server.install(home)
        yield server


@contextmanager
def throwaway_standby(primary: Throwaway) -> Iterator[Throwaway]:
    """A read-only copy that follows the primary by streaming replication."""
    with _open_folder() as root:
        own = _give_away(root / "cluster")
        standby = Throwaway(
            primary.bin, primary.mirror, own, root / "log", primary.password, primary.settings
        )
        copying = ["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]
        standby.run("pg_basebackup", "-d", primary.url(), "-D", "data", *copying)
        standby.start()
        try:
            yield standby
        finally:
            standby.stop()


@contextmanager
def reusable_home(installation: Installation) -> Iterator[Path]:
    """A folder for the server's Python environment, kept between runs since it is slow to build."""
    parent = Path(tempfile.gettempdir(), f"dbautoml-environments-{os.getuid()}")
    parent.mkdir(exist_ok=True)
    if parent.lstat().st_uid != os.getuid():
        raise SetupError(f"{parent} belongs to another user")
    parent.chmod(0o755)
    # Another installation may be on another Python.
    prefix = "-".join(installation.bin.parts[1:-1])
    for slot in itertools.count():
        with (parent / f"{prefix}-{slot}.lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                continue
            yield parent / f"{prefix}-{slot}"
            return


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def _open_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="dbautoml-pg-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def _adopt_orphans() -> None:
    """As the first process of a container does, where an orphan's death can restart the server."""
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def _give_away(folder: Path) -> Path:
    """Makes a folder for the server's user alone."""
    for path in (folder, folder / "tmp"):
        path.mkdir(mode=0o700)
        if os.geteuid() == 0:
            shutil.chown(path, "nobody")
    return folder


def _initialise(server: Throwaway) -> None:
    password = server.folder / "password"
    password.write_text(server.password)
    password.chmod(0o644)
    options = ["--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"]
    server.run("initdb", "-D", "data", "-U", "postgres", f"--pwfile={password}", *options)


def _relocate(installation: Installation, root: Path) -> Installation:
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
    for program in ("postgres", "pg_config"):
        shutil.copy(installation.bin / program, bin)
    for folder, _, _ in os.walk(root / installation.bin.parts[1]):
        os.chmod(folder, 0o755)
    return Installation(bin, share, lib)
