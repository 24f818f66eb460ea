"""All that a report is made from."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from dbautoml.analysis.effects import Curve
from dbautoml.analysis.results import Importance
from dbautoml.analysis.shapley import Explanations
from dbautoml.analysis.words import LeadingWord
from dbautoml.lineage import Lineage
from dbautoml.manifest import Column, Manifest
from dbautoml.records import (
    FeatureRecord,
    Finding,
    HeldOut,
    LeaderboardEntry,
    Score,
    StageRecord,
    TrialRecord,
)


@dataclass(frozen=True)
class Behaviour:
    """What the model does on its examples."""

    explained: Explanations
    importance: Sequence[Importance]
    curves: Sequence[tuple[Column, Curve]]
    words: Sequence[tuple[Column, Sequence[LeadingWord]]] = ()


@dataclass(frozen=True)
class History:
    origin: str
    created_at: datetime
    active: bool
    source: str | None
    source_rows: int | None
    training_rows: int | None
    budget_seconds: float | None
    fit_seconds: float | None
    options: str | None
    lineage: Lineage | None


@dataclass(frozen=True)
class Records:
    """An imported version has few, and the page leaves out what they would show."""

    reference: str
    score: Score
    history: History
    features: Sequence[FeatureRecord]
    findings: Sequence[Finding]
    stages: Sequence[StageRecord]
    trials: Sequence[TrialRecord]
    leaderboard: Sequence[LeaderboardEntry]


@dataclass(frozen=True)
class Facts(Records):
    manifest: Manifest
    held_out: HeldOut | None
    behaviour: Behaviour | None
