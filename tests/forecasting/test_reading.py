"""How rows are understood: the period, the seasons, and the timestamps that come next."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbautoml.errors import DataError, LimitExceeded
from dbautoml.forecasting import keys
from dbautoml.forecasting.periods import Calendar


def _table(times, values=None):
    values = 100 + np.arange(len(times)) % 5 if values is None else values
    return pa.table({"ts": times, "y": np.asarray(values, float)})


def _following(reading, count=5):
    panel = reading.panel
    periods = panel.origins[0] + np.arange(count)
    moments = reading.plan.grid.calendar.timestamps(periods, panel.shifts[:1])
    return list(pd.to_datetime(moments, unit="us"))


def _history(reading, position=0):
    panel = reading.panel
    return panel.values[panel.starts[position] :][: panel.lengths[position]]


def _kinds(reading):
    return {finding.kind for finding in reading.findings}


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("MS", "month"), ("ME", "month"), ("BME", "month"), ("BMS", "month"), ("QS", "quarter"),
        ("QE", "quarter"), ("QS-FEB", "quarter"), ("YS", "year"), ("YE-JUN", "year"),
        ("6MS", "2 quarters"), ("D", "day"), ("B", "business day"), ("W-SUN", "week"),
        ("W-WED", "week"), ("2W-FRI", "2 weeks"), ("28D", "4 weeks"), ("h", "hour"), ("bh", "hour"),
        ("15min", "15 minutes"), ("7min", "7 minutes"), ("s", "second"),
        ("100ms", "100 milliseconds"),
    ],
)  # fmt: skip
def test_regular_times_go_on_as_they_began_whatever_their_order(series, rule, name):
    times = pd.date_range("1990-01-03", periods=145, freq=rule)
    order = np.random.default_rng(0).permutation(140)
    # Some rows are missing, and two are there twice.
    order = np.r_[order[(order % 11 != 3)], 7, 50]
    reading = series.read(_table(times[order], 100 + order % 5))
    assert str(reading.plan.grid.calendar) == name
    assert _following(reading) == list(times[140:])
    assert _history(reading)[[7, 50]].tolist() == [102, 100]
    assert np.isnan(_history(reading)[3])


def test_each_series_keeps_its_own_day_and_time(series):
    fridays, mondays = (
        pd.date_range(d, periods=31, freq="7D") for d in ("2024-01-05 17:00", "2024-01-01")
    )
    table = _table(fridays[:30].append(mondays[:30])).append_column("id", [["a"] * 30 + ["b"] * 30])
    reading = series.read(table)
    panel = reading.panel
    following = reading.plan.grid.calendar.timestamps(panel.origins, panel.shifts)
    assert list(pd.to_datetime(following, unit="us")) == [fridays[30], mondays[30]]


@pytest.mark.parametrize("session_zone", ["UTC", "Europe/Berlin", "Asia/Tokyo"])
def test_days_stay_at_local_midnight_through_a_change_of_the_clocks(series, session_zone):
    times = pd.date_range("2023-10-01", "2024-03-29", freq="D", tz="Europe/Berlin")
    reading = series.read(_table(times), zone=session_zone)
    assert _following(reading) == list(pd.date_range("2024-03-30", periods=5))
    assert not np.isnan(_history(reading)).any()


def test_hours_skip_and_repeat_with_the_clocks(series):
    def following(end):
        times = pd.date_range(end=end, periods=200, freq="h", tz="America/New_York")
        return [t.hour for t in _following(series.read(_table(times), zone="America/New_York"), 4)]

    assert following("2024-03-10 00:00") == [1, 3, 4, 5]
    assert following("2024-11-03 00:00") == [1, 1, 2, 3]


def test_orders_belong_to_the_day_of_the_chosen_zone(series):
    start = datetime(2024, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo"))
    times = [(start + timedelta(hours=h, minutes=h * 7 % 60)).astimezone(UTC) for h in range(960)]
    options = {"timezone": "Asia/Tokyo", "frequency": Calendar.parse("day")}
    reading = series.read(_table(times, np.ones(960)), **options)
    assert _history(reading).tolist() == [24] * 40


@pytest.mark.parametrize(
    ("times", "following"),
    [
        (list(range(1990, 2020)), "2020-01-01"),
        ([100 * year + month for year in (2021, 2022) for month in range(1, 13)], "2023-01-01"),
        ([20240100 + day for day in range(1, 32)], "2024-02-01"),
        ([1_704_067_200 + 3600 * hour for hour in range(48)], "2024-01-03"),
        (list(range(1, 41)), "1970-02-11"),
        ([f"{day:02}/01/2024" for day in range(1, 32)], "2024-02-01"),
        ([f"{year}-{month:02}" for year in (2021, 2022) for month in range(1, 13)], "2023-01-01"),
    ],
)
def test_times_as_numbers_or_text(series, times, following):
    assert _following(series.read(_table(times)), 1) == [pd.Timestamp(following)]


def test_readings_at_nearly_even_times_are_not_added_up(series):
    generator = np.random.default_rng(0)
    wobble = pd.to_timedelta(generator.integers(-20, 20, 500), unit="s")
    reading = series.read(_table(pd.date_range("2024-01-01", periods=500, freq="5min") + wobble))
    assert _history(reading).tolist() == (100 + np.arange(500) % 5).tolist()
    assert _following(reading, 1) == [pd.Timestamp("2024-01-02 17:40")]


def _orders(days, per_day, seed=0):
    generator = np.random.default_rng(seed)
    seconds = np.sort(generator.integers(0, int(days * 86_400), int(days * per_day)))
    return _table(pd.Timestamp("2022-01-01") + pd.to_timedelta(seconds, unit="s"), 1 + seconds % 7)


@pytest.mark.parametrize(
    ("days", "per_day", "name"),
    [(5, 2000, "hour"), (400, 30, "day"), (900, 0.3, "week"), (2000, 0.05, "month")],
)
def test_events_get_a_period_that_most_of_them_fill(series, days, per_day, name):
    grid = series.read(_orders(days, per_day)).plan.grid
    assert (str(grid.calendar), grid.aggregate, grid.gaps) == (name, "sum", "zero")


@pytest.mark.parametrize(
    ("aggregate", "value"),
    [("sum", 9), ("mean", 3), ("count", 3), ("min", 1), ("max", 6), ("last", 2)],
)
def test_aggregates(series, aggregate, value):
    times = pd.date_range("2024-01-01", periods=90, freq="8h")
    options = {"frequency": Calendar.parse("daily"), "aggregate": aggregate}
    assert set(_history(series.read(_table(times, [1, 6, 2] * 30), **options))) == {value}


def test_periods_that_the_rows_cover_in_part_are_left_out(series):
    monthly = {"frequency": Calendar.parse("month")}
    days = pd.date_range("2021-01-20", "2023-06-14")
    reading = series.read(_table(days, np.ones(len(days))), **monthly)
    assert _history(reading).min() == 28
    assert _following(reading, 1) == [pd.Timestamp("2023-06-01")]
    assert "part_period" in _kinds(reading)
    # Shops that close at weekends have whole months too, such as one that ends on a Sunday.
    days = pd.date_range("2021-01-01", "2023-04-30", freq="B")
    assert "part_period" not in _kinds(series.read(_table(days), **monthly))


def test_a_total_for_the_month_that_is_still_running_is_left_out(series, monkeypatch):
    months = pd.date_range("2022-01-01", periods=30, freq="MS")
    table = _table(months, [100] * 29 + [40])
    assert len(_history(series.read(table))) == 30
    monkeypatch.setattr("time.time_ns", lambda: pd.Timestamp("2024-06-12").value)
    assert len(_history(series.read(table))) == 29


def test_grouped_counts_have_lost_their_zeros_and_other_gaps_are_unknown(series):
    days = pd.date_range("2024-01-01", periods=300)
    counts = np.random.default_rng(0).poisson(2, 300)
    counts[[0, -1]] = 1
    assert _history(series.read(_table(days[counts > 0], counts[counts > 0]))).tolist() == [*counts]
    levels = _table(days[counts > 0], 100.5 + np.flatnonzero(counts))
    assert np.isnan(_history(series.read(levels))).sum() == (counts == 0).sum()
    assert (_history(series.read(levels, gaps="zero")) == 0).sum() == (counts == 0).sum()


def test_placeholder_dates_and_rows_that_await_a_value_are_not_history(series):
    days = [datetime(2024, 1, 1) + timedelta(day) for day in range(110)]
    values = [5.0, *range(100), *[np.nan] * 10, 5.0, 5.0]
    reading = series.read(_table([datetime(1900, 1, 1), *days, datetime(9999, 1, 1), None], values))
    assert _history(reading).tolist() == list(range(100))
    assert {"stray_times", "missing_time"} <= _kinds(reading)


@pytest.mark.parametrize(
    ("unit", "length", "cycles", "found"),
    [
        ("M", 120, (12,), (12,)),
        ("M", 120, (), ()),
        ("D", 400, (7,), (7,)),
        ("D", 400, (11,), (11,)),
        ("h", 1000, (24, 168), (24, 168)),
        ("h", 1000, (24,), (24,)),
    ],
)
def test_seasons(series, unit, length, cycles, found):
    generator, t = np.random.default_rng(1), np.arange(length)
    values = 100 + 0.2 * generator.normal(size=length).cumsum() + generator.normal(size=length)
    values += sum(4 * np.sin(2 * np.pi * t / cycle) for cycle in cycles)
    assert series.read(series.table(values, "2020-01", unit)).plan.seasons == found


def test_what_cannot_be_a_series_is_refused(series):
    with pytest.raises(DataError, match="same time"):
        series.read(_table([datetime(2024, 1, 1)] * 5))
    with pytest.raises(DataError, match="neither dates nor numbers"):
        series.read(_table(["soon", "later", "never"]))
    with pytest.raises(DataError, match="does not hold numbers"):
        series.read(pa.table({"ts": [1, 2, 3], "y": ["a", "b", "c"]}))
    with pytest.raises(DataError, match="past the year 9999"):
        series.read(_table(list(range(1700, 2200, 10))), horizon=2000)
    with pytest.raises(LimitExceeded, match="a model holds at most"):
        series.read(series.table(np.ones((20_000, 2))), horizon=2000)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(*[st.text(" /\\*a\n", max_size=4)] * 2), min_size=1, unique=True))
def test_no_two_keys_are_spelled_alike(pairs):
    names, positions = keys.name_series([pa.array(c) for c in zip(*pairs, strict=True)], True)
    assert [tuple(keys.values_of(names[at])) for at in positions] == pairs
