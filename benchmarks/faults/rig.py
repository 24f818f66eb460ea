"""The servers and processes under test, and the promises that are checked after every fault."""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from fits import call, until
from ledger import ROWS, Ledger

import dbautoml
from dbautoml.engines.postgres.throwaway import throwaway_server

_LIBC = ctypes.CDLL(None)
_PR_SET_CHILD_SUBREAPER, _CLONE_NEWNS = 36, 0x20000


class Rig:
    def __init__(self, stack, home):
        self._stack, self._started = stack, []
        # Orphans then stay among our descendants, where they can be told from others' processes.
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="faults-")))
        self.folder.chmod(0o755)
        self.disk = self.folder / "disk"
        self.has_small_disk = self._mount_small_disk()
        self.temporary = self.disk / "tmp"
        self.temporary.mkdir()
        self.postgres_ledger, self.duckdb_ledger = Ledger(), Ledger()
        self.duckdb_file = self.disk / "faults.duckdb"
        self.expected_restarts = 0
        self._connection = self._worker = self._scheduler = None
        self._dask_workers = []
        self._start_postgres(home)
        with self._open_duckdb() as connection:
            connection.execute(f"{ROWS}; {call()}")
        self.check()

    def _mount_small_disk(self):
        """In a mount namespace of our own, which ends with us."""
        self.disk.mkdir()
        if _LIBC.unshare(_CLONE_NEWNS) or subprocess.call(["mount", "--make-rprivate", "/"]):
            return False
        if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=64m,mode=755", "tmpfs", self.disk]):
            return False
        self._stack.callback(subprocess.call, ["umount", "--lazy", self.disk])
        return True

    def _start_postgres(self, home):
        """Its tables are on the small disk. A full disk under the WAL would stop any server."""
        self.server = self._stack.enter_context(throwaway_server(with_extension=not home))
        if home:
            self.server.install(home)
        tables, owner = self.disk / "tables", self.server.data.stat()
        tables.mkdir()
        os.chown(tables, owner.st_uid, owner.st_gid)
        with dbautoml.connect(self.server.url()) as connection:
            connection.execute(f"CREATE TABLESPACE small LOCATION '{tables}'")
            connection.execute("CREATE DATABASE faults TABLESPACE small")
        self.url = self.server.url("faults")
        self.connection.execute(f"CREATE EXTENSION automl; {ROWS}; {call()}")

    def _open_duckdb(self):
        return dbautoml.connect(self.duckdb_file, listener=lambda message: None)

    @property
    def connection(self):
        if self._connection is None:
            self._connection = dbautoml.connect(self.url, listener=lambda message: None)
        return self._connection

    def value(self, sql):
        return self.connection.execute(sql).fetchone()[0]

    def reconnect(self):
        if self._connection:
            self._connection.close()
        self._connection = None
        self.server.wait_until_up()

    def start(self, command, **options):
        settings = {"TMPDIR": self.temporary, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        options |= {"env": os.environ | settings, "start_new_session": True}  # as a service is
        process = subprocess.Popen(command, **options)
        self._started.append(process)
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def worker(self):
        """The one that is running, or a new one."""
        if self._worker is None or self._worker.poll() is not None:
            command = [sys.executable, "-m", "dbautoml", "worker", self.url, "--lease", "120"]
            self._worker = self.start(command, stderr=subprocess.DEVNULL)
        return self._worker

    def cluster(self):
        """A Dask scheduler's address, and its two workers."""
        from distributed import Client

        file = self.folder / "scheduler.json"
        if self._scheduler is None:
            self._start_dask("scheduler", "--port", "0", "--scheduler-file", file)
            self._scheduler = self._stack.enter_context(Client(scheduler_file=file, timeout=300))
        address = json.loads(file.read_text())["address"]
        self.value(f"SELECT automl_set('schedulers', '{address}')")
        self._dask_workers = [each for each in self._dask_workers if each.poll() is None]
        while len(self._dask_workers) < 2:
            self._dask_workers.append(
                self._start_dask("worker", address, "--no-nanny", "--nthreads=1")
            )
        until(lambda: len(self._scheduler.nthreads()) == 2, pause=0.1)
        return address, self._dask_workers

    def _start_dask(self, *arguments):
        # Dask's own scratch folders are not ours to clear.
        command = ["env", f"TMPDIR={self.folder}", sys.executable, "-m", "dask", *arguments]
        command += ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        return self.start(command, cwd=self.folder, stderr=subprocess.DEVNULL)

    @contextmanager
    def full_disk(self, bytes_left):
        filler = self.disk / "filler"
        assert self.has_small_disk
        with filler.open("wb", buffering=0) as file:
            with suppress(OSError):
                while file.write(bytes(2**20)):
                    pass
            file.truncate(max(0, file.tell() - bytes_left))
        try:
            yield
        finally:
            filler.unlink()

    def check(self):
        until(lambda: not self._leftover_processes(), "A process outlived its fit", 0.05)
        log = self.server.log.read_text()
        assert log.count("reinitializing") == self.expected_restarts, "The server restarted"
        self.postgres_ledger.check(self.connection)
        with self._open_duckdb() as duckdb:
            self.duckdb_ledger.check(duckdb)
            for connection in (self.connection, duckdb):
                unfinished = "SELECT id FROM automl.jobs WHERE finished_at IS NULL"
                assert not connection.execute(unfinished).fetchall(), "A job was left hanging"
        files = [*self.temporary.iterdir(), *self.server.temporary.iterdir()]
        files += [*self.disk.glob("faults.duckdb.*"), *self.disk.glob("tables/*/pgsql_tmp/*")]
        assert not files, f"Temporary files were left: {files}"

    def _leftover_processes(self):
        """Any descendant but the server, its own children, and the processes that we started."""
        ours = {self.server.process.pid, *(p.pid for p in self._started if p.poll() is None)}
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error, ChildProcessError):
                if process.pid in ours:
                    continue
                if process.ppid() == os.getpid() and process.status() == psutil.STATUS_ZOMBIE:
                    os.waitpid(process.pid, 0)
                elif (process.ppid(), process.name()) != (self.server.process.pid, "postgres"):
                    found.append(process)
        return found

    def recover(self):
        """After a broken promise, so that the next fault is judged on its own."""
        for process in self._leftover_processes():
            with suppress(psutil.Error):
                process.kill()
        if self.server.process.poll() is not None:
            self.server.start()
        self.reconnect()
        self.expected_restarts = self.server.log.read_text().count("reinitializing")
