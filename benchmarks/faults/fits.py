"""Fits in progress, which a fault can wait on until a chosen moment."""

import json
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import psycopg

PATIENCE = 300
MOMENTS = ("starting", "training", "saving")
QUICK = {"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2, "threads": 1}


class Missed(Exception):
    """The fit ended before the fault's moment."""


def call(function="automl_fit", **options):
    return f"SELECT {function}('points', 'y', '10 min', 'm', '{json.dumps(QUICK | options)}')"


def until(condition, complaint="It never happened", pause=0.005):
    give_up = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < give_up, complaint
        time.sleep(pause)
    return value


class Fit:
    """Subclasses say how far it has come. As a context, it ends with the fit's outcome known."""

    adds = True

    def __init__(self, moment, generator):
        self.moment, self._generator = moment, generator
        self.reference = self.error = None

    @property
    def outcome(self):
        return "saved" if self.reference else f"failed: {' '.join(str(self.error).split())}"

    def wait(self, condition):
        """Its first true value."""
        while not (value := condition()):
            if self.is_over():
                raise Missed
            time.sleep(0.002)
        return value

    def reach_moment(self):
        if self.moment == "before":
            return
        reached, most_delay = {
            "starting": (lambda: True, 1.0),
            "training": (self.is_training, 0.1),
            "saving": (self.is_saving, 0.05),
        }[self.moment]
        self.wait(reached)
        time.sleep(self._generator.uniform(0, most_delay))
        if self.is_over():
            raise Missed


class OnPostgres(Fit):
    # A save that waits for a lock on one of these has written some of its rows, and not the rest.
    late_tables = ("stored_files", "stored_features", "stored_trials", "stored_lineage")

    def __init__(self, rig, moment, generator):
        super().__init__(moment, generator)
        self._rig, self._stack = rig, ExitStack()

    def __enter__(self):
        if self.moment == "saving":
            self._blocker = psycopg.connect(self._rig.url)
            self._stack.callback(self._blocker.close)
            table = self._generator.choice(self.late_tables)
            self._blocker.execute(f"LOCK automl.{table} IN SHARE MODE")
        self.start()
        try:
            self.reach_moment()
        except Missed:
            self.__exit__()
            raise
        return self

    def is_saving(self):
        return self._rig.value("SELECT count(*) FROM pg_locks WHERE NOT granted")

    def let_save(self):
        self._stack.close()

    def __exit__(self, *exception):
        self.let_save()
        until(self.is_over, "The fit never ended")
        if self.reference and self.adds:
            self._rig.postgres_ledger.acknowledge(self.reference)


class Statement(OnPostgres):
    def __init__(self, rig, moment, generator, **options):
        super().__init__(rig, moment, generator)
        self._sql, self._notices = call(**options), []
        self._connection = psycopg.connect(rig.url, autocommit=True)
        self._connection.add_notice_handler(lambda notice: self._notices.append(notice))
        self.backend = self._connection.info.backend_pid

    def start(self):
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def _run(self):
        try:
            (self.reference,) = self._connection.execute(self._sql).fetchone()
        except psycopg.Error as error:
            self.error = error.diag.message_primary or error
        self._connection.close()

    def is_training(self):
        return self._notices

    def is_over(self):
        return not self._thread.is_alive()


class Change(Statement):
    """No fit, but a promotion or a drop, held half way."""

    adds = False

    def __init__(self, rig, generator):
        ledger = rig.postgres_ledger
        if not ledger.has_spare:
            rig.value(call())
            ledger.check(rig.connection)
        super().__init__(rig, "saving", generator)
        verb = generator.choice(["promote", "drop"])
        self._sql = ledger.change(verb)
        self.late_tables = ["stored_promotions"] if verb == "promote" else self.late_tables[1:]


class Job(OnPostgres):
    def start(self):
        self._rig.worker()
        self._id = self._rig.value(call("automl_fit_async"))

    def _get(self, column):
        return self._rig.value(f"SELECT {column} FROM automl.jobs WHERE id = {self._id}")

    def reach_moment(self):
        self.wait(lambda: self._get("attempts"))
        super().reach_moment()

    def is_training(self):
        return self._rig.value(
            f"SELECT count(*) FROM automl.stored_checkpoints WHERE job = {self._id}"
        )

    def is_over(self):
        if not self._get("finished_at"):
            return False
        self.reference, self.error = self._get("result"), self._get("error")
        return True


class OnDuckDB(Fit):
    """In a process of its own, which writes a line for each step."""

    def __init__(self, rig, moment, generator):
        super().__init__(moment, generator)
        self._rig, self._lines = rig, []

    def __enter__(self):
        function = self._generator.choice(["automl_fit", "automl_fit", "automl_fit_async"])
        client = Path(__file__).with_name("duckdb_client.py")
        command = [sys.executable, client, self._rig.duckdb_file, call(function)]
        self.process = self._rig.start(command, stdout=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._lines.extend, args=[self.process.stdout])
        self._reader.start()
        try:
            self.wait(lambda: self._lines)
            self.reach_moment()
        except Missed:
            self.__exit__()
            raise
        return self

    def is_training(self):
        return "training\n" in self._lines

    def is_saving(self):
        return "saving\n" in self._lines

    def is_over(self):
        return self.process.poll() is not None

    def __exit__(self, *exception):
        status = self.process.wait(PATIENCE)
        self._reader.join()
        self.process.stdout.close()
        said = dict(line.strip().partition(" ")[::2] for line in self._lines)
        self.reference, self.error = said.get("saved"), said.get("error", f"status {status}")
        if self.reference:
            self._rig.duckdb_ledger.acknowledge(self.reference)
