"""Workers, as threads or as real processes, and shorthands for the jobs that they run."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest

from dbautoml.engines.postgres.worker import Worker

PATIENCE = 500
QUICK = {"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2, "threads": 1}


def wait_until(condition):
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, "It never happened"
        time.sleep(0.05)
    return value


class Jobs:
    def __init__(self, db):
        self.db = db

    def submit(self, source="customers", name="later", **options):
        """A fit that ends long before its budget."""
        sql = "SELECT automl_fit_async($1, 'churned', '10 min', $2, $3)"
        return self.db.value(sql, source, name, json.dumps(QUICK | options))

    def submit_endless(self, name="later"):
        """A fit that tunes until it is stopped."""
        return self.submit(name=name, algorithms=["linear", "lightgbm"], skip=[], search="random")

    def get(self, job, columns):
        (row,) = self.db.rows(f"SELECT {columns} FROM automl.jobs WHERE id = $1", job)
        return row if len(row) > 1 else row[0]

    def checkpoints(self, job):
        return self.db.value("SELECT count(*) FROM automl.stored_checkpoints WHERE job = $1", job)

    def reach(self, job, *states):
        state = wait_until(lambda: self._state_among(job, (*states, "done", "failed")))
        assert state in states, self.get(job, "state, error")

    def _state_among(self, job, states):
        state = self.get(job, "state")
        return state if state in states else None

    def reach_checkpoint(self, job):
        """The first two hold the rows and the folds, and the others a trial each."""
        wait_until(lambda: self.checkpoints(job) > 5 or self._state_among(job, ("done", "failed")))
        assert self.get(job, "state, error") == ("running", None)

    def result(self, job):
        self.reach(job, "done")
        return self.get(job, "result")

    def error(self, job):
        self.reach(job, "failed")
        return self.get(job, "error")


@pytest.fixture
def until():
    return wait_until


@pytest.fixture
def jobs_of():
    return Jobs


@pytest.fixture
def start_worker():
    """Serves a database from a thread, until the test ends. List it after the database."""
    with ExitStack() as stack:

        def start(url):
            worker = Worker(url)
            thread = threading.Thread(target=worker.serve)
            thread.start()
            stack.callback(thread.join)
            stack.callback(worker.stopping.set)

        yield start


@pytest.fixture
def start_process():
    """Runs `dbautoml worker`, until the test ends."""
    with ExitStack() as stack:

        def start(url, *options):
            command = [sys.executable, "-m", "dbautoml", "worker", url, *options]
            process = subprocess.Popen(command, start_new_session=True)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def jobs(db, start_worker):
    """On either engine, with something to run them."""
    if db.engine == "postgres":
        start_worker(db.location)
    return Jobs(db)


@pytest.fixture
def new_login(postgres, new_role, pg):
    """Makes an ordinary role that can connect, and gives its name and its URL for a database."""

    def create(database, prefix="login"):
        role = new_role(prefix)
        pg.run(f"ALTER ROLE {role} LOGIN PASSWORD '{postgres.password}'")
        return role, postgres.url(database.location.rpartition("/")[2], role)

    return create
