"""What is recorded of a fit so that it can be audited and repeated."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Lineage:
    created_by: str | None
    engine: str
    # A name that finds the source again, and the type of each column that was read from it.
    source_name: str
    column_types: Mapping[str, str]
    rows_read: int
    # Whether the source's rows were counted to the last one, rather than estimated.
    counted: bool
    fingerprint: str
    libraries: Mapping[str, str]
    recipe: str | None = None
    replay_of: int | None = None
