"""The rows of the forecasting table functions."""

from dataclasses import dataclass
from datetime import datetime

from dbautoml.declare import Json


@dataclass(frozen=True)
class Forecast:
    series: str | None
    ts: datetime
    forecast: float
    low: float
    high: float


@dataclass(frozen=True)
class Moment:
    """A period of the history, or one that is forecast."""

    series: str | None
    ts: datetime
    actual: float | None
    forecast: float | None
    low: float | None
    high: float | None
    keys: Json
    is_total: bool
    model_version: str


@dataclass(frozen=True)
class Backtested:
    series: str | None
    ts: datetime
    step: int
    actual: float
    forecast: float
    low: float
    high: float
    naive: float
