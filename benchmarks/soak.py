"""A Postgres server under pgbench while models are fitted, on a throwaway server.

    python benchmarks/soak.py scoring [--minutes 10] [--rate 80]
    python benchmarks/soak.py neighbours [--rounds 6]

`scoring`: 16 clients score during refits and promotions. It fails at any error.
`neighbours`: the rate of pgbench's ordinary transactions during a default fit, and without one.
"""

import argparse
import json
import random
import re
import statistics
import subprocess
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg

from dbautoml.engines.postgres.throwaway import throwaway_server

CLIENTS, ROWS = 16, 20_000
CUSTOMERS = f"""
    CREATE TABLE customers AS
    SELECT *, sin(tenure / 9.0) + spend / 90 - calls / 6.0 + length(plan) / 3.0 + random() > 2
        AS gone
    FROM (
        SELECT id, (random() * 72)::int AS tenure, random() * 120 AS spend,
               (random() * 9)::int AS calls, 'region ' || (random() * 30)::int AS region,
               (ARRAY['basic', 'plus', 'premium'])[1 + id % 3] AS plan,
               DATE '2024-01-01' - (random() * 900)::int AS joined
        FROM generate_series(1, {ROWS}) id
    ) drawn;
    ALTER TABLE customers ADD PRIMARY KEY (id);
    CREATE VIEW history AS SELECT * FROM customers WHERE id <= 2000
"""
# A wrong answer divides by zero, and so counts as an error.
SCRIPTS = (
    "SELECT 1 / count(prediction) FROM risk WHERE id = :id AND probability BETWEEN 0 AND 1",
    "SELECT 1 / (count(DISTINCT model_version) = 1)::int, avg(probability) FROM risk "
    "WHERE id BETWEEN :id AND :id + 4",
    "SELECT 1 / count(automl_predict('churn', c)) FROM customers c WHERE id = :id",
)
REFIT = {"algorithms": ["lightgbm"], "skip": ["features", "tune", "stacking"], "threads": 1}


def pgbench(server, *arguments):
    command = [server.bin / "pgbench", *map(str, arguments), server.url()]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def figure(label, printed):
    return float(re.search(rf"{label}\W+([\d.]+)", printed)[1])


class Repeating(threading.Thread):
    """Runs a statement again and again, on a connection of its own."""

    def __init__(self, url, statement, pause, done):
        super().__init__()
        self._url, self._statement, self._pause, self._done = url, statement, pause, done
        self.count, self.errors = 0, []
        self.start()

    def run(self):
        with psycopg.connect(self._url, autocommit=True) as connection:
            while not self._done.wait(self._pause):
                try:
                    connection.execute(self._statement())
                    self.count += 1
                except psycopg.Error as error:
                    self.errors.append(str(error))


def refit():
    """It ends early, with a model of the same size each time: any growth in memory is a leak."""
    return f"SELECT automl_fit('history', 'gone', '10 min', 'churn', '{json.dumps(REFIT)}')"


def promotion():
    """Of the newest version or, to roll back, of the one before."""
    return (
        "SELECT automl_promote('churn@' || greatest(1, max(version) - "
        f"{random.randrange(2)})) FROM automl.models"
    )


def clients_megabytes(database):
    """The private memory of each of pgbench's backends."""
    pids = database.execute("SELECT pid FROM pg_stat_activity WHERE application_name = 'pgbench'")
    for (pid,) in pids:
        with suppress(psutil.NoSuchProcess):
            memory = psutil.Process(pid).memory_info()
            yield (memory.rss - memory.shared) / 2**20


def scoring(server, database, arguments, folder):
    database.execute(refit())
    database.execute("SELECT automl_create_view('churn', 'customers', 'risk')")
    options = ["-n", "-c", CLIENTS, "-T", round(60 * arguments.minutes), "-R", arguments.rate]
    for number, sql in enumerate(SCRIPTS):
        (folder / f"{number}.sql").write_text(f"\\set id random(1, {ROWS})\n{sql};\n")
        options += ["-f", folder / f"{number}.sql"]
    done, clients = threading.Event(), pgbench(server, *options)
    refits = Repeating(server.url(), refit, 15, done)
    promotions = Repeating(server.url(), promotion, 2, done)
    print("Minute  Refits  Private MB of a backend: mean, most")
    for minute in range(1, round(arguments.minutes) + 1):
        time.sleep(59)
        if not (sizes := list(clients_megabytes(database))):
            break
        mean = statistics.mean(sizes)
        print(f"{minute:6}  {refits.count:6}  {mean:.1f}, {max(sizes):.1f}", flush=True)
    printed = clients.communicate()[0]
    done.set()
    refits.join()
    promotions.join()
    errors = refits.errors + promotions.errors + re.findall(".*ERROR.*", server.log.read_text())
    print(
        f"{figure('actually processed', printed):,.0f} statements, {refits.count} refits, "
        f"{promotions.count} promotions, {len(errors)} errors"
    )
    assert not errors and clients.returncode == 0, (errors[:5], printed)


def ordinary_rate(server, seconds):
    return figure("tps", pgbench(server, "-n", "-c", 4, "-j", 2, "-T", seconds).communicate()[0])


def neighbours(server, database, arguments, folder):
    """The fit is paused between its windows, so that each has a neighbour close in time."""
    pgbench(server, "-i", "-s", 5, "-q").communicate()
    with psycopg.connect(server.url(), autocommit=True) as fitting:
        backend = psutil.Process(fitting.info.backend_pid)
        fitting.pgconn.send_query(b"SELECT automl_fit('customers', 'gone')")
        time.sleep(arguments.seconds + 5)
        shares = []
        for _ in range(arguments.rounds):
            during = ordinary_rate(server, arguments.seconds)
            paused = pause(backend)
            without = ordinary_rate(server, arguments.seconds)
            for process in paused:
                process.resume()
            shares.append(during / without)
            print(f"{during:6.0f} a second during the fit, {without:6.0f} without", flush=True)
        fitting.pgconn.consume_input()
        assert fitting.pgconn.is_busy(), "The fit ended before the last window"
        fitting.cancel_safe()
        while fitting.pgconn.get_result():
            pass
    print(f"Kept: median {statistics.median(shares):.0%}, least {min(shares):.0%}")


def pause(backend):
    """Parents first, so that none starts a child meanwhile."""
    paused = []
    for process in backend.children():
        with suppress(psutil.NoSuchProcess):
            process.suspend()
            paused += [process, *pause(process)]
    return paused


def main():
    parts = {part.__name__: part for part in (scoring, neighbours)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("part", choices=parts)
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--rate", type=int, default=80, help="statements a second, in all")
    parser.add_argument("--rounds", type=int, default=6)
    parser.add_argument("--seconds", type=int, default=5, help="of each window")
    arguments = parser.parse_args()
    random.seed(0)
    with (
        throwaway_server({"max_wal_size": "8GB"}) as server,
        psycopg.connect(server.url(), autocommit=True) as database,
        tempfile.TemporaryDirectory() as folder,
    ):
        database.execute(f"SELECT setseed(0); {CUSTOMERS}")
        parts[arguments.part](server, database, arguments, Path(folder))


if __name__ == "__main__":
    main()
