"""What the training process is given for a forecast fit, and what it answers."""

from dataclasses import dataclass

import pyarrow as pa

from dbautoml.forecasting.options import ForecastOptions
from dbautoml.records import (
    FeatureRecord,
    Finding,
    LeaderboardEntry,
    Score,
    StageRecord,
    TrialRecord,
)


@dataclass(frozen=True)
class ForecastRequest:
    """Times are readings of `time.monotonic`, which processes share."""

    table: pa.Table
    target: str
    time: str
    horizon: int
    options: ForecastOptions
    # The future table's other columns than the keys and the time, and its rows.
    known: tuple[str, ...]
    future: pa.Table | None
    session_zone: str
    started: float
    deadline: float
    # The blob of the version that a retraining would replace.
    rival: bytes | None = None


@dataclass(frozen=True)
class Contest:
    """A retrained model and its rival, scored on the same values of the test window."""

    score: float
    rival_score: float
    values: int
    # Whether those came after the rival's history. If not, they favour it.
    are_new: bool
    is_clearly_lost: bool


@dataclass(frozen=True)
class ForecastResult:
    blob: bytes
    # The last window's forecasts beside what happened; None where the history had no room for it.
    backtest: bytes | None
    score: Score
    rows: int
    # Time ran out, or every method failed, before one that learns something finished.
    fallback: bool
    summary: str  # of the series
    features: tuple[FeatureRecord, ...]
    findings: tuple[Finding, ...]
    stages: tuple[StageRecord, ...]
    trials: tuple[TrialRecord, ...]
    leaderboard: tuple[LeaderboardEntry, ...]
    contest: Contest | None
