"""Fits and datasets straight from Arrow tables, with no database."""

import time

import pyarrow as pa
import pytest

from dbautoml.options import FitOptions
from dbautoml.training.client import Trainer
from dbautoml.training.data.reading import make_dataset, read_table
from dbautoml.training.request import FitRequest


def _request(columns, seconds=30.0, source_rows=None, **options):
    """The target is the column `y`."""
    table, now = pa.table(columns), time.monotonic()
    labels = table["y"].cast(pa.string())
    rows = source_rows or table.num_rows
    return FitRequest(table, "y", labels, "", rows, FitOptions(**options), now, now + seconds)


@pytest.fixture(scope="session")
def make_request():
    return _request


@pytest.fixture(scope="session")
def read():
    return lambda columns, **options: read_table(_request(columns, **options))


@pytest.fixture(scope="session")
def dataset_of(read):
    return lambda columns, **options: make_dataset(read(columns, **options))


@pytest.fixture(scope="session")
def fit():
    def run(columns, seconds=60.0, poll=lambda: None, **options):
        with Trainer() as trainer:
            return trainer.fit(_request(columns, seconds, **options), lambda progress: None, poll)

    return run


@pytest.fixture(scope="session")
def quick_fit(fit):
    """Runs the proxies and no search, so it ends long before its budget."""

    def run(columns, algorithms=("lightgbm",), skip=("tune", "stacking", "features"), **options):
        return fit(columns, algorithms=algorithms, skip=skip, **options)

    return run
