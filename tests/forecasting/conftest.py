"""Generated series, and fits in this process, which spare each test the start of another."""

import time

import numpy as np
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_limits

from dbautoml.forecasting.blob import read_blob
from dbautoml.forecasting.fitting import pipeline
from dbautoml.forecasting.fitting.reading import read_series
from dbautoml.forecasting.options import ForecastOptions
from dbautoml.forecasting.request import ForecastRequest
from dbautoml.training.request import Link

QUICK = ("theta", "ses", "hw_additive")


class Series:
    @staticmethod
    def table(values, start="2015-01", unit="M", **columns):
        """From (series, periods), with the key `id`."""
        values = np.atleast_2d(values)
        count, length = values.shape
        times = np.arange(length) + np.datetime64(start, unit)
        return pa.table(
            {
                "id": np.repeat([f"s{at:03}" for at in range(count)], length),
                "ts": np.tile(times.astype("datetime64[us]"), count),
                "y": values.ravel().astype(float),
                **{name: np.broadcast_to(c, values.shape).ravel() for name, c in columns.items()},
            }
        )

    @staticmethod
    def seasonal(count, length, season=12, seed=0):
        generator, t = np.random.default_rng(seed), np.arange(length)
        level = generator.uniform(50, 500, (count, 1)) * (1 + 0.002 * t)
        shape = 1 + 0.3 * np.sin(2 * np.pi * (t + generator.integers(12, size=(count, 1))) / season)
        return level * shape * (1 + 0.05 * generator.normal(size=(count, length)))

    @staticmethod
    def request(table, horizon=6, future=None, zone="UTC", seconds=3000, rival=None, **options):
        keys = ("id",) if "id" in table.column_names else ()
        options = ForecastOptions(**{"series": keys, "algorithms": QUICK, "threads": 1} | options)
        roles = {"ts", *options.series}
        known = tuple(c for c in future.column_names if c not in roles) if future else ()
        now = time.monotonic()
        arguments = (horizon, options, known, future, zone, now, now + seconds, rival)
        return ForecastRequest(table, "y", "ts", *arguments)

    def read(self, table, **options):
        return read_series(self.request(table, **options))

    def fit(self, table, horizon=6, link=None, **options):
        """The result and its model, which has been through the blob."""
        link = link or Link(lambda progress: None)
        result = pipeline.fit(self.request(table, horizon, **options), link)
        assert not [trial for trial in result.trials if trial.state == "failed"]
        return result, read_blob(result.blob)


@pytest.fixture(scope="module", autouse=True)
def _one_thread():
    """As in the training process. Threads that wait for a busy core cost more than they save."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session")
def series():
    return Series()
