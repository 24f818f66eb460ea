"""The options of a fit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from dbautoml.manifest import ColumnKind, Task

Search = Literal["hypergd", "random", "bayesian", "evolutionary"]
Stage = Literal["select", "rows", "features", "tune", "bagging", "stacking"]


@dataclass(frozen=True)
class FitOptions:
    """Checked options. Column names are spelled exactly as the source spells them."""

    task: Task | None = None
    metric: str | None = None
    positive: str | None = None
    exclude: tuple[str, ...] = ()
    types: Mapping[str, ColumnKind] = field(default_factory=dict)
    weight: str | None = None
    group: str | None = None
    time: str | None = None
    algorithms: tuple[str, ...] | None = None
    search: Search = "hypergd"
    folds: int | None = None
    skip: tuple[Stage, ...] = ()
    max_latency_us: float | None = None
    seed: int = 0
    threads: int | None = None
    memory: int | None = None  # bytes
    promote: bool = True
