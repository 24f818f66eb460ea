"""The rows of the table functions. Every connection loads this, so it imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Measurement:
    metric: str
    value: float | None
    low: float | None
    high: float | None
    baseline: float | None


@dataclass(frozen=True)
class ConfusionCell:
    actual: str
    predicted: str
    count: int


@dataclass(frozen=True)
class Gain:
    percentile: int
    gain: float
    lift: float
    baseline: float
    ideal: float
    optimal: bool


@dataclass(frozen=True)
class Cutoff:
    threshold: float | None
    selected: int
    true_positives: float
    false_positives: float
    false_negatives: float
    precision: float | None
    recall: float | None
    cost: float | None
    labelled: int


@dataclass(frozen=True)
class Contest:
    metric: str
    value: float | None
    other_value: float | None
    p_value: float | None
    wins: int
    losses: int


@dataclass(frozen=True)
class Importance:
    feature: str
    importance: float
    share: float


@dataclass(frozen=True)
class Dependence:
    value: str | None
    prediction: float
    number: float | None
    label: str | None


@dataclass(frozen=True)
class Drift:
    feature: str | None
    score: float
    drifted: bool
    p_value: float
    used: bool
    null_rate: float | None
    fit_null_rate: float | None
    new_rate: float | None
    new_categories: str | None
