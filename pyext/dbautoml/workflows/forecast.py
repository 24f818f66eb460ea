"""Forecasts from a stored model, from the history of its fit or from a newer one."""

from collections.abc import Callable, Sequence
from contextlib import closing

import pyarrow as pa

from dbautoml.analysis.report.forecast_facts import BACKTEST_FILE, read_backtest
from dbautoml.catalog import details, versions
from dbautoml.catalog.versions import Forecasts, NewVersion, Provenance, Version
from dbautoml.declare import Table
from dbautoml.errors import DataError, InvalidArgument, LimitExceeded
from dbautoml.forecasting import output
from dbautoml.forecasting.blob import read_blob, read_plan
from dbautoml.forecasting.intervals import check_level
from dbautoml.forecasting.model import Model, Plan
from dbautoml.forecasting.panel import Panel
from dbautoml.forecasting.results import Backtested, Forecast, Moment
from dbautoml.manifest import Column
from dbautoml.records import Score
from dbautoml.scoring.validate import run_inspection
from dbautoml.session import Scan, Session, Source, SourceColumn
from dbautoml.training.limits import default_memory
from dbautoml.workflows.inspecting import columns_for, optional_column, some_batches

# The rows in Arrow, their sorted copies, and the panel that is made of them.
_BYTES_PER_ROW, _BYTES_PER_VALUE = 80, 20


def read_all(
    session: Session,
    source: Source,
    columns: Sequence[SourceColumn],
    memory: int | None = None,
    on_batch: Callable[[int], None] = lambda rows: None,
) -> pa.Table:
    """Every row, since a sample would have other totals."""
    for column in columns:
        if column.family == "other":
            raise DataError(
                f'The column "{column.name}" has the type {column.type}, which cannot be used'
            )
    most = (memory or default_memory()) // (_BYTES_PER_ROW + _BYTES_PER_VALUE * len(columns))
    batches, rows = [], 0
    with closing(some_batches(session, source, Scan(columns))) as stream:
        for batch in stream:
            batches.append(batch)
            if (rows := rows + len(batch)) > most:
                raise LimitExceeded(
                    f'"{source.name}" has more than the {most:,} rows that fit in memory',
                    "Group them by period in a view, and use that.",
                )
            on_batch(rows)
    return pa.Table.from_batches(batches)


def open_forecaster(session: Session, version: Version) -> Model:
    if version.task != Forecasts.task:
        raise InvalidArgument(
            f"{version.reference} scores rows, and does not forecast series",
            "Use automl_predict, or fit a model with automl_fit_forecast.",
        )
    return read_blob(versions.read_blob(session, version))


def history_columns(plan: Plan, source: Source) -> list[SourceColumn]:
    return columns_for(source, plan.columns.of_source)


def future_columns(plan: Plan, future: Source) -> list[SourceColumn]:
    keys = [Column(name, "category") for name in plan.columns.keys if optional_column(future, name)]
    return columns_for(future, [plan.columns.time, *keys, *(k.column for k in plan.columns.known)])


def _inputs(
    session: Session, plan: Plan, source: str | None, future: str | None
) -> tuple[pa.Table | None, pa.Table | None]:
    """Newer history needs newer known values, which are by default where the fit found them."""
    history = plans = None
    if source is not None:
        found = session.resolve(source)
        history = read_all(session, found, history_columns(plan, found))
    if plan.columns.known and (future := future or (source and plan.future)):
        found = session.resolve(future)
        plans = read_all(session, found, future_columns(plan, found))
    return history, plans


def forecast(
    session: Session, model: str, source: str | None, level: float | None, future: str | None
) -> Table[Forecast]:
    level = level if level is None else check_level(level)
    version = versions.find_granted(session, model)
    opened = open_forecaster(session, version)
    history, plans = _inputs(session, opened.plan, source, future)
    if history is None:
        moved = opened.updated(None, plans, session.poll)
    else:
        move = opened.updated if session.owns(version.owner) else opened.confined_to
        moved = move(opened.tabulated(history), plans, session.poll)
    return Table(output.forecast_table(moved, level))


def timeline(
    session: Session, model: str, source: str | None, level: float | None, future: str | None
) -> Table[Moment]:
    """The stored history is training rows, and so is shown to the owner alone."""
    level = level if level is None else check_level(level)
    version = (versions.find if source is None else versions.find_granted)(session, model)
    opened = open_forecaster(session, version)
    history, plans = _inputs(session, opened.plan, source, future)
    if history is None:
        moved, shown = opened.updated(None, plans, session.poll), opened.panel
    else:
        moved, shown = _from_rows(session, opened, history, plans)
    return Table(output.timeline_table(moved, shown, version.reference, level))


def timeline_of(
    session: Session, version: Version, history: pa.Table, plans: pa.Table | None
) -> Table[Moment]:
    """For a view that has read the rows itself."""
    moved, shown = _from_rows(session, open_forecaster(session, version), history, plans)
    return Table(output.timeline_table(moved, shown, version.reference, None))


def _from_rows(
    session: Session, model: Model, history: pa.Table, plans: pa.Table | None
) -> tuple[Model, Panel]:
    """A timeline forecasts from the rows that it shows. A view cannot tell whose they are."""
    newer = model.tabulated(history)
    return model.confined_to(newer, plans, session.poll), model.with_totals(newer)


def backtest(session: Session, model: str) -> Table[Backtested]:
    version = versions.find(session, model)
    keys = open_forecaster(session, version).panel.keys
    if (file := details.read_file(session, version, BACKTEST_FILE)) is None:
        why = "it was imported" if version.origin == "import" else "its history was too short"
        raise DataError(f"{version.reference} has no backtest, since {why}")
    return Table(output.backtest_table(keys, read_backtest(file)[1]))


def import_blob(session: Session, name: str, blob: bytes) -> Version:
    run_inspection("dbautoml.forecasting.inspection", blob, session.python)
    plan = read_plan(blob)
    score = Score(plan.metric, None, None, None, None)
    new = NewVersion(name, blob, Forecasts(plan.columns.target.name), score, Provenance("import"))
    return versions.add(session, new, activate=True)
