"""Fits on a real Dask scheduler and workers, each a process of its own on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from distributed import Client

from dbautoml.errors import SetupError
from dbautoml.scoring.stock import run_stock
from dbautoml.training.client import Trainer
from dbautoml.training.cluster.parcels import Packer

ALGORITHMS = ("lightgbm", "linear", "knn")


def table(rows, seed=0):
    generator = np.random.default_rng(seed)
    x, shop = generator.normal(size=(3, rows)), generator.integers(30, size=rows)
    y = x[0] * x[1] + shop % 3 + 0.3 * x[2]
    return {"a": x[0], "b": x[1], "shop": shop.astype(str), "y": y}


def error_on_new_rows(result):
    new = table(2_000, seed=1)
    return np.std(run_stock(result.blob, pa.table(new)).values[:, 0] - new["y"])


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The scheduler's address, a client, and two workers of three threads."""
    folder = tmp_path_factory.mktemp("dask")
    common = ["--host", "127.0.0.1", "--no-dashboard", "--scheduler-file", folder / "address"]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-m", "dask", *arguments, *common]
            command += ["--dashboard-address", "127.0.0.1:0"]
            process = subprocess.Popen(command, cwd=folder, env=environment)
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        start("scheduler", "--port", "0")
        worker = ("worker", "--no-nanny", "--nthreads", "3", "--local-directory", folder)
        workers = [start(*worker), start(*worker)]
        client = stack.enter_context(Client(scheduler_file=folder / "address", timeout=120))
        client.wait_for_workers(2, timeout=120)
        yield json.loads((folder / "address").read_text())["address"], client, workers


def children_of(process):
    lists = Path(f"/proc/{process.pid}/task").glob("*/children")
    return [int(child) for each in lists for child in each.read_text().split()]


def tasks_run(client):
    return list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_trials_and_folds_spread_over_the_workers_and_replay_here(cluster, fit, make_request):
    address, client, _ = cluster
    options = {"algorithms": ALGORITHMS, "skip": ("tune", "stacking"), "folds": 3}
    result = fit(table(1_500), 600, scheduler=address, **options)
    assert {trial.error for trial in result.trials} == {None}
    assert min(tasks_run(client)) > 0
    assert sum(tasks_run(client)) >= len(result.trials) + 3  # a trial ran as its folds and a join
    assert error_on_new_rows(result) < 0.5

    with Trainer() as trainer:
        request = make_request(table(1_500), 600, **options)
        again = trainer.replay(result.recipe, request, lambda progress: None, lambda: None)
    assert error_on_new_rows(again) == pytest.approx(error_on_new_rows(result), abs=1e-9)


def test_a_fit_survives_the_loss_of_a_worker_and_leaves_nothing_running(cluster, make_request):
    address, client, (doomed, survivor) = cluster
    progress, orphans, tasks_at_loss = [], [], []

    def strike_then_stop():
        if not orphans and progress and progress[-1].stage in ("features", "tune"):
            orphans.extend(children_of(doomed))
            if orphans:
                tasks_at_loss.append(max(tasks_run(client)))
                doomed.kill()
        elif (
            orphans and len(client.nthreads()) == 1 and tasks_run(client)[0] > tasks_at_loss[0] + 6
        ):
            trainer.stop()

    request = make_request(table(1_500), 3_600, scheduler=address, algorithms=ALGORITHMS, folds=2)
    with Trainer() as trainer:
        result = trainer.fit(request, progress.append, strike_then_stop)
    assert orphans
    assert not result.fallback
    assert error_on_new_rows(result) < 0.5
    give_up = time.monotonic() + 60
    while children_of(survivor) or any(Path(f"/proc/{pid}/cwd").exists() for pid in orphans):
        assert time.monotonic() < give_up
        time.sleep(0.05)


def test_an_address_with_no_scheduler_is_named(fit):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(SetupError, match=f'No Dask scheduler answers at "{address}"'):
            fit(table(100), scheduler=address)


def test_an_array_is_sent_once():
    packer, (shared, later) = Packer(), np.random.default_rng(0).random((2, 1_001))
    column = pa.array(["text"] * 1_001)
    first, second = packer.write((shared, column)), packer.write((shared, later, column, "small"))
    assert (first.parcels, second.parcels) == ({0}, {0, 1})
    assert packer.parcel(1).nbytes == later.nbytes
    assert len(second.outline) < 1_000
    opened = second.open({number: packer.parcel(number) for number in (0, 1)})
    np.testing.assert_array_equal(opened[:2], (shared, later))
    assert opened[2:] == (column, "small")
