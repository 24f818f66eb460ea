"""What a fit reports: plain values that cross from the training process to the catalog."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from dbautoml.manifest import Manifest

Setting = bool | int | float | str | None


@dataclass(frozen=True)
class Progress:
    stage: str
    message: str
    fraction: float  # of the budget


@dataclass(frozen=True)
class Score:
    """A metric on rows that steered no choice, with its 95% interval."""

    metric: str
    value: float | None  # None where the rows are too few to measure it
    low: float | None
    high: float | None
    baseline: float | None


@dataclass(frozen=True)
class FeatureRecord:
    feature: str
    type: str
    used: bool
    reason: str | None


@dataclass(frozen=True)
class Finding:
    kind: str
    severity: Literal["warning", "note"]
    feature: str | None
    message: str


@dataclass(frozen=True)
class TrialRecord:
    """One run in a child process."""

    trial: int
    stage: str
    algorithm: str
    params: Mapping[str, Setting]
    rows: int
    features: int
    folds: int
    state: Literal["done", "failed", "stopped"]
    score: float | None
    started: float  # seconds into the fit
    seconds: float
    error: str | None


@dataclass(frozen=True)
class LeaderboardEntry:
    """A candidate or an ensemble of them, scored out of fold."""

    rank: int
    model: str
    algorithm: str
    score: float | None
    weight: float  # in the served ensemble
    fit_seconds: float
    latency_us: float  # estimated, for a row of a large batch on one core
    params: Mapping[str, Setting]


@dataclass(frozen=True)
class StageRecord:
    stage: str
    started: float
    seconds: float
    decision: str


@dataclass(frozen=True)
class HeldOut:
    """A random sample of the predictions behind the score. None was made from its own row."""

    rows: NDArray[np.intp]  # positions in the request's table
    actual: NDArray[np.float64]  # numbers, positions in the classes, or a 0/1 for each label
    values: NDArray[np.float64]  # (rows, classes) probabilities, or (rows, 1) numbers
    weights: NDArray[np.float64]


@dataclass(frozen=True)
class FitResult:
    blob: bytes
    manifest: Manifest
    score: Score
    rows: int
    # Time ran out, or every learner failed, before anything past the floor model finished.
    fallback: bool
    features: tuple[FeatureRecord, ...]
    findings: tuple[Finding, ...]
    stages: tuple[StageRecord, ...]
    trials: tuple[TrialRecord, ...]
    leaderboard: tuple[LeaderboardEntry, ...]
    held_out: HeldOut | None = None
    # JSON of every decision that the clock had a say in. A replay follows it.
    recipe: str | None = None
