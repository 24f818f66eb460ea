"""Serves a Postgres database's queue, one job at a time. Any number of these can run."""

import logging
import os
import secrets
import socket
import threading
import time
from contextlib import closing, suppress

import psycopg

from dbautoml.catalog import grants, queue, scripts
from dbautoml.catalog.jobs import Job
from dbautoml.engines.attempt import Attempt
from dbautoml.engines.failures import describe
from dbautoml.engines.postgres import remote
from dbautoml.engines.postgres.worker_session import open_session
from dbautoml.errors import PermissionDenied, SetupError
from dbautoml.quoting import literal

DEFAULT_LEASE_SECONDS = 60

_LOG = logging.getLogger("dbautoml")
_SECONDS_BETWEEN_ROUNDS = 2
_SECONDS_BETWEEN_SWEEPS = 3_600
_LONGEST_RETRY_SECONDS = 5
_RENEW = """
    INSERT INTO automl.worker_leases
    VALUES ($1, quote_ident(current_user)::regrole, pg_backend_pid(),
            now(), now() + $2 * interval '1 s')
    ON CONFLICT (worker) DO UPDATE SET expires_at = excluded.expires_at
"""


class Worker:
    def __init__(self, url: str, lease_seconds: float = DEFAULT_LEASE_SECONDS) -> None:
        self._url, self._lease_seconds = url, lease_seconds
        # Once set, the job in hand goes back to the queue, and `serve` returns.
        self.stopping = threading.Event()

    def serve(self, *, once: bool = False) -> None:
        """With `once`, until the queue is empty. Having connected, it outlasts any outage."""
        has_connected, pause = False, 0.1
        while not self.stopping.is_set():
            try:
                with closing(remote.connect(self._url)) as connection:
                    has_connected, pause = True, 0.1
                    self._serve_on(_Lease(connection, self._lease_seconds), once)
                    return
            except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
                if not has_connected:
                    raise
                _LOG.warning("Connecting again: %s", describe(error))
                self.stopping.wait(pause := min(2 * pause, _LONGEST_RETRY_SECONDS))

    def _serve_on(self, lease: "_Lease", once: bool) -> None:
        _check_database(lease)
        lease.catalog("LISTEN automl_jobs")
        lease.keep_alive()
        _LOG.info('Worker %s serves "%s".', lease.worker, lease.connection.info.dbname)
        while not self.stopping.is_set():
            lease.keep_alive()
            scripts.require_current_on_postgres(lease)
            if job := queue.claim(lease, lease.worker):
                self._run(job, lease)
            elif once:
                break
            else:
                self._wait_for_news(lease)
        lease.catalog("DELETE FROM automl.worker_leases WHERE worker = $1", lease.worker)

    def _run(self, job: Job, lease: "_Lease") -> None:
        _LOG.info(
            "Job %s: %s for %s, attempt %s.", job.id, job.function, job.submitter, job.attempts
        )
        attempt = Attempt(job, lease, self.stopping, lease.keep_alive)
        state = attempt.run(lambda: open_session(self._url, attempt))
        _LOG.info("Job %s: %s.", job.id, state or "taken over by another worker")
        if state == "queued":
            lease.catalog("NOTIFY automl_jobs")

    def _wait_for_news(self, lease: "_Lease") -> None:
        until = time.monotonic() + lease.seconds_between_rounds
        while time.monotonic() < until and not self.stopping.is_set():
            if list(lease.connection.notifies(timeout=0.25, stop_after=1)):
                return


class _Lease(remote.RemoteCatalog):
    """A worker's control connection. Its jobs are its own while that lives and renews the lease."""

    def __init__(self, connection: psycopg.Connection[object], seconds: float) -> None:
        super().__init__(connection)
        self.worker = f"{socket.gethostname()}:{os.getpid()}:{secrets.token_hex(3)}"
        self.seconds_between_rounds = min(_SECONDS_BETWEEN_ROUNDS, seconds / 4)
        self._seconds = seconds
        self._renewed = self._recovered = self._swept = -float("inf")

    def keep_alive(self) -> None:
        now = time.monotonic()
        if now - self._renewed > self._seconds / 4:
            self.catalog(_RENEW, self.worker, self._seconds)
            self._renewed = now
        if now - self._recovered > self.seconds_between_rounds:
            queue.recover_lost(self)
            self._recovered = now
        if now - self._swept > _SECONDS_BETWEEN_SWEEPS:
            self._swept = now
            with suppress(psycopg.errors.DeadlockDetected):  # with another worker's sweep
                grants.forget_dropped_roles(self)
                queue.forget_old(self)
                self.catalog("DELETE FROM automl.worker_leases WHERE expires_at < now()")


def _check_database(catalog: remote.RemoteCatalog) -> None:
    ((table, role, is_standby),) = catalog.catalog(
        "SELECT to_regclass('automl.stored_jobs'), quote_ident(current_user), pg_is_in_recovery()"
    )
    if table is None:
        raise SetupError("dbautoml is not installed in this database", "Run dbautoml install.")
    if is_standby:
        raise SetupError("This server is a standby", "Connect the worker to the primary.")
    if not catalog.catalog("SELECT has_table_privilege('automl.stored_jobs', 'UPDATE')")[0][0]:
        hint = f"The administrator can run SELECT automl.allow_worker({literal(role)})."
        raise PermissionDenied(f"Permission denied: the role {role} is not a worker's", hint)
