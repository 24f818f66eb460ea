"""The kinds of fault. Each strikes one fit, and returns the moment and what became of the fit."""

import signal
import subprocess
import time
from contextlib import ExitStack, suppress

import psutil
from fits import MOMENTS, Change, Job, Missed, OnDuckDB, Statement, until

from dbautoml.errors import SetupError

__all__ = ["KINDS", "NEED_SMALL_DISK", "Missed"]


def _descendants(pid, generations):
    """A backend's child trains, and its grandchildren are trials."""
    found = []
    with suppress(psutil.Error, OSError):
        for task in psutil.Process(pid).threads():
            with open(f"/proc/{pid}/task/{task.id}/children") as children:
                found += map(int, children.read().split())
    if generations > 1:
        return [each for child in found for each in _descendants(child, generations - 1)]
    return found


def _harm_descendant(fit, pid, generations, harm):
    def landed():
        for victim in _descendants(pid, generations):
            with suppress(psutil.NoSuchProcess):
                if (process := psutil.Process(victim)).status() != psutil.STATUS_ZOMBIE:
                    harm(process)
                    return True
        return False

    fit.wait(landed)


def _deny_memory(generator, margins=(0, 1, 16)):
    """Leaves a process only so many megabytes more than it has."""
    more = generator.choice(margins) * 2**20

    def deny(process):
        limit = process.memory_info().data + more
        command = ["prlimit", "--pid", str(process.pid), f"--data={limit}"]
        # A process's limits are its own user's to lower.
        owner = {"user": process.uids().real, "group": process.gids().real}
        if subprocess.run(command, **owner).returncode:
            assert not process.is_running(), "The limit was refused"
            raise psutil.NoSuchProcess(process.pid)

    return deny


def trial(rig, generator):
    cause = generator.choice([signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT])
    with Statement(rig, "training", generator, algorithms=["linear", "naive_bayes"]) as fit:
        _harm_descendant(fit, fit.backend, 2, lambda process: process.send_signal(cause))
    assert fit.reference, fit.outcome
    return fit.moment, fit.outcome


def trainer(rig, generator):
    with Statement(rig, generator.choice(MOMENTS[:2]), generator) as fit:
        _harm_descendant(fit, fit.backend, 1, psutil.Process.kill)
    return fit.moment, fit.outcome


def backend_ended(rig, generator, victim=None):
    how = generator.choice(["cancel", "terminate"])
    with victim or Statement(rig, generator.choice(MOMENTS), generator) as fit:
        rig.value(f"SELECT pg_{how}_backend({fit.backend})")
    return fit.moment, fit.outcome


def backend_killed(rig, generator, victim=None):
    """Postgres answers this with a restart, whatever the backend was doing."""
    with victim or Statement(rig, generator.choice(MOMENTS), generator) as fit:
        try:
            psutil.Process(fit.backend).kill()
        except psutil.NoSuchProcess:
            raise Missed from None
    rig.expected_restarts += 1
    until(lambda: rig.server.log.read_text().count("reinitializing") >= rig.expected_restarts)
    rig.reconnect()
    return fit.moment, fit.outcome


def server(rig, generator, victim=None):
    def has_started():
        with suppress(SetupError):  # until the old server's last process has gone
            rig.server.start()
            return True

    kind = generator.choice([Statement, Statement, Job])
    with victim or kind(rig, generator.choice(MOMENTS), generator) as fit:
        rig.server.process.send_signal(generator.choice([signal.SIGKILL, signal.SIGQUIT]))
        rig.server.process.wait()
        fit.let_save()
        until(has_started, "The server could not start again", pause=0.2)
        rig.reconnect()
    assert fit.reference or isinstance(fit, Statement), fit.outcome
    return fit.moment, fit.outcome


def catalog_change(rig, generator):
    harm = generator.choice([backend_ended, backend_killed, server])
    return harm(rig, generator, Change(rig, generator))


def worker(rig, generator):
    newest = "SELECT max(last_version) FROM automl.stored_names"
    before = rig.value(newest)
    with Job(rig, generator.choice(MOMENTS), generator) as fit:
        doomed = rig.worker()
        doomed.kill()
        doomed.wait()
        rig.worker()
    assert fit.reference == f"m@{before + 1}" == f"m@{rig.value(newest)}", fit.outcome
    return fit.moment, fit.outcome


def dask_worker(rig, generator):
    address, workers = rig.cluster()
    options = {"scheduler": address, "algorithms": ["linear", "naive_bayes"]}
    with Statement(rig, "training", generator, **options) as fit:
        busy = fit.wait(lambda: [each for each in workers if _descendants(each.pid, 1)])[0]
        busy.kill()
        busy.wait()
    assert fit.reference, fit.outcome
    return fit.moment, fit.outcome


def duckdb_process(rig, generator):
    with OnDuckDB(rig, generator.choice([*MOMENTS, "saving"]), generator) as fit:
        fit.process.kill()
    return fit.moment, fit.outcome


def postgres_disk(rig, generator):
    with ExitStack() as stack:
        # Free pages would otherwise take a small model without the disk being asked.
        rig.connection.execute("VACUUM FULL automl.stored_files, automl.stored_trials")
        with Statement(rig, generator.choice(MOMENTS), generator) as fit:
            stack.enter_context(rig.full_disk(generator.choice([0, 0, 2**13])))
    return fit.moment, fit.outcome


def duckdb_disk(rig, generator):
    """A job that cannot even record its failure waits for space, which therefore comes back."""
    with (
        OnDuckDB(rig, generator.choice(MOMENTS[:2]), generator) as fit,
        rig.full_disk(generator.choice([0, 2**13, 2**16])),
        suppress(subprocess.TimeoutExpired),
    ):
        fit.process.wait(15)
    assert fit.process.returncode == 0, fit.outcome
    return fit.moment, fit.outcome


def fit_memory(rig, generator):
    """Of a trial, or of the training process and so of each trial that it starts from then on."""
    with Statement(rig, generator.choice(MOMENTS[:2]), generator) as fit:
        _harm_descendant(fit, fit.backend, generator.choice([1, 2]), _deny_memory(generator))
    return fit.moment, fit.outcome


def backend_memory(rig, generator):
    """Before the call, or once its libraries have loaded. In between, one of them would abort."""
    moment = generator.choice(["before", *MOMENTS[1:]])
    fit = Statement(rig, moment, generator)
    backend = psutil.Process(fit.backend)
    if moment == "before":
        _deny_memory(generator, range(400))(backend)
    with fit, suppress(psutil.NoSuchProcess):
        if moment != "before":
            _deny_memory(generator)(backend)
    time.sleep(0.2)  # for the backend's exit, which may yet crash
    return fit.moment, fit.outcome


KINDS = {
    kind.__name__: kind
    for kind in (
        *(trial, trainer, backend_ended, backend_killed, server, worker, dask_worker),
        *(duckdb_process, postgres_disk, duckdb_disk, fit_memory, backend_memory),
        catalog_change,
    )
}
NEED_SMALL_DISK = {"postgres_disk", "duckdb_disk"}
