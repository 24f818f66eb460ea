"""A model as plain SQL expressions, for a database with no Python. NULL stands for missing."""

from dbautoml.scoring.sql.columns import Family, SqlColumn
from dbautoml.scoring.sql.expressions import Dialect, Step
from dbautoml.scoring.sql.limits import MAX_TERMS, obstacle, term_count
from dbautoml.scoring.sql.writer import SqlModel, to_sql

__all__ = [
    "MAX_TERMS",
    "Dialect",
    "Family",
    "SqlColumn",
    "SqlModel",
    "Step",
    "obstacle",
    "term_count",
    "to_sql",
]
