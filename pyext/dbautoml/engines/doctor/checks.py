"""How a check is run and reported, and the checks that are the same on both engines."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from dbautoml.catalog import integrity
from dbautoml.engines.failures import describe
from dbautoml.errors import AutoMLError, SetupError
from dbautoml.quoting import literal
from dbautoml.session import Row

Query = Callable[[str], list[Row]]
# It returns what it found, or raises what is wrong, with the remedy as the hint.
Check = Callable[[], str]

_QUICK = {"algorithms": ["linear"], "skip": ["tune", "stacking"], "folds": 2, "threads": 1}


@dataclass(frozen=True)
class Result:
    state: Literal["ok", "warning", "FAILED"]
    subject: str
    text: str
    remedy: str | None = None


class Concern(AutoMLError):
    """Nothing is broken yet."""


def run(subject: str, check: Check) -> Result:
    try:
        return Result("ok", subject, check())
    except AutoMLError as error:
        is_mild = isinstance(error, Concern)
        return Result("warning" if is_mild else "FAILED", subject, error.message, error.hint)
    except Exception as error:
        return Result("FAILED", subject, describe(error) or repr(error))


def until_one_fails(checks: Mapping[str, Check]) -> Iterator[Result]:
    """For checks that each need the ones before."""
    for subject, check in checks.items():
        yield (result := run(subject, check))
        if result.state == "FAILED":
            return


def catalog_is_whole(query: Query) -> str:
    if faults := list(integrity.faults(query)):
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        hint = "Its tables were changed by hand or restored in part. Restore a whole backup."
        raise SetupError("; ".join(faults[:3]) + more, hint)
    ((versions, size),) = query("SELECT count(*), sum(size_bytes) FROM automl.stored_versions")
    return f"whole, with {versions:,} versions in {(size or 0) / 2**20:,.1f} MB"


def models_load(query: Query, load_scorer: Callable[[str], object]) -> str:
    active = query("SELECT name || '@' || version, task FROM automl.models WHERE active")
    for reference, task in active:
        try:
            if task == "forecast":
                query(f"SELECT count(*) FROM automl_forecast({literal(reference)})")
            else:
                load_scorer(reference)
        except Exception as error:
            raise SetupError(f"{reference} does not load: {describe(error) or error}") from None
    return f"{len(active):,} active, and each loads"


def fit_and_predict(query: Query, name: str) -> str:
    """The caller discards the model and its table."""
    rows = "SELECT n % 10 AS x, n % 10 > 4 AS y FROM generate_series(1, 100) AS s (n)"
    query(f"CREATE TEMP TABLE {name} AS {rows}")
    query(f"SELECT automl_fit('{name}', 'y', '1 min', NULL, {literal(json.dumps(_QUICK))})")
    ((wrong,),) = query(f"SELECT count(*) FROM {name} t WHERE automl_predict('{name}', t) <> y")
    if wrong:
        raise SetupError(f"A trivial model got {wrong} of 100 rows wrong", "Please report this.")
    return "a small model was fitted, and predicts correctly"
