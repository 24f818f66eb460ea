"""A cancelled fit stops within a second, and leaves no process and no model."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import duckdb
import psycopg
import pytest

import dbautoml

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds processes through /proc")

BIG = (
    "CREATE TABLE big AS SELECT c.tenure + n AS a, c.monthly, (c.id * n) % 7 AS y "
    "FROM customers c, generate_series(1, 50) s (n)"
)
FIT = "SELECT automl_fit('big', 'y', '10 min')"


def processes():
    """The parent of each living process."""
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
            if state != "Z":
                parents[int(path.parent.name)] = int(parent)
    return parents


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def running_fit(host):
    """The training process under `host` and its trials, once there are any."""

    def find():
        parents = processes()
        for pid in [pid for pid, parent in parents.items() if parent == host]:
            with suppress(OSError):
                trials = {trial for trial, parent in parents.items() if parent == pid}
                if trials and b"dbautoml.training" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return trials | {pid}
        return None

    return wait_for(find)


def assert_stopped(fit):
    """Long before its budget would have stopped it."""
    wait_for(lambda: not fit & processes().keys(), seconds=20)


def assert_nothing_saved(db):
    assert db.value("SELECT count(*) FROM automl.stored_names") == 2
    assert db.value("SELECT count(*) FROM automl.stored_versions") == 2


@pytest.mark.parametrize(
    "statement", [FIT, f"{FIT} FROM (SELECT 1) AS once"], ids=["direct", "udf"]
)
def test_interrupt_on_duckdb(duck, statement):
    duck.run(BIG)
    with ThreadPoolExecutor() as pool:
        call = pool.submit(duck.value, statement)
        fit = running_fit(os.getpid())
        duck.connection.interrupt()
        assert isinstance(call.exception(), duckdb.InterruptException)
    assert_stopped(fit)
    assert_nothing_saved(duck)


def test_interrupt_on_a_registered_connection(duck):
    duck.run(BIG)
    duck.close()
    with duckdb.connect(duck.location) as connection, ThreadPoolExecutor() as pool:
        dbautoml.register(connection)
        call = pool.submit(lambda: connection.execute(FIT).fetchall())
        fit = running_fit(os.getpid())
        connection.interrupt()
        assert_stopped(fit)
        assert "interrupt" in str(call.exception()).lower()
        assert connection.execute("SELECT automl_promote('churn@1')").fetchall() == [("churn@1",)]
    assert_nothing_saved(duck.another())


@pytest.mark.parametrize("how", ["pg_cancel_backend", "pg_terminate_backend"])
def test_cancel_on_postgres(pg, how):
    pg.run(BIG)
    other, backend = pg.another(), pg.value("SELECT pg_backend_pid()")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(pg.value, FIT)
        fit = running_fit(backend)
        other.run(f"SELECT {how}({backend})")
        assert call.exception().sqlstate == {"pg_cancel_backend": "57014"}.get(how, "57P01")
    assert_stopped(fit)
    assert_nothing_saved(other)


def test_statement_timeout(pg):
    pg.run(f"{BIG}; SET statement_timeout = '3 s'")
    backend, started = pg.value("SELECT pg_backend_pid()"), time.monotonic()
    with pytest.raises(psycopg.errors.QueryCanceled, match="statement timeout"):
        pg.value(FIT)
    assert time.monotonic() - started < 20
    assert backend not in processes().values()
    assert_nothing_saved(pg)


def test_ctrl_c_in_the_shell(db):
    db.run(BIG)
    db.close()
    command = [sys.executable, "-m", "dbautoml", "sql", db.location, "-c", FIT]
    # A test run in the background inherits SIG_IGN, which a terminal's shell does not.
    restore = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as shell:
        host = shell.pid
        if db.engine == "postgres":
            watcher = db.another()
            busy = "SELECT pid FROM pg_stat_activity WHERE query = $1"
            (host,) = wait_for(lambda: watcher.column(busy, FIT))
        fit = running_fit(host)
        shell.send_signal(signal.SIGINT)
        assert_stopped(fit)
        assert shell.stderr.read().endswith("Error: Cancelled\n")
    assert shell.returncode == 130
    assert_nothing_saved(db.another())


def test_a_slow_source_is_cut_short_and_says_so(pg):
    pg.run(
        "CREATE FUNCTION dawdle() RETURNS bool LANGUAGE sql AS 'SELECT pg_sleep(0.002) IS NOT NULL'"
    )
    pg.run("CREATE VIEW slow AS SELECT c.* FROM customers c, generate_series(1, 99) WHERE dawdle()")
    pg.fit("slow", "churned", budget="5 s")
    assert "partial_read" in pg.column("SELECT kind FROM automl.findings WHERE name = 'slow'")
